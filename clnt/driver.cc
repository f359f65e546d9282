#include "clnt/driver.h"

#include "base/thread.h"

namespace rdmarpc::clnt {

Driver::Driver(Loop& loop, std::function<bool()> has_work)
    : loop_(loop),
      has_work_(std::move(has_work)),
      background_(start_thread("rpc-client", [this] { run_background(); })) {}

Driver::~Driver() {
  monitor_->forget(*this);
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    yield_ = true;
  }
  background_wake_.notify_one();
  loop_.post([] {});
  background_.join();
}

void Driver::wait(Waiter& waiter) {
  std::unique_lock lock(mutex_);
  while (!waiter.done_ && holder_ != Holder::nobody) {
    yield_ = true;
    waiters_.push_back(waiter);
    waiter.wake_.wait(lock);
    waiter.unlink();
  }
  if (!waiter.done_) {
    holder_ = Holder::caller;
    // This turn runs what was posted. What is left after it falls to has_work_ or the IdleMonitor.
    run_requested_ = false;
    running_caller_ = &waiter;
    lock.unlock();
    while (!waiter.done_) {
      loop_.run_once();
    }
    const bool has_work = has_work_();
    running_caller_ = nullptr;
    lock.lock();
    holder_ = Holder::nobody;
    run_requested_ |= has_work;
  }
  wake_next();
  caller_left_ = true;
  if (!std::exchange(watched_, true)) {
    lock.unlock();
    monitor_->watch(*this);
  }
}

void Driver::signal(Waiter& waiter) {
  if (&waiter == running_caller_) {
    waiter.done_ = true;
    return;
  }
  const std::lock_guard lock(mutex_);
  waiter.done_ = true;
  waiter.wake_.notify_one();
}

void Driver::request_run() {
  const std::lock_guard lock(mutex_);
  run_requested_ = true;
  wake_next();
}

void Driver::wake_next() {
  if (holder_ != Holder::nobody) {
    return;
  }
  if (!waiters_.empty()) {
    waiters_.front().wake_.notify_one();
  } else if (run_requested_) {
    background_wake_.notify_one();
  }
}

bool Driver::check_idle() {
  const std::lock_guard lock(mutex_);
  watched_ = std::exchange(caller_left_, false);
  // A caller who is here now will ask for another check when it leaves.
  const bool is_idle =
      waiters_.empty() && (holder_ == Holder::nobody || (holder_ == Holder::background && yield_));
  if (!watched_ && is_idle) {
    run_requested_ = true;
    wake_next();
  }
  return watched_;
}

void Driver::run_background() {
  std::unique_lock lock(mutex_);
  while (true) {
    background_wake_.wait(lock, [this] {
      return stopping_ || (run_requested_ && holder_ == Holder::nobody && waiters_.empty());
    });
    if (stopping_) {
      return;
    }
    holder_ = Holder::background;
    run_requested_ = false;
    yield_ = false;
    lock.unlock();
    while (!yield_) {
      loop_.run_once();
    }
    const bool has_work = has_work_();
    lock.lock();
    holder_ = Holder::nobody;
    run_requested_ |= has_work;
    wake_next();
  }
}

}  // namespace rdmarpc::clnt
