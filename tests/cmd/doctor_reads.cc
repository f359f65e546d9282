// Preloaded into the daemon. A read of a file that starts with "HANG" never returns, and one
// of a file that starts with "FAIL" fails.
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string_view>

extern "C" ssize_t pread64(int fd, void* buf, size_t nbytes, off64_t offset) {
  std::array<char, 4> start{};
  syscall(SYS_pread64, fd, start.data(), start.size(), 0);
  const std::string_view word(start.data(), start.size());
  while (word == "HANG") {
    pause();
  }
  if (word == "FAIL") {
    errno = EIO;
    return -1;
  }
  return syscall(SYS_pread64, fd, buf, nbytes, offset);
}
