// A loop's own thread can lend it to threads that would otherwise wait for it, which saves two
// wake-ups a call. The owner sleeps until the loop is recalled, or has been unused for one to two
// periods. A client lends to its blocking callers, and an rpcgen server to the svc_run thread.
//
// The lock is held to take or release the loop, but not while the loop runs. Every other function
// needs the lock, which may guard the user's own state too.
#pragma once

#include <condition_variable>
#include <mutex>

#include "runtime/loop.h"

namespace rdmarpc {

class LoopLoan : public ListHook<> {
 public:
  using Lock = std::unique_lock<std::mutex>;

  /// At first no thread has taken the loop. Checks for an idle loop, one each `period`, begin at
  /// the first release().
  explicit LoopLoan(Duration period);
  ~LoopLoan();

  Lock lock() { return Lock(mutex_); }

  bool is_free() const { return is_free_; }
  /// Takes a loop that is free. That cancels a recall, since the loop is then being run.
  void take() { is_free_ = recalled_ = false; }
  void release();
  void recall();
  /// The owner waits here until the loop is recalled and free, and takes it.
  void await_recall(Lock& lock);

 private:
  class IdleMonitor;

  bool check_idle();

  const Duration period_;
  const std::shared_ptr<IdleMonitor> monitor_;
  TimePoint next_check_;  // The monitor's mutex guards this and the list hook.

  std::mutex mutex_;
  std::condition_variable owner_wake_;
  bool is_free_ = true;
  bool recalled_ = false;
  bool monitored_ = false;
  bool released_since_check_ = false;
};

}  // namespace rdmarpc
