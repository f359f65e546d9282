#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/fd.h"
#include "base/list.h"
#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs::posix {

/// Keeps inodes in the kernel's cache, with the ids that their files were given. An inotify watch
/// does that without a descriptor, and ends by itself when the file is deleted. The process uses at
/// most half of its user's watches, and then the least recently used pin is evicted.
class Pins {
 public:
  struct Pin {
    uint64_t inode = 0;
    uint64_t birth = 0;
    /// Clients are given the first id. The list is empty for a directory that only hold() has
    /// pinned.
    std::vector<FileId> ids{};
  };

  /// `path` is for the Error that this throws.
  explicit Pins(const std::string& path);
  ~Pins();

  /// `key` must tell the inode from all others that are in the kernel's cache.
  std::optional<Pin> find(const std::string& key);
  /// Pins the file if it can, or adds the ids to the pin that it has. Returns the file's ids.
  std::vector<FileId> add(const std::string& key, int fd, const Pin& pin);
  void remove(const std::string& key);

 private:
  struct Watch {
    std::string key;
    int number;
    Pin pin;
  };
  using Watches = std::list<Watch>;

  /// The watches that have ended while a thread was starting one without the lock.
  struct Starting : ListHook<> {
    std::vector<int> ended;
    bool any_may_have_ended = false;
  };

  // These need the lock.
  /// It releases the lock meanwhile, since the kernel asks the file system for permission.
  int start_watch(std::unique_lock<std::mutex>& lock, int fd);
  /// Adds the ids to the file's pin, and gives all that it has. Null if it has no pin.
  const std::vector<FileId>* add_ids(const std::string& key, const Pin& pin);
  void note_end(int number);
  void drop_ended();
  void drop_watches_missing_from_fdinfo();
  void drop(Watches::iterator watch);

  const Fd inotify_;
  std::mutex mutex_;
  List<Starting> starting_;
  Watches watches_;  ///< The least recently used first.
  std::unordered_map<std::string, Watches::iterator> by_key_;
  std::unordered_map<int, Watches::iterator> by_number_;
};

}  // namespace rdmarpc::fs::posix
