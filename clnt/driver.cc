#include "clnt/driver.h"

#include "base/thread.h"

namespace rdmarpc::clnt {

// How long callers may be away before the background thread looks after the connection.
constexpr std::chrono::milliseconds grace{10};

Driver::Driver(xprt::Loop& loop, std::function<bool()> has_work)
    : loop_(loop),
      has_work_(std::move(has_work)),
      background_(start_thread("rpc-client", [this] { run_background(); })) {}

Driver::~Driver() {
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
  ++turns_;
  pass_on();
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
  } else if (hurry_ || background_asleep_) {
    background_wake_.notify_one();
  }
}

bool Driver::await_background_turn(std::unique_lock<std::mutex>& lock) {
  bool callers_away = false;
  while (!stopping_) {
    const bool is_free = holder_ == Holder::nobody && waiters_.empty();
    if (is_free && (hurry_ || callers_away)) {
      return true;
    }
    const uint64_t turns = turns_;
    if (callers_away) {
      // One long call: there is nothing to check on until it ends.
      background_asleep_ = true;
      background_wake_.wait(lock);
      background_asleep_ = false;
    } else {
      background_wake_.wait_for(lock, grace);
    }
    callers_away = turns == turns_;
  }
  return false;
}

void Driver::run_background() {
  std::unique_lock lock(mutex_);
  while (await_background_turn(lock)) {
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
