// The ids of files as the kernel tells them, which is enough on most file systems.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "programs/nfs3/server/handle.h"
#include "programs/nfs3/server/local.h"

namespace rdmarpc::nfs3 {

class KernelIds {
 public:
  /// Chooses the best kind of tag that `root` has. `path` is for the Error that this throws.
  KernelIds(const Opened& root, const std::string& path);

  TagKind kind() const { return kind_; }
  const FileId& root() const { return root_; }

  NfsStat identify(int fd, const FileStat& stat, FileId& id) const;
  /// The bytes from name_to_handle_at(2). Not for TagKind::birth_time.
  NfsStat handle_of(int fd, std::string& bytes) const;

 private:
  TagKind kind_ = TagKind::kernel_handle;
  int handle_flags_ = AT_EMPTY_PATH;
  FileId root_;
};

/// With O_PATH. It needs CAP_DAC_READ_SEARCH, and an id of TagKind::kernel_handle.
Fd open_by_handle(int mount, const FileId& id);

/// Returns once no later file can have this one's birth time. The caller holds the file meanwhile,
/// so that its inode number stays taken.
void outwait_birth(const FileStat& stat);

/// Never 0. The values are stored in handles, so this must never change.
uint64_t digest_of(std::initializer_list<uint64_t> numbers, std::string_view bytes = {});

}  // namespace rdmarpc::nfs3
