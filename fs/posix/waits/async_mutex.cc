#include "fs/posix/waits/async_mutex.h"

namespace rdmarpc::fs::posix {
namespace {

// While the server stops, calling a waiter's Waker ends that waiter, which calls leave() again.
// This variable makes the inner leave() return and the outer loop wake the next waiter, so that a
// long queue does not become a deep stack.
constinit thread_local const AsyncMutex* mutex_being_passed = nullptr;

}  // namespace

AsyncMutex::Lock::~Lock() {
  if (mutex_ != nullptr) {
    mutex_->leave(ticket_);
  }
}

Task<AsyncMutex::Lock> AsyncMutex::lock(Context& context, IfAbandoned if_abandoned) {
  bool owns = false;
  const uint64_t ticket = take_ticket(owns);
  Lock held(*this, ticket);
  if (!owns) {
    Task<> turn = context.wait(
        [this, ticket](Waker waker) { register_waker(ticket, std::move(waker)); }, if_abandoned);
    co_await turn;
  }
  co_return std::move(held);
}

uint64_t AsyncMutex::take_ticket(bool& owns) {
  const std::lock_guard lock(mutex_);
  ++last_ticket_;
  owns = owner_ == no_ticket;
  owner_ = owns ? last_ticket_ : owner_;
  return last_ticket_;
}

void AsyncMutex::register_waker(uint64_t ticket, Waker waker) {
  std::unique_lock lock(mutex_);
  if (owner_ != no_ticket) {
    waiters_.emplace(ticket, std::move(waker));
    return;
  }
  owner_ = ticket;
  lock.unlock();
  waker();
}

void AsyncMutex::leave(uint64_t ticket) {
  decltype(waiters_)::node_type unused;
  std::unique_lock lock(mutex_);
  if (owner_ != ticket) {
    unused = waiters_.extract(ticket);
    return;
  }
  owner_ = no_ticket;
  while (owner_ == no_ticket && !waiters_.empty() && mutex_being_passed != this) {
    const uint64_t next = waiters_.begin()->first;
    owner_ = next;
    bool taken = false;
    {
      Waker waker = std::move(waiters_.extract(next).mapped());
      lock.unlock();
      const AsyncMutex* const outer = std::exchange(mutex_being_passed, this);
      taken = waker();
      mutex_being_passed = outer;
    }
    lock.lock();
    if (!taken && owner_ == next) {
      owner_ = no_ticket;
    }
  }
}

}  // namespace rdmarpc::fs::posix
