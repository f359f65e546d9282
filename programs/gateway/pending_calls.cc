#include "programs/gateway/pending_calls.h"

namespace rdmarpc::gateway {
namespace {

// RPCSEC_GSS signs, and may wrap, each transmission anew.
bool is_retransmission(const Call& first, const Call& second) {
  const size_t size =
      first.header().credential.flavor == AuthFlavor::rpcsec_gss ? rpc::call_head_size : SIZE_MAX;
  const auto start = [size](Bytes message) {
    return message.first(std::min(size, message.size()));
  };
  return std::ranges::equal(start(first.message()), start(second.message()));
}

}  // namespace

// An RPCSEC_GSS reply is signed for the sequence number in its call's credential.
bool PendingCall::takes_same_reply(const PendingCall& other) const {
  return !call || !other.call ||
         std::ranges::equal(call.header().credential.body, other.call.header().credential.body);
}

bool PendingCalls::clashes_with(const Call& call) {
  const PendingCall* const earlier = find(call.header().xid);
  return earlier != nullptr && !is_retransmission(earlier->call, call);
}

PendingCall& PendingCalls::add(Call call, TimePoint now, xprt::tcp::Output& output) {
  const CallHeader& header = call.header();
  PendingCall& pending = free_.empty() ? entries_.emplace_back() : take_front(free_);
  pending.xid = header.xid;
  pending.since = now;
  pending.is_reply_optional = false;
  // The head comes from the copy that was routed, since on an iWARP device the client can still
  // change the message.
  xdr::Encoder encoder(pending.head);
  encoder(header.xid, rpc::MsgType::call, rpc::rpc_version, header.program, header.version,
          header.procedure);
  const std::array pieces{xdr::Piece{pending.head},
                          xdr::Piece{call.message().subspan(pending.head.size())}};
  output.push(pending.record, pieces);
  pending.call = std::move(call);
  by_xid_.insert(pending);
  by_age_.push_back(pending);
  return pending;
}

void PendingCalls::remove(PendingCall& pending) {
  xprt::XidTable<PendingCall>::erase(pending);
  pending.ListHook<ByAge>::unlink();
  free_.push_front(pending);
}

bool PendingCalls::release_xid(PendingCall& pending) {
  xprt::XidTable<PendingCall>::erase(pending);
  return find(pending.xid) != nullptr;
}

PendingCall* PendingCalls::oldest_wanted() {
  const auto found =
      std::ranges::find_if(by_age_, [](const PendingCall& each) { return bool(each.call); });
  return found != by_age_.end() ? &*found : nullptr;
}

// An upstream may well refuse a call before it has read all of it.
void PendingCalls::take_off_output(PendingCall& pending) {
  xprt::tcp::Record& record = pending.record;
  if (record.is_linked() && record.started) {
    copy_bytes_.resize(record.unwritten_size());
    record.move_unwritten_to(copy_bytes_);
    copy_.parts = record.parts;
    copy_.next_part = 0;
    copy_.swap_nodes(record);
  }
  record.unlink();
}

}  // namespace rdmarpc::gateway
