#include "svc/inspection/stuck_domains.h"

#include "base/log.h"

namespace rdmarpc::svc {
namespace {

double seconds_since(TimePoint then, TimePoint now) {
  return std::chrono::duration<double>(now - then).count();
}

}  // namespace

std::string StuckDomain::text(TimePoint now) const {
  return fmt::format("{} is stuck: {}{}{} has had no answer for {:.1f} s", storage, procedure,
                     file.empty() ? "" : " of ", file, seconds_since(since, now));
}

void StuckDomains::update(unsigned shard, Findings findings, TimePoint now) {
  const std::lock_guard lock(mutex_);
  by_shard_[shard] = std::move(findings);
  for (const auto& [domain, stuck] : by_shard_[shard]) {
    if (all_.try_emplace(domain, stuck).second) {
      log(LogLevel::warning, "{}", stuck.text(now));
    }
  }
  std::erase_if(all_, [&](const auto& entry) {
    const bool is_over = std::ranges::none_of(
        by_shard_, [&](const auto& each) { return each.second.contains(entry.first); });
    if (is_over) {
      log(LogLevel::info, "{} is no longer stuck, after {:.1f} s", entry.second.storage,
          seconds_since(entry.second.since, now));
    }
    return is_over;
  });
}

std::vector<StuckDomain> StuckDomains::list() const {
  std::vector<StuckDomain> stuck;
  const std::lock_guard lock(mutex_);
  stuck.reserve(all_.size());
  for (const auto& [domain, each] : all_) {
    stuck.push_back(each);
  }
  return stuck;
}

}  // namespace rdmarpc::svc
