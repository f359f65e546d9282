#pragma once

#include <memory>
#include <string>

#include "fs/posix/ids/kernel_ids.h"
#include "fs/posix/tree/mount_traits.h"

namespace rdmarpc::fs::posix {

class PinnedIds;

/// Gives the files of an export their ids, in the way that its file system calls for.
///
/// A file's number is the `inode` of its id. It is the inode number wherever that lasts and is
/// unique. The NameIndex uses it as its key, and clients see it as the fileid, which must never
/// change.
class FileIds {
 public:
  /// `path` is for messages. Throws Error.
  FileIds(const Opened& root, const MountTraits& mount, const std::string& path);
  ~FileIds();

  const FileId& root() const { return root_; }
  /// The root's id as the kernel tells it. Handles that are bound to that one are good too.
  const FileId& kernel_root() const { return kernel_.root(); }
  /// Whether an id of tag_kind::kernel_handle can be opened by the kernel, at any time.
  bool are_kernel_handles() const;
  bool are_pinned() const { return pinned_ != nullptr; }
  /// The mount option without which handles may not outlive the daemon. Empty if none is needed.
  std::string_view missing_option() const;

  /// Replaces the inode number in the file's attributes with its number.
  Errc renumber(Opened& file) const;
  /// Whether the entry's d_ino is its file's number.
  bool shows_number(const dirent64& entry) const;
  /// Returns `id` with the file's number in `inode`, where it may have had the kernel's inode
  /// number. Such an id is called numbered.
  FileId numbered(FileId id) const;

  /// Sets `id` to the file's id. If are_pinned(), the id may not last unless this thread may read
  /// the file.
  Errc identify(const Opened& file, FileId& id) const;
  /// Checks that `fd` is the file of `id`, which must come from numbered(). Returns Errc::not_found
  /// if it is another file, or Errc::stale if that other file has reused the number.
  Errc check(const FileId& id, int fd, const FileStat& stat) const;

  /// Gives a new hard link the id of its original, since most FUSE servers show each name as a
  /// separate node.
  void linked(const FileId& id, int original, int link) const;
  /// On FUSE, this pins a directory on the path to a file, since FUSE forgets a file when it
  /// forgets the directory.
  void hold(int directory) const;
  /// Removes the pin, if any, of a file that has been deleted or has left the export.
  void release(int fd) const;

 private:
  const MountTraits mount_;
  const KernelIds kernel_;
  const bool lasting_numbers_;
  std::unique_ptr<PinnedIds> pinned_;
  FileId root_;
};

}  // namespace rdmarpc::fs::posix
