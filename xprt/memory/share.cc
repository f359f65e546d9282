#include "xprt/memory/share.h"

#include <algorithm>

namespace rdmarpc::xprt {

// An address that holds nothing may have one call, however large.
bool Share::take(size_t bytes, size_t limit) {
  size_t held = bytes_.load();
  while (held == 0 || held + bytes <= limit) {
    if (bytes_.compare_exchange_weak(held, held + bytes)) {
      return true;
    }
  }
  return false;
}

bool Share::take_more(size_t bytes, size_t budget) { return !has_line_ && take(bytes, budget / 2); }

bool Share::take_first(size_t bytes, size_t budget, const std::shared_ptr<Waiter>& waiter) {
  const size_t limit = budget - budget / 4;
  if (!has_line_ && take(bytes, limit)) {
    return true;
  }
  const std::lock_guard lock(mutex_);
  if (std::ranges::find(line_, waiter) == line_.end()) {
    line_.push_back(waiter);
    // Before the second try, so that whoever gives back after it sees the line.
    has_line_ = true;
  }
  if (line_.front() != waiter || !take(bytes, limit)) {
    return false;
  }
  line_.pop_front();
  line_changed();
  return true;
}

void Share::give_back(size_t bytes) {
  bytes_ -= bytes;
  if (has_line_) {
    const std::lock_guard lock(mutex_);
    line_changed();
  }
}

void Share::leave(const std::shared_ptr<Waiter>& waiter) {
  waiter->retry = nullptr;
  const std::lock_guard lock(mutex_);
  if (std::erase(line_, waiter) != 0) {
    line_changed();
  }
}

void Share::line_changed() {
  has_line_ = !line_.empty();
  if (!line_.empty()) {
    line_.front()->loop.post([first = line_.front()] {
      if (first->retry != nullptr) {
        first->retry->schedule(first->loop);
      }
    });
  }
}

}  // namespace rdmarpc::xprt
