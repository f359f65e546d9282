// A Driver has a client's background thread, which lends the loop to blocking callers. One caller
// runs the loop, and the others wait to take it over or to get their answer. The background thread
// recalls the loop when there are other calls in flight.
#pragma once

#include <thread>

#include "runtime/loop_loan.h"

namespace rdmarpc::clnt {

class Driver {
 public:
  class Waiter : public ListHook<> {
    friend Driver;
    std::atomic<bool> done_{false};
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
  /// Makes some thread run the loop soon, for posted work that no caller waits for.
  void request_run();

 private:
  void run_background();
  void run_until(const std::atomic<bool>& done, LoopLoan::Lock& lock);
  void wake_next();

  Loop& loop_;
  std::function<bool()> has_work_;
  LoopLoan loan_{std::chrono::milliseconds(10)};
  List<Waiter> waiters_;
  bool run_requested_ = false;
  bool stopping_ = false;
  std::atomic<bool> yield_{false};
  std::thread background_;
};

}  // namespace rdmarpc::clnt
