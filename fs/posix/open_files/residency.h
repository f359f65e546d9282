// Whether a file can be looked at or read without waiting for a disk or a network.
#pragma once

#include "fs/posix/system_calls.h"

namespace rdmarpc::fs::posix {

class Residency {
 public:
  /// has_data_in_memory() takes a few microseconds at the most for a file of this size.
  static constexpr uint64_t small_file = 4 << 20;

  /// The answers apply to the mount that holds `fd`.
  explicit Residency(int fd);

  /// Whether it is ext4, XFS, btrfs or tmpfs, on which it is known what can block.
  bool is_known_file_system() const { return kind_ != Kind::other; }
  /// Whether an open file's attributes are always in memory.
  bool has_attributes_in_memory() const { return is_known_file_system(); }
  /// Whether reading would leave the access time unchanged. Changing it needs the journal.
  bool keeps_atime(const FileStat& stat) const;
  /// Whether a read with read_flags() starts no I/O. It takes time in proportion to the file's
  /// size.
  bool has_data_in_memory(int reader, const FileStat& stat) const;
  int read_flags() const;

 private:
  enum class Kind { other, local_disk, memory };

  Kind kind_ = Kind::other;
  bool noatime_ = false;
  bool relatime_ = false;
};

}  // namespace rdmarpc::fs::posix
