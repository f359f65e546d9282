#include "svc/calls/parked_calls.h"

#include "xprt/connection.h"

namespace rdmarpc::svc {

void ParkedCalls::add(CallState& call) {
  call.offer_reply_space();
  listed_.push_back(call);
}

void ParkedCalls::take_back_blocks() {
  const bool is_short =
      shard_.memory().shares().has_waiting() || shard_.memory().pool().is_contended();
  const TimePoint before = shard_.loop().now() - (is_short ? Duration(period) : uncontended_period);
  for (auto next = listed_.begin(); next != listed_.end() && next->delivered_at <= before;) {
    CallState& call = *next++;
    // Calls that wait for a worker keep their blocks, since that is what bounds the workers' queue.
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

void ParkedCalls::send_parked_reply(CallState& call) {
  xprt::Connection& connection = *call.connection;
  ParkedReply parked{&call, {}, Allowance(account_, &connection.client().parked_reply_copies)};
  const size_t cost = StoredReply::cost_of(call);
  if (cost > page_size && !parked.allowance.permits(cost)) {
    connection.close("too many of its replies are waiting for memory", true);
  }
  if (!connection.is_open() || call.outcome == xprt::Exchange::Outcome::close) {
    const std::unique_ptr<std::byte[]> space = std::move(call.heap_space);
    call.hand_to_connection();
    return;
  }
  parked.allowance.set(cost);
  parked.copy.store(call);
  call.heap_space.reset();
  const size_t size = parked.copy.space_needed();
  replies_.emplace(&call, std::move(parked));
  if (connection.reserve_for_parked_reply(call, size)) {
    place(call);
  }
}

void ParkedCalls::place(CallState& call) {
  call.reset_reply();
  replies_.extract(&call).mapped().copy.load(call);
  call.hand_to_connection();
}

void ParkedCalls::drop_late(const xprt::Connection& connection) {
  std::vector<CallState*> dropped;
  for (const auto& [key, parked] : replies_) {
    if (parked.call->connection == &connection) {
      dropped.push_back(parked.call);
    }
  }
  for (CallState* const call : dropped) {
    // Nothing is sent, but a session logs the reply.
    const auto parked = replies_.extract(call);
    call->reply_pieces = parked.mapped().copy.pieces();
    call->hand_to_connection();
  }
}

}  // namespace rdmarpc::svc
