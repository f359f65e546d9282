// A Driver decides which thread runs a client's loop. A blocking caller does so itself when it can,
// which saves two wake-ups a call. Other blocking callers wait for their turn or their answer. A
// background thread takes over when there are other calls to carry, or once the IdleMonitor finds
// that callers have been away for a moment. The mutex hands the loop over, and is not held while it
// runs.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "clnt/idle_monitor.h"
#include "runtime/loop.h"

namespace rdmarpc::clnt {

class Driver final : IdleMonitor::Subject {
 public:
  class Waiter : public ListHook<> {
    friend Driver;
    bool done_ = false;
    std::condition_variable wake_;
  };

  /// `has_work` is called on the loop, and tells whether the loop must go on running when a caller
  /// leaves. Nobody runs the loop before the first wait() or request_run().
  Driver(Loop& loop, std::function<bool()> has_work);
  /// Nobody runs the loop afterwards.
  ~Driver();

  /// Returns after signal(waiter). The work that leads to the signal must have been posted.
  void wait(Waiter& waiter);
  /// Only the loop calls this.
  void signal(Waiter& waiter);
  /// Has some thread run the loop soon, for posted work that no caller waits for.
  void request_run();

 private:
  enum class Holder { nobody, caller, background };

  bool check_idle() override;
  void run_background();
  void wake_next();

  Loop& loop_;
  std::function<bool()> has_work_;
  const std::shared_ptr<IdleMonitor> monitor_ = IdleMonitor::shared();
  std::mutex mutex_;
  Holder holder_ = Holder::nobody;
  List<Waiter> waiters_;
  /// Only the thread that runs the loop uses this.
  const Waiter* running_caller_ = nullptr;
  bool watched_ = false;
  /// A caller has left since the last check_idle().
  bool caller_left_ = false;
  bool run_requested_ = false;
  bool stopping_ = false;
  std::atomic<bool> yield_{false};
  std::condition_variable background_wake_;
  std::thread background_;
};

}  // namespace rdmarpc::clnt
