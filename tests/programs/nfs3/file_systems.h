// Real file systems, mounted in the test's own mount namespace.
#pragma once

#include <optional>

#include "tests/programs/nfs3/support.h"

namespace rdmarpc::nfs3::test {

bool can_mount_loop();
bool can_mount_fuse();
bool can_mount_overlay();

/// Drops what the kernel has cached of the mount's unused files, as a shortage of memory would.
void evict(const fs::path& mount);

class FileSystem {
 public:
  enum class Kind {
    bindfs,
    /// Every file is uid 77's, whoever makes it.
    bindfs_fixed_owner,
    ntfs,
    exfat,
    mergerfs,
    fuse_overlay,
    overlay,
    /// The lower layer is on a file system of its own.
    overlay_without_xino,
    ext4,
    btrfs,
  };

  /// `store` is an empty directory for its disk or its layers. Where it has a lower layer or a
  /// first branch, that holds `lower/file`.
  FileSystem(Kind kind, fs::path store, fs::path where);
  ~FileSystem();
  FileSystem(const FileSystem&) = delete;
  FileSystem& operator=(const FileSystem&) = delete;

  /// The directory that bindfs shows, or the lower layer or first branch.
  fs::path below() const { return store_ / "below"; }
  void mount_again();
  /// The process behind a FUSE file system.
  pid_t server() const { return server_; }

 private:
  void mount();
  void unmount();

  Kind kind_;
  fs::path store_;
  fs::path where_;
  std::optional<Mount> lower_;
  pid_t server_ = -1;
};

std::ostream& operator<<(std::ostream& out, FileSystem::Kind kind);

}  // namespace rdmarpc::nfs3::test
