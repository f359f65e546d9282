#include "svc/replay/reply_log.h"

namespace rdmarpc::svc {
namespace {

// The log has this many entries beyond the window. They hold the last reply that the client
// received, which FENCE names, and the replies of the session program.
constexpr size_t extra_entries = 8;
// Memory up to this much stays with its entry, so that calls allocate nothing in the steady state.
constexpr size_t max_idle_cost = 1024;

}  // namespace

ReplyLog::ReplyLog(uint32_t window, Allowance::Account& account)
    : capacity_(window + extra_entries), account_(account) {}

void ReplyLog::add(const CallState& call) {
  if (next_ == capacity_) {
    next_ = 0;
    wrapped_ = true;
  }
  Entry& entry = wrapped_ ? entries_[next_] : entries_.emplace_back(account_);
  ++next_;
  if (entry.reply.cost() > max_idle_cost) {
    entry.reply = {};
  }
  entry.xid = call.header.xid;
  entry.taken = false;
  entry.kept = call.keeps_reply && call.outcome != xprt::Exchange::Outcome::close &&
               entry.allowance.permits(StoredReply::cost_of(call));
  if (entry.kept) {
    entry.reply.store(call);
  }
  entry.allowance.set(entry.reply.cost());
}

ReplyLog::Entry* ReplyLog::find(uint32_t xid) {
  const auto found = std::ranges::find(entries_, xid, &Entry::xid);
  return found != entries_.end() ? &*found : nullptr;
}

}  // namespace rdmarpc::svc
