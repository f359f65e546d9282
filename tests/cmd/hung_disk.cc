// Preloaded into the daemon. Once the file "hang" exists in its working directory, a flush makes
// the file "hung" and never returns. So does statx on a path that ends in
// "/stuck".
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <string_view>

namespace {

void hang_if_asked() {
  if (access("hang", F_OK) == 0) {
    mknod("hung", S_IFREG | 0644, 0);
    while (true) {
      pause();
    }
  }
}

int flush(long call, int fd) {
  hang_if_asked();
  return static_cast<int>(syscall(call, fd));
}

void visit(std::string_view path) {
  if (path.ends_with("/stuck")) {
    hang_if_asked();
  }
}

}  // namespace

extern "C" int statx(int dirfd, const char* path, int flags, unsigned mask, struct statx* buf) {
  visit(path);
  return static_cast<int>(syscall(SYS_statx, dirfd, path, flags, mask, buf));
}

extern "C" int fsync(int fd) { return flush(SYS_fsync, fd); }
extern "C" int fdatasync(int fildes) { return flush(SYS_fdatasync, fildes); }
