// The pool memory that one client address holds, over all of its connections and their shards.
//
// Each connection is either taking more, which it may while the address has under half of the
// pool, or taking for its only call, which it may up to three quarters. So a stalled connection
// leaves room for its neighbours, and a stalled address for other addresses. Connections that
// are refused their only call wait in line. Once it is empty, those that were refused more are
// woken, one at a time, as their calls fit.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/loop.h"

namespace rdmarpc {

class ClientQuota {
 public:
  /// A connection's place in line.
  struct Waiter {
    Loop& loop;
    /// Scheduled when its turn may have come. The loop's, and null once the connection has left.
    Deferred* retry;
    /// The bytes that take_more() last refused it, or 0. Its loop writes this, under the mutex.
    size_t wanted = 0;
  };

  /// Each returns whether `bytes` now count against the quota, of a pool of `budget`. If not, the
  /// waiter will be told when to try again.
  bool take_more(size_t bytes, size_t budget, const std::shared_ptr<Waiter>& waiter);
  bool take_first(size_t bytes, size_t budget, const std::shared_ptr<Waiter>& waiter);
  void give_back(size_t bytes);
  /// The waiter's loop calls this, whether it is in line or not.
  void leave(const std::shared_ptr<Waiter>& waiter);

 private:
  bool take(size_t bytes, size_t limit);
  void stop_wanting_more(const std::shared_ptr<Waiter>& waiter);
  void wake_next();

  std::atomic<size_t> bytes_{0};
  std::atomic<bool> has_line_{false};
  std::atomic<bool> has_waiters_{false};
  std::mutex mutex_;
  std::deque<std::shared_ptr<Waiter>> line_;
  std::vector<std::shared_ptr<Waiter>> wanting_more_;
  size_t limit_for_more_ = 0;
};

}  // namespace rdmarpc
