#include "clnt/driver.h"

#include "base/thread.h"

namespace rdmarpc::clnt {

Driver::Driver(Loop& loop, std::function<bool()> has_work)
    : loop_(loop),
      has_work_(std::move(has_work)),
      background_(start_thread("rpc-client", [this] { run_background(); })) {}

Driver::~Driver() {
  lookout_->forget(*this);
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
    hurry_ = false;
    leader_ = &waiter;
    lock.unlock();
    while (!waiter.done_) {
      loop_.run_once();
    }
    const bool has_work = has_work_();
    leader_ = nullptr;
    lock.lock();
    holder_ = Holder::nobody;
    hurry_ |= has_work;
  }
  pass_on();
  caller_left_ = true;
  if (!std::exchange(watched_, true)) {
    lock.unlock();
    lookout_->watch(*this);
  }
}

void Driver::signal(Waiter& waiter) {
  if (&waiter == leader_) {
    waiter.done_ = true;
    return;
  }
  const std::lock_guard lock(mutex_);
  waiter.done_ = true;
  waiter.wake_.notify_one();
}

void Driver::hurry() {
  const std::lock_guard lock(mutex_);
  hurry_ = true;
  pass_on();
}

void Driver::pass_on() {
  if (holder_ != Holder::nobody) {
    return;
  }
  if (!waiters_.empty()) {
    waiters_.front().wake_.notify_one();
  } else if (hurry_) {
    background_wake_.notify_one();
  }
}

bool Driver::look_in() {
  const std::lock_guard lock(mutex_);
  watched_ = std::exchange(caller_left_, false);
  // A caller who is here now will ask for another check when it leaves.
  const bool is_deserted =
      waiters_.empty() && (holder_ == Holder::nobody || (holder_ == Holder::background && yield_));
  if (!watched_ && is_deserted) {
    hurry_ = true;
    pass_on();
  }
  return watched_;
}

void Driver::run_background() {
  std::unique_lock lock(mutex_);
  while (true) {
    background_wake_.wait(lock, [this] {
      return stopping_ || (hurry_ && holder_ == Holder::nobody && waiters_.empty());
    });
    if (stopping_) {
      return;
    }
    holder_ = Holder::background;
    hurry_ = false;
    yield_ = false;
    lock.unlock();
    while (!yield_) {
      loop_.run_once();
    }
    const bool has_work = has_work_();
    lock.lock();
    holder_ = Holder::nobody;
    hurry_ |= has_work;
    pass_on();
  }
}

}  // namespace rdmarpc::clnt
