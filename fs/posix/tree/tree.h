#pragma once

#include <optional>
#include <string>

#include "fs/posix/ids/file_ids.h"

namespace rdmarpc::fs::posix {

/// Opens the files below an exported directory, and stops at nested mounts and subvolumes. Every
/// descriptor that the server holds came from here, one name at a time and without following a
/// link. In the attributes of an opened file, `stx_ino` holds the file's number (see FileIds).
class Tree {
 public:
  /// `hidden` is a file that cannot be looked up. Throws Error.
  explicit Tree(const std::string& path, const FileStat& hidden = {});

  /// Open for reading.
  int root() const { return root_.fd.get(); }
  /// The root's attributes as the kernel gives them.
  const FileStat& root_stat() const { return root_.stat; }
  const FileId& root_id() const { return ids_.root(); }
  bool is_root(const FileStat& stat) const;
  const FileIds& ids() const { return ids_; }
  const MountTraits& mount() const { return mount_; }
  /// Whether the root is that of a mount or of a btrfs subvolume.
  bool is_file_system() const {
    return mount_.whole || (root_.stat.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
  }
  /// Where the root is now, or empty if that cannot be told. It waits for no disk.
  std::string known_path() const;

  Errc open_root(Opened& file) const;
  /// `name` has no slash. Another mount or subvolume is Errc::cross_device. Check the result of
  /// ".." with contains().
  Errc open_child(int directory, const char* name, Opened& child) const;
  /// As open_child(), but it enters subvolumes, hides nothing, and leaves the inode number as it
  /// is.
  Errc open_within_mount(int directory, const char* name, Opened& child) const;

  /// Whether open_cached() can work here.
  bool opens_cached() const { return opens_cached_; }
  /// As open_child() for a path, if the kernel can follow it from memory. It never blocks. Where it
  /// would have to, and for every error but Errc::not_found, it gives Errc::try_later.
  Errc open_cached(int directory, const char* path, Opened& file) const;

  /// Whether this process may use open_by_id() here.
  bool opens_by_id() const { return opens_by_id_; }
  void never_open_by_id() { opens_by_id_ = false; }
  Errc open_by_id(const FileId& id, Opened& file) const;

  /// Returns Errc::stale if the kernel knows the file to be outside the tree. `sure` is false if
  /// the kernel knows no name of the file in the tree, and yet the file may have one.
  Errc contains(int fd, const FileStat& stat, bool& sure) const;
  /// The path from the root by which the kernel knows an open file. It waits for no disk.
  std::optional<std::string> path_of(int fd) const;

 private:
  Errc take(int fd, Opened& file) const;

  const Opened root_;
  const FileStat hidden_;
  const MountTraits mount_;
  const FileIds ids_;
  bool opens_by_id_ = false;
  bool opens_cached_ = false;
};

}  // namespace rdmarpc::fs::posix
