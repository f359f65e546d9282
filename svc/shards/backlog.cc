#include "svc/shards/backlog.h"

#include "svc/shards/shard.h"

namespace rdmarpc::svc {
namespace {

constexpr size_t long_queue = 16;
constexpr uint32_t calls_added_in_a_pass = 4;

}  // namespace

bool Backlog::holds_back(Queue& queue, CallState& call) {
  if (queue.added_in_pass < calls_added_in_a_pass) {
    return false;
  }
  queue.calls.push_back(call);
  return true;
}

void Backlog::count_unanswered(Queue& queue, const CallState& call) {
  if (call.connection->exchange_count() <= long_queue) {
    return;
  }
  // A loop that has closed has no later pass, so nothing is held back then.
  is_posted_ = is_posted_ || shard_.loop().post(*this);
  if (is_posted_ && queue.added_in_pass++ == 0) {
    counted_.push_back(queue);
  }
}

void Backlog::run() {
  is_posted_ = false;
  List<Queue> due;
  due.swap(counted_);
  while (!due.empty()) {
    Queue& queue = take_front(due);
    queue.added_in_pass = 0;
    while (!queue.calls.empty() && queue.added_in_pass < calls_added_in_a_pass) {
      shard_.deliver_from_backlog(take_front(queue.calls));
    }
  }
}

}  // namespace rdmarpc::svc
