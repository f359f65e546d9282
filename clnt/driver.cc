#include "clnt/driver.h"

#include "base/thread.h"

namespace rdmarpc::clnt {

Driver::Driver(Loop& loop, std::function<bool()> has_work)
    : loop_(loop),
      has_work_(std::move(has_work)),
      background_(start_thread("rpc-client", [this] { run_background(); })) {}

Driver::~Driver() {
  {
    const auto lock = loan_.lock();
    yield_ = stopping_ = true;
    loan_.recall();
  }
  loop_.post([] {});
  background_.join();
}

void Driver::wait(Waiter& waiter) {
  auto lock = loan_.lock();
  while (!waiter.done_ && !loan_.is_free()) {
    yield_ = true;
    waiters_.push_back(waiter);
    waiter.wake_.wait(lock);
    waiter.unlink();
  }
  if (!waiter.done_) {
    loan_.take();
    run_until(waiter.done_, lock);
  }
  wake_next();
}

void Driver::signal(Waiter& waiter) {
  const auto lock = loan_.lock();
  waiter.done_ = true;
  waiter.wake_.notify_one();
}

void Driver::request_run() {
  const auto lock = loan_.lock();
  run_requested_ = true;
  wake_next();
}

void Driver::run_background() {
  auto lock = loan_.lock();
  for (loan_.await_recall(lock); !stopping_; loan_.await_recall(lock)) {
    yield_ = false;
    run_until(yield_, lock);
    wake_next();
  }
}

void Driver::run_until(const std::atomic<bool>& done, LoopLoan::Lock& lock) {
  // The passes below run the posted work. has_work_ or the idle check detects any that remains.
  run_requested_ = false;
  lock.unlock();
  while (!done) {
    loop_.run_once();
  }
  const bool has_work = has_work_();
  lock.lock();
  run_requested_ |= has_work;
  loan_.release();
}

void Driver::wake_next() {
  if (loan_.is_free() && !waiters_.empty()) {
    waiters_.front().wake_.notify_one();
  } else if (loan_.is_free() && run_requested_) {
    loan_.recall();
  }
}

}  // namespace rdmarpc::clnt
