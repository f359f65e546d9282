#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <mutex>

#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs::posix {

/// Who has just made which regular file. Some file systems choose a file's owner and mode
/// themselves, and a local creator can still fill it through its descriptor. This stands in for
/// that descriptor, until it has been unused for longer than clients hold back their writes.
class Creators {
 public:
  /// After an `exclusive` CREATE, the file's attributes are still to come.
  void add(const FileId& id, uid_t creator, bool exclusive);
  bool is_creator(const FileId& id, uid_t uid);
  /// True once, for the creator of a file whose attributes are still to come.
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
