// Preloaded into the daemon. Once the file "hang" exists in its working directory, a flush makes
// the file "hung" and never returns.
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

int flush(long call, int fd) {
  if (access("hang", F_OK) == 0) {
    mknod("hung", S_IFREG | 0644, 0);
    while (true) {
      pause();
    }
  }
  return static_cast<int>(syscall(call, fd));
}

}  // namespace

extern "C" int fsync(int fd) { return flush(SYS_fsync, fd); }
extern "C" int fdatasync(int fildes) { return flush(SYS_fdatasync, fildes); }
