// The answers of one name service. A look-up runs on a detached thread, which a hung resolver may
// keep for ever, so a LookupCache must never be destroyed.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace rdmarpc::fs {

/// No function blocks, and any thread may call them.
class LookupCache {
 public:
  using Clock = std::chrono::steady_clock;
  using Words = std::vector<std::string>;

  struct Service {
    /// The look-up, which may block. It gives nothing if the resolver has failed, and no words for
    /// an unknown key.
    std::optional<Words> (*find)(const std::string& key);
    unsigned max_threads;
    /// Whether the last answer stays in force after a failure.
    bool outlasts_failures;
    /// Only a use renews an answer, so after a long idle time the answer may admit a host that has
    /// been removed. An answer that is older than this is not given while its successor is awaited.
    Clock::duration max_age = std::chrono::minutes(5);
  };

  struct Answer {
    /// The words are sorted. The pointer is null if the resolver has failed, or has not answered
    /// yet.
    std::shared_ptr<const Words> words{};
    /// When the look-up began, if its result is still awaited.
    std::optional<Clock::time_point> awaited_since{};
  };

  explicit LookupCache(const Service& service) : service_(service) {}

  /// Gives what is known, and starts a look-up if that is nothing or is due for renewal.
  Answer get(const std::string& key);
  /// Makes every answer due for renewal.
  void expire();

 private:
  struct Entry {
    std::shared_ptr<const Words> words;
    /// When the last look-up ended, with or without an answer.
    std::optional<Clock::time_point> ended;
    std::optional<Clock::time_point> started;
    Clock::time_point due;
    uint64_t generation = 0;
  };

  // The caller of these three holds the lock.
  bool has_room(Clock::time_point now);
  void start(const std::string& key, Entry& entry, Clock::time_point now);
  void add_thread();

  void work();

  const Service service_;
  std::mutex mutex_;
  /// An entry stays while its look-up is queued or running.
  std::unordered_map<std::string, Entry> entries_;
  std::deque<std::string> queue_;
  unsigned threads_ = 0;
  uint64_t generation_ = 0;
  Clock::time_point next_sweep_;
};

}  // namespace rdmarpc::fs
