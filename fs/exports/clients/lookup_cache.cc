#include "fs/exports/clients/lookup_cache.h"

#include <algorithm>
#include <system_error>

#include "base/thread.h"

namespace rdmarpc::fs {
namespace {

constexpr size_t max_lookups_kept = 65536;
constexpr std::chrono::seconds answer_lifetime{60};
constexpr std::chrono::seconds failure_lifetime{5};
/// A look-up counts as failed after this long. That outlasts two timeouts of a name server.
constexpr std::chrono::seconds lookup_timeout{12};

}  // namespace

LookupCache::Answer LookupCache::get(const std::string& key) {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  if (!entries_.contains(key) && !has_room(now)) {
    return {.awaited_since = Clock::time_point()};
  }
  Entry& entry = entries_[key];
  if (!entry.started && (now >= entry.due || entry.generation != generation_)) {
    start(key, entry, now);
  } else if (threads_ == 0 && !queue_.empty()) {
    add_thread();
  }
  const bool is_recent = entry.ended && now - *entry.ended < service_.max_age;
  if (is_recent || !entry.started) {
    return {.words = entry.words};
  }
  if (now - *entry.started < lookup_timeout) {
    return {.awaited_since = entry.started};
  }
  return {.words = service_.outlasts_failures ? entry.words : nullptr};
}

void LookupCache::expire() {
  const std::lock_guard lock(mutex_);
  ++generation_;
}

bool LookupCache::has_room(Clock::time_point now) {
  if (entries_.size() >= max_lookups_kept && now >= next_sweep_) {
    next_sweep_ = now + failure_lifetime;
    std::erase_if(entries_, [&](const auto& each) {
      return !each.second.started && now >= each.second.due + answer_lifetime;
    });
  }
  return entries_.size() < max_lookups_kept;
}

void LookupCache::start(const std::string& key, Entry& entry, Clock::time_point now) {
  queue_.push_back(key);
  entry.started = now;
  entry.generation = generation_;
  if (threads_ < service_.max_threads) {
    add_thread();
  }
}

void LookupCache::add_thread() {
  try {
    start_background_thread("nfs-names", [this] { work(); });
    ++threads_;
  } catch (const std::system_error&) {
    // The key stays queued, for a running thread or for the next try.
    return;
  }
}

void LookupCache::work() {
  std::unique_lock lock(mutex_);
  while (!queue_.empty()) {
    const std::string key = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    std::shared_ptr<const Words> words;
    if (std::optional<Words> found = service_.find(key)) {
      std::ranges::sort(*found);
      words = std::make_shared<const Words>(std::move(*found));
    }
    lock.lock();
    Entry& entry = entries_.at(key);
    entry.started.reset();
    entry.ended = Clock::now();
    entry.due = *entry.ended + (words ? answer_lifetime : failure_lifetime);
    if (words || !service_.outlasts_failures) {
      entry.words = std::move(words);
    }
  }
  --threads_;
}

}  // namespace rdmarpc::fs
