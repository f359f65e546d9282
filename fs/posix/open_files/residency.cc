#include "fs/posix/open_files/residency.h"

#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

namespace rdmarpc::fs::posix {
namespace {

/// From Linux 6.5, with this number on all but Alpha and MIPS.
constexpr long cachestat_call = 451;
constexpr uint64_t largest_counted_file = uint64_t{64} << 30;

}  // namespace

Residency::Residency(int fd) {
  struct statfs mount{};
  if (::fstatfs(fd, &mount) != 0) {
    return;
  }
  switch (static_cast<uint32_t>(mount.f_type)) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
      kind_ = Kind::local_disk;
      break;
    case TMPFS_MAGIC:
      kind_ = Kind::memory;
      break;
    default:
      break;
  }
  noatime_ = (mount.f_flags & (ST_NOATIME | ST_RDONLY)) != 0;
  relatime_ = (mount.f_flags & ST_RELATIME) != 0;
}

bool Residency::keeps_atime(const FileStat& stat) const {
  // With relatime it changes on the first read after a write, and then once a day.
  constexpr int64_t under_a_day = int64_t{23} * 3600 * 1'000'000'000;
  const int64_t atime = nanoseconds(stat.stx_atime);
  return kind_ == Kind::memory || noatime_ ||
         (relatime_ && atime > nanoseconds(stat.stx_mtime) && atime > nanoseconds(stat.stx_ctime) &&
          atime > file_clock() - under_a_day);
}

// Under RWF_NOWAIT, recent kernels still start readahead, which can wait for metadata or for room
// in a queue. They have nothing to start on a file that is cached whole. Kernels too old to count
// its pages start no I/O in the first place. On tmpfs the wait would be for swap.
bool Residency::has_data_in_memory(int reader, const FileStat& stat) const {
  // With direct access there is no cache, and a read goes to the device.
  if (kind_ == Kind::other || stat.stx_size == 0 || (stat.stx_attributes & STATX_ATTR_DAX) != 0) {
    return false;
  }
  if (struct sysinfo system{};
      kind_ == Kind::memory && ::sysinfo(&system) == 0 && system.freeswap == system.totalswap) {
    return true;
  }
  if (stat.stx_size > largest_counted_file) {
    return false;
  }
  const std::array<uint64_t, 2> range{0, stat.stx_size};
  std::array<uint64_t, 5> pages{};  // The first field counts the cached pages.
  if (::syscall(cachestat_call, reader, range.data(), pages.data(), 0) != 0) {
    return errno == ENOSYS && kind_ == Kind::local_disk;
  }
  return pages[0] * static_cast<uint64_t>(::getpagesize()) >= stat.stx_size;
}

int Residency::read_flags() const { return kind_ == Kind::memory ? 0 : RWF_NOWAIT; }

}  // namespace rdmarpc::fs::posix
