// These take the place of libc's in this program.
#include "tests/programs/nfs3/in_process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

extern "C" {
int name_to_handle_at(int dfd, const char* name, file_handle* handle, int* mnt_id,
                      int flags) noexcept {
  using enum rdmarpc::nfs3::test::KernelHandles;
  constexpr int at_handle_fid = 0x200;
  const auto given = rdmarpc::nfs3::test::kernel_handles.load();
  if (given == forbidden || (given == identify_only && (flags & at_handle_fid) == 0)) {
    errno = given == forbidden ? EPERM : EOPNOTSUPP;
    return -1;
  }
  return static_cast<int>(
      ::syscall(SYS_name_to_handle_at, dfd, name, handle, mnt_id, flags & ~at_handle_fid));
}
int fsync(int fd) { return rdmarpc::nfs3::test::disk.flush("all", fd); }
int fdatasync(int fildes) { return rdmarpc::nfs3::test::disk.flush("data", fildes); }
int syncfs(int fd) noexcept { return rdmarpc::nfs3::test::disk.flush("everything", fd); }
int msync(void* addr, size_t /*len*/, int /*flags*/) {
  return rdmarpc::nfs3::test::disk.flush("data", rdmarpc::nfs3::test::mapped_file(addr));
}

int futimens(int fd, const timespec times[2]) noexcept {
  if (rdmarpc::nfs3::test::on_system_call) {
    rdmarpc::nfs3::test::on_system_call("futimens");
  }
  return static_cast<int>(::syscall(SYS_utimensat, fd, nullptr, times, 0));
}

int linkat(int fromfd, const char* from, int tofd, const char* to, int flags) noexcept {
  if (rdmarpc::nfs3::test::links_are_forbidden) {
    errno = EPERM;
    return -1;
  }
  const long result = ::syscall(SYS_linkat, fromfd, from, tofd, to, flags);
  if (result == 0 && rdmarpc::nfs3::test::on_system_call) {
    rdmarpc::nfs3::test::on_system_call("linkat");
  }
  return static_cast<int>(result);
}
}
