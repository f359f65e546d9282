#include "runtime/memory/client_quota.h"

#include <algorithm>

namespace rdmarpc {
namespace {

// An address that holds nothing may have one call, however large.
bool quota_has_room(size_t held, size_t bytes, size_t limit) {
  return held == 0 || held + bytes <= limit;
}

void wake(const std::shared_ptr<ClientQuota::Waiter>& waiter) {
  waiter->loop.post([waiter] {
    if (waiter->retry != nullptr) {
      waiter->retry->schedule(waiter->loop);
    }
  });
}

}  // namespace

bool ClientQuota::take(size_t bytes, size_t limit) {
  size_t held = bytes_.load();
  while (quota_has_room(held, bytes, limit)) {
    if (bytes_.compare_exchange_weak(held, held + bytes)) {
      return true;
    }
  }
  return false;
}

bool ClientQuota::take_more(size_t bytes, size_t budget, const std::shared_ptr<Waiter>& waiter) {
  const size_t limit = budget / 2;
  if (waiter->wanted == 0 && !has_line_ && take(bytes, limit)) {
    return true;
  }
  const std::lock_guard lock(mutex_);
  limit_for_more_ = limit;
  if (std::exchange(waiter->wanted, bytes) == 0) {
    wanting_more_.push_back(waiter);
    // Before the second try, so that whoever gives back after it sees the waiter.
    has_waiters_ = true;
  }
  const bool taken = line_.empty() && take(bytes, limit);
  if (taken) {
    stop_wanting_more(waiter);
  }
  // It may have been woken in place of another that fits.
  if (line_.empty()) {
    wake_next();
  }
  return taken;
}

bool ClientQuota::take_first(size_t bytes, size_t budget, const std::shared_ptr<Waiter>& waiter) {
  const size_t limit = budget - budget / 4;
  if (waiter->wanted == 0 && !has_line_ && take(bytes, limit)) {
    return true;
  }
  const std::lock_guard lock(mutex_);
  stop_wanting_more(waiter);
  if (std::ranges::find(line_, waiter) == line_.end()) {
    line_.push_back(waiter);
    // Before the second try, so that whoever gives back after it sees the line.
    has_line_ = true;
    has_waiters_ = true;
  }
  if (line_.front() != waiter || !take(bytes, limit)) {
    return false;
  }
  line_.pop_front();
  wake_next();
  return true;
}

void ClientQuota::give_back(size_t bytes) {
  bytes_ -= bytes;
  if (has_waiters_) {
    const std::lock_guard lock(mutex_);
    wake_next();
  }
}

void ClientQuota::leave(const std::shared_ptr<Waiter>& waiter) {
  waiter->retry = nullptr;
  const std::lock_guard lock(mutex_);
  if (std::erase(line_, waiter) != 0 || waiter->wanted != 0) {
    stop_wanting_more(waiter);
    wake_next();
  }
}

void ClientQuota::stop_wanting_more(const std::shared_ptr<Waiter>& waiter) {
  if (std::exchange(waiter->wanted, 0) != 0) {
    std::erase(wanting_more_, waiter);
  }
}

void ClientQuota::wake_next() {
  has_line_ = !line_.empty();
  has_waiters_ = !line_.empty() || !wanting_more_.empty();
  if (!line_.empty()) {
    wake(line_.front());
    return;
  }
  const auto next =
      std::ranges::find_if(wanting_more_, [&, held = bytes_.load()](const auto& each) {
        return quota_has_room(held, each->wanted, limit_for_more_);
      });
  if (next != wanting_more_.end()) {
    wake(*next);
  }
}

}  // namespace rdmarpc
