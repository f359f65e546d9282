#pragma once

#include <cstdint>
#include <optional>

namespace rdmarpc::fs {

/// The numbers by which clients know a volume and its files.
struct Numbering {
  uint64_t fsid = 0;
  /// The inode number of the root, if the volume is a nested file system.
  std::optional<uint64_t> nested_root{};

  /// Until Linux has mounted a nested file system, it shows the root on the device of the directory
  /// above. Roots tend to have equal inode numbers, so find(1) would see a loop and leave the file
  /// system out. Each nested root therefore gets a number of its own.
  uint64_t fileid_of(uint64_t inode) const {
    return inode == nested_root ? fsid | uint64_t{1} << 63 : inode;
  }
};

}  // namespace rdmarpc::fs
