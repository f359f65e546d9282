// What the walks through trees share.
#pragma once

#include <sys/stat.h>

#include <climits>
#include <future>
#include <map>
#include <mutex>

#include "programs/nfs3/client/copy.h"

namespace rdmarpc::nfs3 {

/// Two files at the same end of a copy never have the same key.
using FileKey = std::string;

inline FileKey key_of(const struct stat& file) {
  return fmt::format("{}:{}", file.st_dev, file.st_ino);
}

/// The fsid and the fileid would not do: the kernel's server repeats them in btrfs subvolumes.
inline FileKey key_of(const Handle& file) {
  return {reinterpret_cast<const char*>(file.data.data()), file.size};
}

inline std::string joined_path(const std::string& directory, const std::string& name) {
  return directory.empty() || directory.ends_with('/') ? directory + name : directory + "/" + name;
}

/// Where a walk is, to notice that it would never end. Its parent must outlive it.
struct Descent {
  const Descent* parent = nullptr;
  FileKey key{};

  /// Returns why the directory at `path` must not be entered, or null.
  const char* obstacle(const std::string& path) const {
    for (const Descent* above = parent; above != nullptr; above = above->parent) {
      if (above->key == key) {
        return "it is a directory that holds itself";
      }
    }
    return path.size() >= PATH_MAX ? "its path is over 4,095 bytes" : nullptr;
  }
};

/// Whether a source directory is the top of the copy, as when a server exports the client's own
/// disk. It is for one that has the copy's inode number. The two sides share no device number, so
/// the source's ctime must lie between two readings of the copy's, which may be changing.
template <class CopyTime, class SourceTime>
bool is_own_copy(CopyTime ctime_of_copy, SourceTime ctime_of_source) {
  const fs::Time before = ctime_of_copy();
  const fs::Time between = ctime_of_source();
  return before <= between && between <= ctime_of_copy();
}

inline fs::Time ctime_of(const Attributes& file) {
  return {file.ctime.seconds, file.ctime.nanoseconds};
}

inline fs::Time ctime_at(int directory, const char* name) {
  struct stat status{};
  ::fstatat(directory, name, &status, 0);
  return {status.st_ctim.tv_sec, static_cast<uint32_t>(status.st_ctim.tv_nsec)};
}

/// The copies of files that have several names. A Place says where one is.
template <class Place>
class HardLinks {
 public:
  /// The first name of a file gets `copy`. Each later one waits for that, and gets `link` to the
  /// result. If either fails, it gets a copy of its own.
  void copy_or_link(const FileKey& key, const std::function<Place()>& copy,
                    const std::function<bool(const Place&)>& link) {
    std::promise<std::optional<Place>> promise;
    std::unique_lock lock(mutex_);
    const auto [entry, is_first] = copies_.try_emplace(key, promise.get_future());
    const std::shared_future<std::optional<Place>> first = entry->second;
    lock.unlock();
    if (!is_first) {
      if (!first.get() || !link(*first.get())) {
        copy();
      }
      return;
    }
    try {
      promise.set_value(copy());
    } catch (...) {
      promise.set_value(std::nullopt);
      throw;
    }
  }

 private:
  std::mutex mutex_;
  std::map<FileKey, std::shared_future<std::optional<Place>>> copies_;
};

}  // namespace rdmarpc::nfs3
