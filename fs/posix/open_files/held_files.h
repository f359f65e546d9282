// The files of one export that clients have open. A descriptor keeps a file usable after its
// removal.
//
// Past half of the budget, a file gets its descriptor only when a client removes it. A local
// removal then makes the file's handle stale. Nothing here blocks, since the caller of release()
// closes the descriptor.
#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>

#include "fs/posix/open_files/account.h"
#include "fs/posix/system_calls.h"

namespace rdmarpc::fs::posix {

class HeldFiles {
 public:
  /// All exports together may have `budget` descriptors on `account`.
  HeldFiles(std::shared_ptr<Account> account, size_t budget)
      : account_(std::move(account)), budget_(budget) {}

  void hold(const FileId& id, int fd);
  /// Gives the descriptor to close, if that was the last hold.
  Fd release(const FileId& id);

  /// Call this when a file has lost its last name. Returns whether a held descriptor keeps the file
  /// usable.
  bool keep_removed(const FileId& id, int fd);
  bool has_descriptor(const FileId& id) const;
  /// Gives another descriptor of a held file, or none.
  Fd duplicate(const FileId& id) const;

 private:
  struct Entry {
    size_t holds = 0;
    std::optional<Charge> charge;
    Fd fd;
  };

  void give_descriptor(Entry& entry, int fd, size_t limit);

  const std::shared_ptr<Account> account_;
  const size_t budget_;
  mutable std::mutex mutex_;
  std::unordered_map<FileId, Entry, HashOfInode> entries_;
};

}  // namespace rdmarpc::fs::posix
