#include "programs/nfs3/server/local.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdio>
#include <ctime>

namespace rdmarpc::nfs3 {

NfsStat stat_of(int fd, FileStat& stat) {
  constexpr unsigned wanted = STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID;
  return status_of(::statx(fd, "", AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, wanted, &stat));
}

int64_t file_clock() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return int64_t{now.tv_sec} * 1'000'000'000 + now.tv_nsec;
}

NfsStat check_access(int fd, int mode) {
  // Not through libc, whose fallback would judge by the real ids, which stay root's.
  return status_of(::syscall(SYS_faccessat2, fd, "", mode, AT_EMPTY_PATH | AT_EACCESS));
}

uint64_t write_restrictions(int fd, const FileStat& stat) {
  uint64_t attributes = stat.stx_attributes;
  // FUSE tells them only through an open file.
  if ((stat.stx_attributes_mask & STATX_ATTR_APPEND) == 0 &&
      (S_ISREG(stat.stx_mode) || S_ISDIR(stat.stx_mode))) {
    static_assert(FS_APPEND_FL == STATX_ATTR_APPEND && FS_IMMUTABLE_FL == STATX_ATTR_IMMUTABLE &&
                  FS_VERITY_FL == STATX_ATTR_VERITY);
    std::array<uint32_t, 2> flags{};
    if (const Fd file = reopen(fd, O_RDONLY);
        file && ::ioctl(file.get(), FS_IOC_GETFLAGS, flags.data()) == 0) {
      attributes |= flags[0];
    }
  }
  return attributes & write_restricting;
}

ProcPath::ProcPath(int fd) { std::snprintf(text_.data(), text_.size(), "/proc/self/fd/%d", fd); }

Fd reopen(int fd, int flags) {
  // With O_NONBLOCK, another program's lease on the file fails the call instead of holding it.
  return Fd(::open(ProcPath(fd).c_str(), flags | O_CLOEXEC | O_NONBLOCK));
}

DirectoryReader::DirectoryReader(int fd, size_t batch)
    : fd_(fd),
      batch_(std::max<size_t>(batch, 1024)),
      buffer_(std::make_unique_for_overwrite<std::byte[]>(batch_ + sizeof(dirent64))) {}

const dirent64* DirectoryReader::next() {
  if (position_ == end_) {
    const ssize_t size = ::getdents64(fd_, buffer_.get(), batch_);
    if (size <= 0) {
      status_ = status_of(size);
      return nullptr;
    }
    position_ = 0;
    end_ = static_cast<size_t>(size);
  }
  const auto* entry = reinterpret_cast<const dirent64*>(buffer_.get() + position_);
  position_ += entry->d_reclen;
  return entry;
}

}  // namespace rdmarpc::nfs3
