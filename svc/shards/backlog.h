// The calls that a shard leaves for a later pass of its loop.
//
// A connection with many calls unanswered may add only a few more in each pass. Otherwise the other
// connections would wait until its whole queue had been handed to the workers. Calls that are
// answered at once do not count.
#pragma once

#include "svc/calls/call_state.h"

namespace rdmarpc::svc {

class Backlog final : private PostedWork {
 public:
  /// Each connection has one.
  struct Queue : ListHook<> {
    CallQueue calls;
    uint32_t added_in_pass = 0;
  };

  explicit Backlog(Shard& shard) : shard_(shard) {}

  /// Whether any queue has counted a call since the last run(). If not, holds_back() can be
  /// skipped.
  bool is_counting() const { return is_posted_; }
  /// Takes a call that must wait, and gives it to Shard::deliver() again later.
  bool holds_back(Queue& queue, CallState& call);
  /// The call has been dispatched, and has no answer yet.
  void count_unanswered(Queue& queue, const CallState& call);

 private:
  void run() override;

  Shard& shard_;
  /// The queues that have added a call in this pass.
  List<Queue> counted_;
  bool is_posted_ = false;
};

}  // namespace rdmarpc::svc
