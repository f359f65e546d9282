#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <mutex>

#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs::posix {

/// Remembers which user has recently created each regular file. Some file systems choose a file's
/// owner and mode themselves, yet a local creator can still write through its descriptor. An entry
/// here gives an NFS creator the same access, and expires once it has been unused for longer than
/// clients delay their writes.
class Creators {
 public:
  /// After an `exclusive` CREATE, the file's attributes are still to come.
  void add(const FileId& id, uid_t creator, bool exclusive);
  bool is_creator(const FileId& id, uid_t uid);
  /// Returns true for the creator's first SETATTR after an exclusive CREATE, and false afterwards.
  bool take_first_setattr(const FileId& id, uid_t uid);

 private:
  struct Entry {
    uid_t creator;
    bool awaits_attributes;
    std::chrono::steady_clock::time_point expiry;
  };

  /// Needs the lock.
  Entry* use(const FileId& id, uid_t uid);

  std::mutex mutex_;
  std::map<FileId, Entry> entries_;
};

}  // namespace rdmarpc::fs::posix
