#include "runtime/loop_loan.h"

#include <pthread.h>

#include "base/thread.h"

namespace rdmarpc {

/// One thread checks all the busy loans of a process, and ends with the last loan. With a timer
/// each, a few hundred clients would spend more on waking than on their calls.
class LoopLoan::IdleMonitor : public std::enable_shared_from_this<IdleMonitor> {
 public:
  static std::shared_ptr<IdleMonitor> shared() {
    std::shared_ptr<IdleMonitor> monitor;
    const std::lock_guard lock(of_process.mutex);
    if (of_process.monitor != nullptr) {
      monitor = of_process.monitor->weak_from_this().lock();
    }
    if (!monitor) {
      monitor = std::make_shared<IdleMonitor>();
      of_process.monitor = monitor.get();
    }
    return monitor;
  }

  ~IdleMonitor() {
    {
      const std::scoped_lock lock(of_process.mutex, mutex_);
      if (of_process.monitor == this) {
        of_process.monitor = nullptr;
      }
      stopping_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

  // The loan joins the next scheduled check if that is soon enough, so that loans share their
  // wake-ups.
  void add(LoopLoan& loan) {
    const std::lock_guard lock(mutex_);
    loans_.push_back(loan);
    loan.next_check_ = std::min(next_round_, Clock::now() + loan.period_);
    if (loan.next_check_ < next_round_) {
      next_round_ = loan.next_check_;
      wake_.notify_one();
    }
  }

  void remove(LoopLoan& loan) {
    const std::lock_guard lock(mutex_);
    loan.unlink();
  }

 private:
  void run() {
    for (Lock lock(mutex_); !stopping_; wake_.wait_until(lock, TimePoint(next_round_))) {
      const TimePoint now = Clock::now();
      next_round_ = TimePoint::max();
      for (auto loan = loans_.begin(); loan != loans_.end();) {
        const bool is_due = loan->next_check_ <= now;
        loan->next_check_ = is_due ? now + loan->period_ : loan->next_check_;
        if (is_due && !loan->check_idle()) {
          loan = loans_.erase(loan);
        } else {
          next_round_ = std::min(next_round_, (loan++)->next_check_);
        }
      }
    }
  }

  // Nothing here has a destructor, so loans may come and go while the process exits.
  static inline constinit struct Shared {
    std::mutex mutex;
    IdleMonitor* monitor;
  } of_process{};
  // A child has neither the monitor's thread nor any thread that held the mutex.
  static inline const int reset_at_fork =
      pthread_atfork(nullptr, nullptr, [] { std::construct_at(&of_process); });

  std::mutex mutex_;
  std::condition_variable wake_;
  List<LoopLoan> loans_;
  TimePoint next_round_ = TimePoint::max();
  bool stopping_ = false;
  std::thread thread_ = start_thread("rpc-idle", [this] { run(); });
};

LoopLoan::LoopLoan(Duration period) : period_(period), monitor_(IdleMonitor::shared()) {}

LoopLoan::~LoopLoan() { monitor_->remove(*this); }

void LoopLoan::release() {
  is_free_ = released_since_check_ = true;
  if (recalled_) {
    owner_wake_.notify_one();
  } else if (!std::exchange(monitored_, true)) {
    monitor_->add(*this);
  }
}

void LoopLoan::recall() {
  recalled_ = true;
  owner_wake_.notify_one();
}

void LoopLoan::await_recall(Lock& lock) {
  owner_wake_.wait(lock, [this] { return recalled_ && is_free_; });
  take();
}

// Returns whether to check again. If the loop is being run, its next release() restarts the checks.
bool LoopLoan::check_idle() {
  // release() takes the two mutexes in the other order.
  const Lock lock(mutex_, std::try_to_lock);
  if (!lock || std::exchange(released_since_check_, false)) {
    return true;
  }
  if (is_free_) {
    recall();
  }
  monitored_ = false;
  return false;
}

}  // namespace rdmarpc
