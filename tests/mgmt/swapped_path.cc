// Preloaded into the daemon. A path that ends in "/swapped" leads statfs() to the directory above,
// as if a rename had put an ordinary file system there for that moment.
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <string>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved
extern "C" int statfs(const char* path, struct statfs* result) noexcept {
  std::string asked = path;
  if (asked.ends_with("/swapped")) {
    asked += "/..";
  }
  return static_cast<int>(syscall(SYS_statfs, asked.c_str(), result));
}
