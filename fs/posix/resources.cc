#include "fs/posix/resources.h"

#include <sys/resource.h>

#include <algorithm>

#include "fs/posix/open_files/domain_cache.h"
#include "fs/posix/tree/finder.h"

namespace rdmarpc::fs::posix {

ResourceLimits ResourceLimits::of_process(size_t open_files, size_t index_entries) {
  // Some systems allow a billion descriptors, which is no measure of their memory.
  constexpr size_t highest_limit = size_t{1} << 20;
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const size_t all = std::min<rlim_t>(limit.rlim_cur, highest_limit);
  ResourceLimits limits{.cached = all / 4,
                        .spare = std::min<size_t>(all / 8, 8192),
                        .held = all / 16,
                        .searches = std::clamp<size_t>(all / 256, 2, 16),
                        .index_entries = index_entries,
                        .nested_file_systems = std::clamp<size_t>(all / 128, 4, 4096)};
  if (open_files != 0) {
    // The other half is left for connections.
    limits.cached += all / 2 - std::min(limits.most_descriptors(0), all / 2);
    limits.cached_for_an_export = open_files;
  }
  return limits;
}

size_t ResourceLimits::most_descriptors(size_t exports) const {
  // An export holds its directory, and on some file systems an inotify instance.
  return cached + spare + searches * Finder::descriptors_of_a_search +
         2 * (exports + nested_file_systems);
}

Resources::Resources(const ResourceLimits& given)
    : limits(given),
      closers("nfs-close", 16, 1),
      flushers("nfs-flush", 32, DomainCache::max_flushes),
      searchers("nfs-search", limits.searches, 4),
      export_helpers("nfs-export", 16, 4) {}

std::shared_ptr<DomainCache> Resources::cache_of(uint64_t domain) {
  const std::lock_guard lock(mutex_);
  std::erase_if(caches_, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<DomainCache> cache = caches_[domain].lock();
  if (!cache) {
    cache = std::make_shared<DomainCache>(shared_from_this(), domain);
    caches_[domain] = cache;
  }
  return cache;
}

}  // namespace rdmarpc::fs::posix
