// The ids of files where the kernel's own do not last: on FUSE, whose handles are good only while
// the inode is cached, and on an overlayfs without handles, whose birth times change on copy-up.
//
// A file keeps the id that it was first given for as long as it is pinned. Without a pin, as after
// a restart, it is known by its inode number and either of the two marks in the id's tag. A mark is
// an 8-byte digest. The first covers the file's birth time or generation, or else its ctime, mtime,
// size and mode. The second covers its FUSE node. No other file can match a mark, but the file
// itself can stop matching it.
#pragma once

#include "fs/posix/ids/kernel_ids.h"
#include "fs/posix/ids/pins.h"
#include "fs/posix/tree/mount_traits.h"

namespace rdmarpc::fs::posix {

class PinnedIds {
 public:
  /// `kernel` must outlive this. Without `lasting_numbers` an inode number can change when its
  /// inode is evicted. Throws Error.
  PinnedIds(const KernelIds& kernel, const Opened& root, const MountTraits& mount,
            bool lasting_numbers, const std::string& path);

  const FileId& root() const { return root_; }
  /// Whether the ids of all files are likely to outlive a restart and an eviction.
  bool are_lasting() const { return lasting_numbers_ && birth_source_ != BirthSource::unknown; }

  // number_of() gives the number for FileIds::renumber(). The others act as those of the same name
  // in FileIds.
  Errc number_of(int fd, uint64_t& number);
  Errc identify(int fd, FileId& id);
  Errc check(const FileId& id, int fd);
  void linked(const FileId& id, int original, int link);
  void hold(int directory);
  void release(int fd);

 private:
  /// What tells a file from earlier ones with its number.
  enum class BirthSource { unknown, statx_time, ntfs_time, generation };

  struct InspectedFile {
    int fd = -1;
    FileStat stat{};
    std::string key{};
    uint64_t node = 0;  ///< The FUSE server's name for the inode.
    uint32_t node_generation = 0;
    std::optional<Pins::Pin> pin{};
  };

  Errc find_key(InspectedFile& file) const;
  /// Without `thorough`, a pin that has the file's number is taken to be the file's.
  Errc inspect(InspectedFile& file, bool thorough);
  bool is_root(const InspectedFile& file) const { return file.key == root_key_; }
  uint64_t number_without_pin(const InspectedFile& file) const;
  bool has_unique_node(const InspectedFile& file) const;

  // A mark is 0 where there is none.
  Errc birth_mark(const InspectedFile& file, BirthSource births, uint64_t& mark) const;
  uint64_t state_mark(const InspectedFile& file) const;
  uint64_t node_mark(const InspectedFile& file) const;
  std::vector<FileId> pin(const InspectedFile& file, uint64_t birth, std::vector<FileId> ids);

  const KernelIds& kernel_;
  const MountTraits mount_;
  const bool lasting_numbers_;
  const uint64_t mount_instance_;
  BirthSource birth_source_ = BirthSource::unknown;
  std::string root_key_;
  FileId root_;
  Pins pins_;
};

/// A number for a file whose inode number may change or be another file's too.
uint64_t number_from_tag(const FileId& id);

}  // namespace rdmarpc::fs::posix
