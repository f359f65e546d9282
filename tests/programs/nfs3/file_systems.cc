#include "tests/programs/nfs3/file_systems.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "base/fd.h"
#include "base/log.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs3::test {
namespace {

using FileSystemKind = FileSystem::Kind;

// Each runs in the store, with the mount point as $0. FUSE servers stay in the foreground.
const char* server_command(FileSystemKind kind) {
  switch (kind) {
    case FileSystemKind::bindfs:
      return R"(exec bindfs -f below "$0")";
    case FileSystemKind::bindfs_fixed_owner:
      return R"(exec bindfs -f --force-user=77 --force-group=77 below "$0")";
    case FileSystemKind::ntfs:
      return R"([ -e disk ] || { truncate -s 8M disk && mkntfs -F -Q disk; }
                exec ntfs-3g -o no_detach,allow_other disk "$0")";
    case FileSystemKind::exfat:
      // A loop device that is detached while open goes when it is closed.
      return R"([ -e disk ] || { truncate -s 8M disk && mkfs.exfat disk; }
                loop=$(losetup --find --show disk) && exec 9<"$loop" && losetup --detach "$loop" &&
                exec mount.exfat-fuse -d "$loop" "$0")";
    case FileSystemKind::mergerfs:
      return R"(exec mergerfs -f -o allow_other,use_ino,minfreespace=1M "$PWD/below:$PWD/upper" "$0")";
    case FileSystemKind::fuse_overlay:
      return R"(exec fuse-overlayfs -f -o allow_other,lowerdir=below,upperdir=upper,workdir=work "$0")";
    case FileSystemKind::ext4:
      return R"([ -e disk ] || mkfs.ext4 -q disk 8M
                exec mount -o loop disk "$0")";
    case FileSystemKind::btrfs:
      return R"([ -e disk ] || { truncate -s 32M disk && mkfs.btrfs -q --mixed disk; }
                exec mount -o loop disk "$0")";
    default:
      return nullptr;
  }
}

}  // namespace

bool can_mount_loop() { return can_mount() && Fd(::open("/dev/loop-control", O_RDWR | O_CLOEXEC)); }

bool can_mount_fuse() { return can_mount_loop() && Fd(::open("/dev/fuse", O_RDWR | O_CLOEXEC)); }

bool can_mount_overlay() {
  return can_mount() && read_file("/proc/filesystems").find("\toverlay\n") != std::string::npos;
}

void evict(const fs::path& mount) {
  must(::mount(nullptr, mount.c_str(), nullptr, MS_REMOUNT, nullptr));
}

FileSystem::FileSystem(Kind kind, fs::path store, fs::path where)
    : kind_(kind), store_(std::move(store)), where_(std::move(where)) {
  for (const char* name : {"below", "upper", "work"}) {
    make_directory(store_ / name);
  }
  if (kind == Kind::overlay_without_xino) {
    lower_.emplace(below());
  }
  make_directory(below() / "lower");
  write_file(below() / "lower/file", "lower");
  mount();
}

FileSystem::~FileSystem() { unmount(); }

void FileSystem::mount_again() {
  unmount();
  mount();
}

void FileSystem::mount() {
  const char* command = server_command(kind_);
  if (command == nullptr) {
    const std::string options =
        fmt::format("lowerdir={0}/below,upperdir={0}/upper,workdir={0}/work,xino=off,index=off",
                    store_.string());
    must(::mount("overlay", where_.c_str(), "overlay", 0, options.c_str()));
    return;
  }
  const fs::path output = store_ / "log";
  const Fd log(::open(output.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  const dev_t bare = status_of_file(where_).st_dev;
  must(server_ = ::fork());
  if (server_ == 0) {
    ::dup2(log.get(), STDOUT_FILENO);
    ::dup2(log.get(), STDERR_FILENO);
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::chdir(store_.c_str()) == 0) {
      ::execl("/bin/sh", "sh", "-c", command, where_.c_str(), nullptr);
    }
    ::_exit(127);
  }
  bool exited = false;
  const auto is_mounted = [&] { return status_of_file(where_).st_dev != bare; };
  rdmarpc::test::eventually([&] {
    exited = exited || ::waitpid(server_, nullptr, WNOHANG) != 0;
    return exited || is_mounted();
  });
  server_ = exited ? -1 : server_;
  if (!is_mounted()) {
    unmount();
    throw Error(fmt::format("cannot mount with {}: {}", command, read_file(output)));
  }
  if (kind_ == Kind::ext4 || kind_ == Kind::btrfs) {
    must(::chmod(where_.c_str(), 0777));
  }
}

void FileSystem::unmount() {
  const bool cleanly = ::umount2(where_.c_str(), 0) == 0;
  if (!cleanly) {
    ::umount2(where_.c_str(), MNT_DETACH);
  }
  if (const pid_t server = std::exchange(server_, -1); server > 0) {
    // One with a disk must be left to write it.
    if (!cleanly || (kind_ != Kind::ntfs && kind_ != Kind::exfat)) {
      ::kill(server, SIGKILL);
    }
    ::waitpid(server, nullptr, 0);
  }
}

std::ostream& operator<<(std::ostream& out, FileSystem::Kind kind) {
  constexpr const char* names[] = {
      "bindfs",    "bindfs with a fixed owner", "NTFS", "exFAT", "mergerfs", "fuse-overlayfs",
      "overlayfs", "overlayfs without xino",    "ext4", "btrfs"};
  return out << names[static_cast<size_t>(kind)];
}

}  // namespace rdmarpc::nfs3::test
