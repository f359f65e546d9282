// The ids of files as the kernel tells them, which is enough on most file systems.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "fs/posix/system_calls.h"
#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs::posix {

/// The values of FileId::kind. They are stored in handles, so they must never change.
namespace tag_kind {
inline constexpr uint8_t kernel_handle = 1;
/// A digest of a kernel handle that is too long, or that cannot be opened.
inline constexpr uint8_t digest = 2;
inline constexpr uint8_t birth_time = 3;
/// See pinned_ids.h.
inline constexpr uint8_t marks = 4;
/// See fs/exports/nested/empty_directory.h. No id of this kind reaches the back end.
inline constexpr uint8_t empty_directory = 5;
}  // namespace tag_kind

class KernelIds {
 public:
  /// Chooses the best kind of tag that `root` has. `path` is for the Error that this throws.
  KernelIds(const Opened& root, const std::string& path);

  uint8_t kind() const { return kind_; }
  const FileId& root() const { return root_; }

  Errc identify(int fd, const FileStat& stat, FileId& id) const;
  /// The bytes from name_to_handle_at(2). Not for tag_kind::birth_time.
  Errc handle_of(int fd, std::string& bytes) const;

 private:
  uint8_t kind_ = tag_kind::kernel_handle;
  int handle_flags_ = AT_EMPTY_PATH;
  FileId root_;
};

/// With O_PATH. It needs CAP_DAC_READ_SEARCH, and an id of tag_kind::kernel_handle.
Fd open_by_handle(int mount, const FileId& id);

/// Returns once no later file can have this one's birth time. The caller holds the file meanwhile,
/// so that its inode number stays taken.
void wait_past_birth_time(const FileStat& stat);

/// Never 0. The values are stored in handles, so this must never change.
uint64_t digest_of(std::initializer_list<uint64_t> numbers, std::string_view bytes = {});

}  // namespace rdmarpc::fs::posix
