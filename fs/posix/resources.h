// What all POSIX back ends of a server share, so that none of it grows with the number of exports.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include "fs/posix/open_files/account.h"
#include "fs/posix/tree/name_index.h"
#include "fs/posix/waits/thread_pool.h"
#include "fs/posix/waits/timers.h"

namespace rdmarpc::fs::posix {

class DomainCache;

struct ResourceLimits {
  /// Fits them to the soft RLIMIT_NOFILE. The arguments are those of nfs::ServiceOptions.
  static ResourceLimits of_process(size_t open_files, size_t index_entries);

  /// The most descriptors that so many exports use together.
  size_t most_descriptors(size_t exports) const;

  /// The descriptors of files that are kept open for later calls.
  size_t cached = 256;
  size_t cached_for_an_export = SIZE_MAX;
  /// These descriptors come on top of `cached`. Half are for files that cannot yet be evicted from
  /// a full cache, and half for those that workers open for a moment.
  size_t spare = 128;
  /// The files that may be held by a mapping. This is a quarter of the usual vm.max_map_count.
  size_t mappings = 16384;
  /// The descriptors that keep clients' open files usable. Version 4 reserves these itself.
  size_t held = 64;
  size_t searches = 4;
  size_t index_entries = 1024;
  /// The mounts and subvolumes within exports that are kept open.
  size_t nested_file_systems = 16;
  /// A file is closed when it has been unused for one to one and a half times this.
  std::chrono::milliseconds idle_time{2000};
  /// Linux clients sleep for 5 s when told to try later, so a short search is worth waiting for.
  std::chrono::milliseconds search_patience{500};
};

class Resources : public std::enable_shared_from_this<Resources> {
 public:
  explicit Resources(const ResourceLimits& given);

  /// The open files of all exports on one file system.
  std::shared_ptr<DomainCache> cache_of(uint64_t domain);

  const ResourceLimits limits;
  const std::shared_ptr<Account> descriptors = std::make_shared<Account>();
  const std::shared_ptr<Account> mappings = std::make_shared<Account>();
  /// The descriptors that searches hold for calls which have not yet resumed.
  const std::shared_ptr<Account> found_files = std::make_shared<Account>();
  IndexBudget index_budget{4 * std::min(limits.index_entries, SIZE_MAX / 4)};
  const std::shared_ptr<Account> held_files = std::make_shared<Account>();
  Timers timers;
  // Each kind of work has its own threads, so that none waits for another that hangs.
  ThreadPool closers;
  ThreadPool flushers;
  ThreadPool searchers;
  /// These look at exports on a reload, and close those that are removed.
  ThreadPool export_helpers;

 private:
  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<DomainCache>> caches_;
};

}  // namespace rdmarpc::fs::posix
