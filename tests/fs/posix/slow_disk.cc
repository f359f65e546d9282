#include "tests/fs/posix/slow_disk.h"

#include <dirent.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/programs/nfs3/support.h"

namespace rdmarpc::fs::test {

SlowDisk& SlowDisk::instance() {
  static auto* const disk = new SlowDisk;
  return *disk;
}

void SlowDisk::reset() {
  release();
  const std::lock_guard lock(mutex_);
  is_watching_ = true;
  fails_ = nullptr;
  counts_.clear();
}

void SlowDisk::hold(Filter filter) {
  const std::lock_guard lock(mutex_);
  holds_ = std::move(filter);
  changed_.notify_all();
}

void SlowDisk::fail_once(Filter filter, int error) {
  const std::lock_guard lock(mutex_);
  fails_ = std::move(filter);
  error_ = error;
}

size_t SlowDisk::held() {
  const std::lock_guard lock(mutex_);
  return held_;
}

size_t SlowDisk::count(const Filter& filter) {
  const std::lock_guard lock(mutex_);
  size_t sum = 0;
  for (const auto& [key, times] : counts_) {
    sum += filter(key.first, key.second) ? times : 0;
  }
  return sum;
}

int SlowDisk::pass(DiskCall call, const std::function<std::string()>& find_path) {
  std::unique_lock lock(mutex_);
  if (!is_watching_) {
    return 0;
  }
  const std::string path = find_path();
  ++counts_[{call, path}];
  ++held_;
  changed_.wait(lock, [&] { return !holds_ || !holds_(call, path); });
  --held_;
  if (!fails_ || !fails_(call, path)) {
    return 0;
  }
  fails_ = nullptr;
  return error_;
}

namespace {

bool gets_through(DiskCall call, const std::function<std::string()>& find_path) {
  const int error = SlowDisk::instance().pass(call, find_path);
  errno = error;
  return error == 0;
}

template <class... Rest>
long through_disk(DiskCall call, long number, int fd, Rest... rest) {
  const auto find_path = [fd] {
    std::error_code closed;
    return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd), closed).string();
  };
  return gets_through(call, find_path) ? ::syscall(number, fd, rest...) : -1;
}

}  // namespace
}  // namespace rdmarpc::fs::test

// These take the place of libc's in this program.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
extern "C" {
int fsync(int fd) {
  using namespace rdmarpc::fs::test;
  return static_cast<int>(through_disk(DiskCall::flush_all, SYS_fsync, fd));
}
int fdatasync(int fd) {
  using namespace rdmarpc::fs::test;
  return static_cast<int>(through_disk(DiskCall::flush_data, SYS_fdatasync, fd));
}
int syncfs(int fd) noexcept {
  using namespace rdmarpc::fs::test;
  // A real one would wait for all that other programs have written.
  return static_cast<int>(through_disk(DiskCall::flush_file_system, SYS_fsync, fd));
}
int msync(void* address, size_t size, int flags) {
  using namespace rdmarpc::fs::test;
  const auto find_path = [address] { return rdmarpc::nfs3::test::mapped_file(address); };
  return gets_through(DiskCall::flush_mapping, find_path)
             ? static_cast<int>(::syscall(SYS_msync, address, size, flags))
             : -1;
}
ssize_t pwrite64(int fd, const void* data, size_t size, off64_t offset) {
  using namespace rdmarpc::fs::test;
  return through_disk(DiskCall::write, SYS_pwrite64, fd, data, size, offset);
}
ssize_t getdents64(int fd, void* buffer, size_t size) noexcept {
  using namespace rdmarpc::fs::test;
  return through_disk(DiskCall::list, SYS_getdents64, fd, buffer, size);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
