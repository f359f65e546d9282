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
/// unique. The index goes by it, and clients see it as the fileid, which must never change.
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
  /// The id with its file's number in it, for one that has the inode number instead.
  FileId numbered(FileId id) const;

  /// With pins it needs the right to read the file, or else gives an id that may not last.
  Errc identify(const Opened& file, FileId& id) const;
  /// `id` is numbered. Errc::not_found for another file, and Errc::stale if that proves that the
  /// file of `id` is gone.
  Errc check(const FileId& id, int fd, const FileStat& stat) const;

  /// For a new name of the file `id`, which most FUSE servers show as a node of its own.
  void linked(const FileId& id, int original, int link) const;
  /// For a directory on the way to a file: FUSE forgets a file when it forgets the directory.
  void hold(int directory) const;
  /// For a file that has left the export.
  void release(int fd) const;

 private:
  const MountTraits mount_;
  const KernelIds kernel_;
  const bool lasting_numbers_;
  std::unique_ptr<PinnedIds> pinned_;
  FileId root_;
};

}  // namespace rdmarpc::fs::posix
