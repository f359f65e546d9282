#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "base/log.h"
#include "fs/posix/open_files/account.h"
#include "fs/posix/open_files/residency.h"
#include "fs/posix/tree/tree.h"
#include "fs/posix/waits/flush_queue.h"

namespace rdmarpc::fs::posix {

/// What the open files of one export share. Each of them owns it, since a flush in the background
/// may outlast the export.
class Storage {
 public:
  /// The accounts are those of the export's storage domain. `name` is for messages.
  Storage(std::shared_ptr<const Tree> tree, std::string name, std::shared_ptr<Account> descriptors,
          std::shared_ptr<Account> mappings);

  const Residency& residency() const { return residency_; }
  Account& descriptors() { return descriptors_; }
  Account& mappings() { return *mappings_; }

  /// How many flushes have failed.
  uint64_t failures() const { return failures_; }

  /// Flushes one file. If `fd` is -1 or cannot be flushed alone, flushes the whole file system.
  Errc flush(int fd, bool data_only);
  /// Flushes the whole file system, once for all the calls that wait.
  Task<Errc> flush_all(Context& context);
  /// Counts a flush that has failed with this errno, and gives its status.
  Errc fail(int error);

 private:
  const std::shared_ptr<const Tree> tree_;
  const std::string name_;
  const Residency residency_;
  Account descriptors_;
  const std::shared_ptr<Account> mappings_;
  FlushQueue whole_flushes_;
  std::atomic<uint64_t> failures_{0};
  BoundedLog log_;
};

}  // namespace rdmarpc::fs::posix
