#include "fs/posix/tree/mount_traits.h"

#include <linux/magic.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cstring>

#include "fs/posix/tree/mount_table.h"

namespace rdmarpc::fs::posix {
namespace {

constexpr uint64_t btrfs_subvolume_inode = 256;

// A mount that is not listed gives empty fields.
MountLine find_mount_line(uint64_t wanted) {
  const Result<std::vector<MountLine>> table = read_mount_table();
  const auto found = std::ranges::find(*table, wanted, &MountLine::id);
  return found == table->end() ? MountLine{} : *found;
}

bool is_linux_before(const char* release) {
  utsname system{};
  ::uname(&system);
  return ::strverscmp(system.release, release) < 0;
}

}  // namespace

MountTraits::MountTraits(const Opened& directory) {
  struct statfs system{};
  ::fstatfs(directory.fd.get(), &system);
  const auto magic = static_cast<uint32_t>(system.f_type);
  const MountLine line = find_mount_line(directory.stat.stx_mnt_id);
  device = line.device != 0 ? line.device
                            : makedev(directory.stat.stx_dev_major, directory.stat.stx_dev_minor);
  fuse = magic == FUSE_SUPER_MAGIC;
  layered = magic == OVERLAYFS_SUPER_MAGIC || line.type == "fuse.fuse-overlayfs";
  xino = (line.options + ",").find(",xino=on,") != std::string::npos;
  whole = ((directory.stat.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 && line.root == "/") ||
          (magic == BTRFS_SUPER_MAGIC && directory.stat.stx_ino == btrfs_subvolume_inode);
  shifting_positions =
      fuse || layered || magic == RAMFS_MAGIC || (magic == TMPFS_MAGIC && is_linux_before("6.6"));
}

}  // namespace rdmarpc::fs::posix
