// The pool memory that one client address holds, over all of its connections and their shards.
//
// Each connection is either taking more, which it may while the address has under half of the
// pool, or taking for its only call, which it may up to three quarters. So a stalled connection
// leaves room for its neighbours, and a stalled address for other addresses. A connection that is
// refused more tries again when one of its own calls ends. One that has none waits in line here.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

#include "xprt/core/loop.h"

namespace rdmarpc::xprt {

class Share {
 public:
  /// A connection's place in line.
  struct Waiter {
    Loop& loop;
    /// Scheduled when its turn may have come. The loop's, and null once the connection has left.
    Deferred* retry;
  };

  /// Each returns whether `bytes` now count against the share, of a pool of `budget`.
  bool take_more(size_t bytes, size_t budget);
  bool take_first(size_t bytes, size_t budget, const std::shared_ptr<Waiter>& waiter);
  void give_back(size_t bytes);
  /// On the waiter's loop, whether it is in line or not.
  void leave(const std::shared_ptr<Waiter>& waiter);

 private:
  bool take(size_t bytes, size_t limit);
  void line_changed();

  std::atomic<size_t> bytes_{0};
  std::atomic<bool> has_line_{false};
  std::mutex mutex_;
  std::deque<std::shared_ptr<Waiter>> line_;
};

}  // namespace rdmarpc::xprt
