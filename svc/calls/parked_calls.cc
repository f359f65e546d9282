#include "svc/calls/parked_calls.h"

#include "xprt/connection.h"

namespace rdmarpc::svc {

void ParkedCalls::add(CallState& call) {
  call.offer_reply_space();
  listed_.push_back(call);
}

void ParkedCalls::take_back_blocks() {
  const bool is_short =
      host_.memory().shares().has_waiting() || host_.memory().pool().is_contended();
  const TimePoint before = host_.loop().now() - (is_short ? Duration(period) : patience);
  for (auto next = listed_.begin(); next != listed_.end() && next->delivered_at <= before;) {
    CallState& call = *next++;
    // A call that waits for a worker will need its block, and until then that holds others back.
    if (call.stage() == CallState::Stage::worker_queue) {
      continue;
    }
    call.ListHook<Parked>::unlink();
    if (call.take_back_reply_space()) {
      call.connection->release_reply_block(call);
    }
  }
  watch();
}

void ParkedCalls::send_late(CallState& call) {
  xprt::Connection& connection = *call.connection;
  LateReply late{&call, {}, Allowance(account_)};
  const size_t cost = StoredReply::cost_of(call);
  if (!late.allowance.permits(cost)) {
    connection.close("too many replies are waiting for memory", true);
  }
  if (!connection.is_open() || call.outcome == xprt::Exchange::Outcome::close) {
    call.forget_heap_space();
    connection.reply(call);
    return;
  }
  late.allowance.set(cost);
  late.copy.store(call);
  call.forget_heap_space();
  const size_t size = late.copy.space_needed();
  late_.emplace(&call, std::move(late));
  if (connection.reserve_late(call, size)) {
    place(call);
  }
}

void ParkedCalls::place(CallState& call) {
  call.reset_reply();
  late_.extract(&call).mapped().copy.load(call);
  call.connection->reply(call);
}

void ParkedCalls::drop_late(const xprt::Connection& connection) {
  std::vector<CallState*> dropped;
  for (const auto& [key, late] : late_) {
    if (late.call->connection == &connection) {
      dropped.push_back(late.call);
    }
  }
  for (CallState* const call : dropped) {
    late_.erase(call);
    call->connection->reply(*call);
  }
}

}  // namespace rdmarpc::svc
