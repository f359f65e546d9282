#include "tirpc/server/caller_xprt.h"

#include "base/guarded.h"
#include "base/log.h"
#include "svc/shards/peer_state.h"
#include "tirpc/errors.h"
#include "tirpc/server/inbox.h"
#include "tirpc/stream.h"
#include "tirpc/uncancellable.h"

namespace rdmarpc::tirpc {
namespace {

constexpr const char* destroyed = "svc_destroy";

BoundedLog sendreply_log;

bool refuse_reply(std::string_view why) {
  // The cause is logged here, since programs at most print that the reply failed.
  sendreply_log(LogLevel::error, "cannot send a reply: {}", why);
  set_last_error(why);
  return false;
}

// Programs treat a reserved port as a sign of root. On InfiniBand and RoCE any user can claim one,
// so such a port is shown as one of the highest.
Address shown_address(const Peer& peer) {
  const Address& address = peer.address();
  const bool only_claimed = peer.traits().is_on_device() && address.port() < IPPORT_RESERVED;
  return only_claimed ? address.with_port(UINT16_MAX - IPPORT_RESERVED + 1 + address.port())
                      : address;
}

}  // namespace

Xprt::Xprt(Operations& operations) : SVCXPRT{.xp_fd = -1, .xp_ops = &operations} {
  static constexpr std::remove_pointer_t<decltype(SVCXPRT::xp_ops2)> no_control{
      [](SVCXPRT*, u_int, void*) -> bool_t { return FALSE; }};
  xp_ops2 = &no_control;
  xp_p3 = &extension_;
}

void Xprt::set_local(std::string_view scheme, const Address& address) {
  local_ = address;
  netid_ = netid_of(scheme, address);
  xp_port = address.port();
  xp_ltaddr = netbuf_of(local_);
  xp_netid = netid_.data();
}

Xprt::Operations CallerXprt::operations{
    .xp_recv = receive,
    .xp_stat = [](SVCXPRT*) { return XPRT_IDLE; },
    .xp_getargs = get_arguments,
    .xp_reply = reply,
    .xp_freeargs = [](SVCXPRT*, xdrproc_t routine, void* object) -> bool_t {
      return release({routine, object});
    },
    .xp_destroy = destroy,
};

void CallerXprt::begin(Call call, const Bindings& bindings, Inbox* inbox) {
  if (!peer_) {
    const Address address = shown_address(peer_.emplace(call.peer()));
    set_local(peer_->scheme(), peer_->local_address());
    std::memcpy(&xp_raddr, address.data(), address.size());
    xp_addrlen = static_cast<int>(address.size());
    xp_rtaddr = {sizeof xp_raddr, address.size(), &xp_raddr};
  }
  const CallHeader& header = call.header();
  bulk_result_ = bindings.find(header.program, header.version, header.procedure).bulk_result;
  call_ = std::move(call);
  inbox_ = inbox;
  received_ = false;
}

void CallerXprt::end() {
  if (call_ && !creator_.is_inherited()) {
    const Uncancellable uncancellable;
    call_.end_without_reply();
  }
  abort();
}

void CallerXprt::abort() {
  if (call_ && !creator_.is_inherited()) {
    const Uncancellable uncancellable;
    call_ = {};
  }
}

opaque_auth CallerXprt::credential(char* space) const {
  const OpaqueAuth& auth = call_.header().credential;
  std::ranges::copy(auth.body, reinterpret_cast<std::byte*>(space));
  return {static_cast<enum_t>(auth.flavor), space, static_cast<u_int>(auth.body.size())};
}

bool_t CallerXprt::receive(SVCXPRT* xprt, rpc_msg* message) {
  CallerXprt& self = of(xprt);
  if (std::exchange(self.received_, true) || !self.call_) {
    return FALSE;
  }
  const CallHeader& header = self.call_.header();
  call_body& body = message->rm_call;
  message->rm_xid = header.xid;
  message->rm_direction = CALL;
  body = {RPC_MSG_VERSION,
          header.program,
          header.version,
          header.procedure,
          self.credential(body.cb_cred.oa_base),
          {AUTH_NONE, body.cb_verf.oa_base, 0}};
  return TRUE;
}

// Read chunks are in their places in the message, so any opaque may have come in one.
bool_t CallerXprt::get_arguments(SVCXPRT* xprt, xdrproc_t routine, void* object) {
  const Call& call = of(xprt).call_;
  return call && decode(xdr::Decoder(call.arguments()), {routine, object}) == Fault::none;
}

bool CallerXprt::send_results(xdrproc_t routine, void* object) {
  xdr::Encoder encoder = call_.start_reply();
  if (const Fault fault = encode(encoder, {routine, object, bulk_result_}); fault != Fault::none) {
    // The call stays open for the error that the program sends next.
    return refuse_reply(describe(fault, "results"));
  }
  const bool fits = encoder.ok();
  call_.finish_reply(encoder);
  return fits;
}

bool CallerXprt::answer(const rpc_msg& message) {
  const accepted_reply& accepted = message.acpted_rply;
  if (message.rm_reply.rp_stat != MSG_ACCEPTED) {
    const rejected_reply& rejected = message.rjcted_rply;
    call_.deny(rejected.rj_stat == AUTH_ERROR ? static_cast<AuthStat>(rejected.rj_why)
                                              : AuthStat::failed);
  } else if (accepted.ar_stat == SUCCESS) {
    return send_results(accepted.ar_results.proc, accepted.ar_results.where);
  } else if (accepted.ar_stat == PROG_MISMATCH) {
    call_.fail(AcceptStat::prog_mismatch, accepted.ar_vers.low, accepted.ar_vers.high);
  } else {
    call_.fail(static_cast<AcceptStat>(accepted.ar_stat));
  }
  return true;
}

bool_t CallerXprt::reply(SVCXPRT* xprt, rpc_msg* message) {
  CallerXprt& self = of(xprt);
  const Uncancellable uncancellable;
  if (self.creator_.is_inherited()) {
    return refuse_reply(inherited_text);
  }
  if (!self.call_) {
    // rpcgen's code follows a reply that was too large with an error, which need not be logged
    // again.
    const bool has_results =
        message->rm_reply.rp_stat == MSG_ACCEPTED && message->acpted_rply.ar_stat == SUCCESS;
    return has_results && refuse_reply("its call is over; reply once, before the handler returns");
  }
  const bool sent =
      guarded([&] { return self.answer(*message); }, [](const Error&) { return false; });
  // The reply goes out now, since the handler may go on working.
  if (!self.call_ && self.inbox_ != nullptr) {
    self.inbox_->send_reply();
  }
  return sent;
}

void CallerXprt::drop(Call& call, const char* reason) {
  svc::PeerState::hang_up(call.peer(), reason);
  call.close_connection(reason);
}

bool CallerXprt::drop_if_destroyed(Call& call) {
  const bool is_destroyed = svc::PeerState::of(call.peer())->hung_up;
  if (is_destroyed) {
    const Uncancellable uncancellable;
    call.close_connection(destroyed);
  }
  return is_destroyed;
}

void CallerXprt::destroy(SVCXPRT* xprt) {
  CallerXprt& self = of(xprt);
  if (self.creator_.is_inherited()) {
    return;
  }
  const Uncancellable uncancellable;
  if (self.call_) {
    drop(self.call_, destroyed);
  } else if (self.peer_) {
    svc::PeerState::hang_up(*self.peer_, destroyed);
  }
}

}  // namespace rdmarpc::tirpc
