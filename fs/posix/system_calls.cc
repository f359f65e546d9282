#include "fs/posix/system_calls.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstdio>
#include <ctime>

namespace rdmarpc::fs::posix {

namespace {

// They are in the order of FileType.
constexpr std::array<mode_t, 7> formats{S_IFREG, S_IFDIR,  S_IFBLK, S_IFCHR,
                                        S_IFLNK, S_IFSOCK, S_IFIFO};

FileType type_of(mode_t mode) {
  const auto* const found = std::ranges::find(formats, mode & S_IFMT);
  return found == formats.end() ? FileType::regular
                                : static_cast<FileType>(found - formats.begin());
}

Time time_of(statx_timestamp time) { return {time.tv_sec, time.tv_nsec}; }

}  // namespace

mode_t format_of(FileType type) { return formats.at(static_cast<size_t>(type)); }

Attributes attributes_of(const FileStat& stat) {
  return {.type = type_of(stat.stx_mode),
          .mode = stat.stx_mode & 07777U,
          .links = stat.stx_nlink,
          .uid = stat.stx_uid,
          .gid = stat.stx_gid,
          .size = stat.stx_size,
          .used = stat.stx_blocks * 512,
          .device = {stat.stx_rdev_major, stat.stx_rdev_minor},
          .inode = stat.stx_ino,
          .atime = time_of(stat.stx_atime),
          .mtime = time_of(stat.stx_mtime),
          .ctime = time_of(stat.stx_ctime)};
}

Errc stat_of(int fd, FileStat& stat) {
  constexpr unsigned wanted = STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID;
  return status_of(::statx(fd, "", AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, wanted, &stat));
}

int64_t file_clock() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return int64_t{now.tv_sec} * 1'000'000'000 + now.tv_nsec;
}

Errc check_access(int fd, int mode) {
  // Not through libc, whose fallback would judge by the real ids, which stay root's.
  return status_of(::syscall(SYS_faccessat2, fd, "", mode, AT_EMPTY_PATH | AT_EACCESS));
}

uint64_t write_restrictions(int fd, const FileStat& stat) {
  uint64_t attributes = stat.stx_attributes;
  // FUSE reports these attributes only through an open file.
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
  // With O_NONBLOCK, another program's lease on the file fails the call instead of blocking it.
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

}  // namespace rdmarpc::fs::posix
