#include "svc/inspection/event_log.h"

#include <algorithm>

namespace rdmarpc::svc {

void EventLog::add(Event::Kind kind, uint64_t connection, std::string subject, std::string reason) {
  {
    const std::lock_guard lock(mutex_);
    if (events_.size() == capacity) {
      events_.pop_front();
    }
    events_.push_back({++last_, std::chrono::system_clock::now(), kind, connection,
                       std::move(subject), std::move(reason)});
  }
  added_.notify_all();
}

std::vector<Event> EventLog::after(uint64_t sequence, std::chrono::milliseconds wait) {
  std::unique_lock lock(mutex_);
  added_.wait_for(lock, wait, [&] { return last_ > sequence; });
  const size_t count = std::min<uint64_t>(last_ - std::min(last_, sequence), events_.size());
  return {events_.end() - static_cast<ptrdiff_t>(count), events_.end()};
}

}  // namespace rdmarpc::svc
