#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

namespace rdmarpc::svc {

struct Event {
  enum class Kind { connected, closed, failed, refused, listening, listener_gone };

  /// Counts from 1 without gaps, so a reader can tell what it has missed.
  uint64_t sequence = 0;
  std::chrono::system_clock::time_point time;
  Kind kind = Kind::connected;
  /// This is 0 for an event of no connection.
  uint64_t connection = 0;
  /// This is the URL of the peer, or of the listener.
  std::string subject;
  std::string reason;
};

/// The latest events of a server. Readers copy, so a slow one misses events and delays nothing.
class EventLog {
 public:
  static constexpr size_t capacity = 1024;

  void add(Event::Kind kind, uint64_t connection, std::string subject, std::string reason = {});
  /// Returns the events after `sequence`, waiting up to `wait` for the first.
  std::vector<Event> after(uint64_t sequence, std::chrono::milliseconds wait = {});

 private:
  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<Event> events_;
  uint64_t last_ = 0;
};

}  // namespace rdmarpc::svc
