#include "fs/posix/open_files/owner_open.h"

#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <string>

#include "base/log.h"

// This is clone(2) under glibc's other name for it. ThreadSanitizer takes the usual one for a fork.
extern "C" int clone_sharing_memory(int (*body)(void*), void* stack, int flags, void* argument,
                                    ...) asm("__clone");

namespace rdmarpc::fs::posix {
namespace {

struct OpenTask {
  /// Paths, each followed by what to write to it.
  const char* settings[6];
  const char* path;
  int flags;
  int fd = -1;
  int error = EACCES;
};

// It runs on the memory of a thread that is suspended, so it makes system calls and nothing else.
__attribute__((no_sanitize("address", "thread", "undefined"))) int open_in_child(void* argument) {
  auto* task = static_cast<OpenTask*>(argument);
  for (int i = 0; i < 6; i += 2) {
    const long fd = ::syscall(SYS_openat, AT_FDCWD, task->settings[i], O_WRONLY | O_CLOEXEC);
    if (fd < 0) {
      task->error = errno;
      return 0;
    }
    ::syscall(SYS_write, fd, task->settings[i + 1], __builtin_strlen(task->settings[i + 1]));
    ::syscall(SYS_close, fd);
  }
  task->fd = static_cast<int>(::syscall(SYS_openat, AT_FDCWD, task->path, task->flags));
  task->error = errno;
  return 0;
}

}  // namespace

// A process that makes a user namespace overrides the modes of the files whose owner and group are
// its own. The child shares our descriptors, so what it opens is ours.
Errc reopen_in_user_namespace(int fd, int flags, Fd& file) {
  const std::string uids = fmt::format("0 {} 1", ::geteuid());
  const std::string gids = fmt::format("0 {} 1", ::getegid());
  const ProcPath path(fd);
  OpenTask task{{"/proc/self/setgroups", "deny", "/proc/self/uid_map", uids.c_str(),
                 "/proc/self/gid_map", gids.c_str()},
                path.c_str(),
                flags | O_CLOEXEC | O_NONBLOCK | O_LARGEFILE};
  alignas(64) std::array<std::byte, 64 << 10> stack;
  // Workers block all signals, and the child inherits that. It sends none when it ends.
  const pid_t child =
      clone_sharing_memory(open_in_child, stack.data() + stack.size(),
                           CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | CLONE_FILES, &task);
  if (child < 0) {
    return Errc::access_denied;
  }
  while (::waitpid(child, nullptr, __WALL) < 0 && errno == EINTR) {
  }
  file.reset(task.fd);
  return file ? Errc::ok : from_errno(task.error);
}

namespace {

// There is no compare-and-swap for a mode, so each chmod follows a stat as closely as possible.
Errc reopen_by_chmod(int fd, int flags, Fd& file) {
  const ProcPath path(fd);
  const mode_t bit = flags == O_RDONLY ? S_IRUSR : S_IWUSR;
  FileStat stat{};
  if (const Errc status = stat_of(fd, stat); failed(status)) {
    return status;
  }
  const mode_t mode = stat.stx_mode & 07777;
  if ((mode & bit) != 0 || ::chmod(path.c_str(), mode | bit) != 0) {
    file = reopen(fd, flags);
    return status_of(file.get());
  }
  file = reopen(fd, flags);
  const Errc opened = status_of(file.get());
  if (!failed(stat_of(fd, stat)) && (stat.stx_mode & 01777) != ((mode | bit) & 01777)) {
    // Someone has set another mode, which stays. If that mode made the open fail, the client tries
    // again.
    return opened == Errc::access_denied && (stat.stx_mode & bit) == 0 &&
                   (stat.stx_mode & 07777) != mode
               ? Errc::try_later
               : opened;
  }
  const Errc restored = status_of(::chmod(path.c_str(), mode));
  return failed(opened) ? opened : restored;
}

}  // namespace

Errc reopen_as_owner(int fd, int flags, Fd& file) {
  FileStat stat{};
  if (failed(stat_of(fd, stat)) || stat.stx_uid != ::geteuid()) {
    return Errc::access_denied;
  }
  const Errc status = reopen_in_user_namespace(fd, flags, file);
  if (status != Errc::access_denied && status != Errc::not_permitted && status != Errc::read_only) {
    return status;
  }
  return reopen_by_chmod(fd, flags, file);
}

}  // namespace rdmarpc::fs::posix
