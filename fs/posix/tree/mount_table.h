#pragma once

#include <string>
#include <vector>

#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs::posix {

/// A line of proc_pid_mountinfo(5).
struct MountLine {
  uint64_t id = 0;
  uint64_t parent = 0;
  /// The device number of the superblock.
  uint64_t device = 0;
  /// The directory of the file system that is mounted.
  std::string root;
  /// Where it is mounted.
  std::string path;
  std::string type;
  std::string options;
};

/// This touches none of the file systems, so none that hangs can hold it up.
Result<std::vector<MountLine>> read_mount_table();

}  // namespace rdmarpc::fs::posix
