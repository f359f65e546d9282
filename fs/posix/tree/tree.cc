#include "fs/posix/tree/tree.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include <climits>
#include <string_view>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::fs::posix {
namespace {

/// Where the kernel believes an open file to be.
class KnownPath {
 public:
  explicit KnownPath(int fd)
      : size_(::readlink(ProcPath(fd).c_str(), text_.data(), text_.size())),
        status_(status_of(size_)) {}

  Errc status() const { return status_; }
  std::string_view text() const { return {text_.data(), static_cast<size_t>(size_)}; }

  bool is_below(const KnownPath& root) const {
    const std::string_view prefix = root.text() == "/" ? "" : root.text();
    return text().size() > prefix.size() + 1 && text().starts_with(prefix) &&
           text()[prefix.size()] == '/';
  }

 private:
  std::array<char, PATH_MAX> text_;
  ssize_t size_;
  Errc status_;
};

Errc take_without_renumbering(int fd, Opened& file) {
  if (fd < 0) {
    return from_errno(errno);
  }
  file.fd.reset(fd);
  return stat_of(fd, file.stat);
}

int open_from_memory(int directory, const char* path) {
  open_how how{.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
               .mode = 0,
               .resolve = RESOLVE_CACHED | RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS};
  return static_cast<int>(::syscall(SYS_openat2, directory, path, &how, sizeof how));
}

bool is_snapshot_of(const FileStat& copy, const FileStat& file) {
  return copy.stx_ino == file.stx_ino && (copy.stx_mask & file.stx_mask & STATX_BTIME) != 0 &&
         nanoseconds(copy.stx_btime) == nanoseconds(file.stx_btime);
}

Opened open_exported(const std::string& path) {
  Opened root;
  if (failed(take_without_renumbering(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                                      root)) ||
      (failed(check_access(root.fd.get(), X_OK)) && errno == EACCES)) {
    throw Error(fmt::format("cannot export {}: {}; name a directory that this user can read", path,
                            errno_text(errno)));
  }
  if (failed(check_access(root.fd.get(), F_OK)) || failed(KnownPath(root.fd.get()).status())) {
    throw Error(fmt::format("cannot export {}: {}; serving NFS needs Linux 5.8 and /proc mounted",
                            path, errno_text(errno)));
  }
  return root;
}

}  // namespace

Tree::Tree(const std::string& path, const FileStat& hidden)
    : root_(open_exported(path)), hidden_(hidden), mount_(root_), ids_(root_, mount_, path) {
  Opened probe;
  opens_by_id_ = ids_.are_kernel_handles() && !failed(open_by_id(root_id(), probe));
  // Linux has RESOLVE_CACHED from 5.12, and some sandboxes forbid the call.
  opens_cached_ =
      ids_.are_kernel_handles() && (Fd(open_from_memory(root(), ".")) || errno == EAGAIN);
}

bool Tree::is_root(const FileStat& stat) const {
  return same_device(stat, root_.stat) &&
         (stat.stx_ino == root_id().inode || stat.stx_ino == root_.stat.stx_ino);
}

Errc Tree::take(int fd, Opened& file) const {
  const Errc status = take_without_renumbering(fd, file);
  return failed(status) ? status : ids_.renumber(file);
}

Errc Tree::open_root(Opened& file) const { return take(::fcntl(root(), F_DUPFD_CLOEXEC, 0), file); }

Errc Tree::open_within_mount(int directory, const char* name, Opened& child) const {
  // O_PATH does not open the file itself, so a FIFO or a device cannot block.
  constexpr int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
  // Nor is a nested mount entered, which may be hung. Some sandboxes forbid this call.
  open_how how{.flags = flags, .mode = 0, .resolve = RESOLVE_NO_XDEV};
  int fd = static_cast<int>(::syscall(SYS_openat2, directory, name, &how, sizeof how));
  if (fd < 0 && (errno == ENOSYS || errno == EPERM)) {
    fd = ::openat(directory, name, flags);
  }
  if (fd < 0 && errno == EXDEV) {
    child.fd.reset();
    return Errc::cross_device;
  }
  if (const Errc status = take_without_renumbering(fd, child); failed(status)) {
    return status;
  }
  if (child.stat.stx_mnt_id != root_.stat.stx_mnt_id) {
    child.fd.reset();
    return Errc::cross_device;
  }
  return Errc::ok;
}

Errc Tree::open_child(int directory, const char* name, Opened& child) const {
  if (const Errc status = open_within_mount(directory, name, child); failed(status)) {
    return status;
  }
  // A btrfs subvolume is no mount, but has a device and inode numbers of its own.
  if (S_ISDIR(child.stat.stx_mode) && !same_device(child.stat, root_.stat)) {
    child.fd.reset();
    return Errc::cross_device;
  }
  if (same_file(child.stat, hidden_) || is_snapshot_of(child.stat, hidden_)) {
    child.fd.reset();
    return Errc::access_denied;
  }
  return ids_.renumber(child);
}

Errc Tree::open_cached(int directory, const char* path, Opened& file) const {
  const Errc status = opens_cached_
                          ? take_without_renumbering(open_from_memory(directory, path), file)
                          : Errc::try_later;
  if (failed(status)) {
    return status == Errc::not_found ? status : Errc::try_later;
  }
  const bool is_ours = same_device(file.stat, root_.stat) && !same_file(file.stat, hidden_) &&
                       !is_snapshot_of(file.stat, hidden_);
  return is_ours ? Errc::ok : Errc::try_later;
}

Errc Tree::open_by_id(const FileId& id, Opened& file) const {
  const Errc status = take(open_by_handle(root(), id).release(), file);
  const bool gone = failed(status) ? status == Errc::not_found : file.stat.stx_ino != id.inode;
  return gone ? Errc::stale : status;
}

std::string Tree::known_path() const {
  const KnownPath top(root());
  return failed(top.status()) ? "" : std::string(top.text());
}

std::optional<std::string> Tree::path_of(int fd) const {
  const KnownPath top(root());
  const KnownPath path(fd);
  if (failed(top.status()) || failed(path.status()) || !path.is_below(top)) {
    return std::nullopt;
  }
  return std::string(path.text().substr(top.text() == "/" ? 1 : top.text().size() + 1));
}

Errc Tree::contains(int fd, const FileStat& stat, bool& sure) const {
  sure = true;
  if (is_root(stat)) {
    return Errc::ok;
  }
  const bool directory = S_ISDIR(stat.stx_mode);
  // If a path is too long for the kernel to report, its nearest ancestor with a short enough path
  // is checked.
  for (Opened above;;) {
    const KnownPath top(root());
    const KnownPath path(fd);
    if (failed(top.status())) {
      return top.status();
    }
    if (!failed(path.status())) {
      // The kernel adds this to a name that has been removed, but a name may also end in it.
      const bool may_be_removed = path.text().ends_with(" (deleted)");
      if (path.is_below(top)) {
        sure = !may_be_removed;
        return Errc::ok;
      }
      if (const KnownPath again(root()); !failed(again.status()) && again.text() != top.text()) {
        continue;  // The tree itself was renamed meanwhile.
      }
      // "/" stands for a file whose name is not in the kernel's cache, or has left a bind mount.
      sure = directory || (stat.stx_nlink == 1 && !may_be_removed && path.text() != "/");
      return sure ? Errc::stale : Errc::ok;
    }
    if (path.status() != Errc::name_too_long) {
      return path.status();
    }
    if (!directory) {
      sure = false;
      return Errc::ok;
    }
    const Errc status = take(::openat(fd, "..", O_PATH | O_CLOEXEC), above);
    if (failed(status) || is_root(above.stat)) {
      return status;
    }
    fd = above.fd.get();
  }
}

}  // namespace rdmarpc::fs::posix
