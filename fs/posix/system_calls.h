// Thin helpers over the local file system's calls.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <memory>

#include "base/fd.h"
#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs::posix {

using Clock = std::chrono::steady_clock;
using FileStat = struct statx;

/// The status of a system call that has just returned `result`.
inline Errc status_of(long result) { return result < 0 ? from_errno(errno) : Errc::ok; }

struct HashOfInode {
  size_t operator()(const FileId& id) const noexcept { return id.inode; }
};

/// The S_IFMT bits of a type.
mode_t format_of(FileType type);
Attributes attributes_of(const FileStat& stat);

Errc stat_of(int fd, FileStat& stat);

inline int64_t nanoseconds(statx_timestamp time) {
  // A file can carry any time at all, so this may wrap.
  return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

/// The clock that file systems stamp files with, in nanoseconds.
int64_t file_clock();
/// The most by which a file system rounds a time down.
constexpr int64_t coarsest_tick = 2'000'000'000;

/// Whether a file's time is from before `clock`, even if its file system has rounded it down.
inline bool is_before(statx_timestamp time, int64_t clock) {
  return nanoseconds(time) + (time.tv_nsec == 0 ? coarsest_tick : 0) < clock;
}

inline bool same_device(const FileStat& a, const FileStat& b) {
  return a.stx_dev_major == b.stx_dev_major && a.stx_dev_minor == b.stx_dev_minor;
}

inline bool same_file(const FileStat& a, const FileStat& b) {
  return a.stx_ino == b.stx_ino && same_device(a, b);
}

/// Whether this thread's effective ids may use the file in `mode`, as for access(2).
Errc check_access(int fd, int mode);

/// These attributes apply to everyone, and access(2) checks only STATX_ATTR_IMMUTABLE.
constexpr uint64_t write_restricting = STATX_ATTR_APPEND | STATX_ATTR_IMMUTABLE | STATX_ATTR_VERITY;
/// Which of the `write_restricting` attributes a file has. It may open the file to ask.
uint64_t write_restrictions(int fd, const FileStat& stat);

/// A descriptor, as a rule with O_PATH, and what it was found to be.
struct Opened {
  Fd fd;
  FileStat stat{};
};

/// Names the very file that a descriptor holds, even a symbolic link, for calls that need a path.
class ProcPath {
 public:
  explicit ProcPath(int fd);
  const char* c_str() const { return text_.data(); }

 private:
  std::array<char, 32> text_{};
};

/// Opens the file behind an O_PATH descriptor. Only for regular files and directories.
Fd reopen(int fd, int flags);

/// Reads a directory from its descriptor's position, `batch` bytes at a time.
class DirectoryReader {
 public:
  DirectoryReader(int fd, size_t batch);

  /// Null at the end, or after an error. The entry lasts until the next call.
  const dirent64* next();
  Errc status() const { return status_; }

 private:
  int fd_;
  size_t batch_;
  std::unique_ptr<std::byte[]> buffer_;
  size_t position_ = 0;
  size_t end_ = 0;
  Errc status_ = Errc::ok;
};

}  // namespace rdmarpc::fs::posix
