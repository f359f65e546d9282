#pragma once

#include "fs/posix/system_calls.h"

namespace rdmarpc::fs::posix {

/// What is known of the mount that holds a directory.
struct MountTraits {
  explicit MountTraits(const Opened& directory);

  /// The device number of the superblock, which all mounts and subvolumes of a file system share.
  uint64_t device = 0;
  bool fuse = false;
  /// The kernel's overlayfs or fuse-overlayfs, where a first change copies a file to another layer.
  bool layered = false;
  bool xino = false;
  /// Whether no rename or link can lead out of the directory.
  bool whole = false;
  /// Whether a position in a directory may be a count of the entries before it.
  bool shifting_positions = false;
};

}  // namespace rdmarpc::fs::posix
