#include "fs/posix/waits/flush_queue.h"

namespace rdmarpc::fs::posix {

FlushQueue::Request::Request(FlushQueue& owner, bool data_only) : queue(owner) {
  const std::lock_guard lock(queue.mutex_);
  ticket = ++queue.last_ticket_;
  earlier_failures = queue.failures_;
  if (!data_only) {
    queue.last_full_ticket_ = ticket;
  }
}

FlushQueue::Request::~Request() {
  if (has_ended) {
    return;
  }
  decltype(waiters_) others;
  std::unique_lock lock(queue.mutex_);
  const auto own = queue.waiters_.extract(ticket);
  // This call may have been woken to run the next flush, which the others then wait for in vain.
  if (!queue.running_) {
    others.swap(queue.waiters_);
  }
  lock.unlock();
  for (auto& [unused, waker] : others) {
    waker();
  }
}

Task<Errc> FlushQueue::flush(Context& context, bool data_only, IfAbandoned if_abandoned,
                             Flush work) {
  Request request(*this, data_only);
  const uint64_t ticket = request.ticket;
  std::optional<Errc> outcome = serve(request, work);
  while (!outcome) {
    Task<> turn = context.wait(
        [this, ticket](Waker waker) { register_waker(ticket, std::move(waker)); }, if_abandoned);
    co_await turn;
    outcome = serve(request, work);
  }
  request.has_ended = true;
  co_return *outcome;
}

void FlushQueue::try_flush(Flush work) {
  std::unique_lock lock(mutex_);
  if (!running_) {
    run(lock, last_served_, true, work);
  }
}

std::optional<Errc> FlushQueue::serve(Request& request, Flush& work) {
  std::unique_lock lock(mutex_);
  const Errc so_far = failures_ == request.earlier_failures ? Errc::ok : last_failure_;
  if (request.ticket <= last_served_) {
    return so_far;
  }
  if (running_) {
    return std::nullopt;
  }
  const Errc status = run(lock, last_ticket_, last_full_ticket_ <= last_served_, work);
  return failed(status) ? status : so_far;
}

void FlushQueue::register_waker(uint64_t ticket, Waker waker) {
  std::unique_lock lock(mutex_);
  if (running_ && ticket > last_served_) {
    waiters_.emplace(ticket, std::move(waker));
    return;
  }
  lock.unlock();
  waker();
}

Errc FlushQueue::run(std::unique_lock<std::mutex>& lock, uint64_t last, bool data_only,
                     Flush& work) {
  running_ = true;
  lock.unlock();
  const Errc status = work(data_only);
  lock.lock();
  running_ = false;
  last_served_ = last;
  if (failed(status)) {
    last_failure_ = status;
    ++failures_;
  }
  decltype(waiters_) served;
  while (!waiters_.empty() && waiters_.begin()->first <= last) {
    served.insert(served.end(), waiters_.extract(waiters_.begin()));
  }
  Waker next = waiters_.empty() ? Waker() : std::move(waiters_.extract(waiters_.begin()).mapped());
  lock.unlock();
  if (next) {
    next();
  }
  for (auto& [unused, waker] : served) {
    waker();
  }
  return status;
}

}  // namespace rdmarpc::fs::posix
