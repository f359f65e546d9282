// The subvolumes of btrfs, which are no mounts but have inode numbers of their own.
#pragma once

#include <optional>
#include <string>

#include "fs/posix/tree/tree.h"

namespace rdmarpc::fs::posix {

/// A name at which another file system begins.
struct Border {
  /// It is absolute, and has no symbolic link.
  std::string path;
  bool is_mount = false;
  /// There is none for a mount, nor for the empty directory that a snapshot has in place of a
  /// nested subvolume.
  std::optional<uint64_t> subvolume{};
};

/// The number of the subvolume that a file lies in, if the id is one of btrfs.
std::optional<uint64_t> subvolume_of(const FileId& id);

/// The path of a subvolume from the root of `tree`, or Errc::stale if it lies elsewhere. It needs
/// no privilege, and reads no directory.
Result<std::string> find_subvolume(const Tree& tree, uint64_t number);

}  // namespace rdmarpc::fs::posix
