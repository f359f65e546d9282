#include "programs/nfs3/server/tree.h"

#include <linux/openat2.h>
#include <sodium.h>
#include <sys/syscall.h>

#include <climits>
#include <string_view>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::nfs3 {
namespace {

// AT_HANDLE_FID, from Linux 6.5: a handle that identifies but cannot be opened.
constexpr int identify_only = 0x200;

class KernelHandle {
 public:
  KernelHandle() { get()->handle_bytes = MAX_HANDLE_SZ; }
  file_handle* get() { return reinterpret_cast<file_handle*>(space_.data()); }
  unsigned char* bytes() { return space_.data() + sizeof(file_handle); }

 private:
  alignas(file_handle) std::array<unsigned char, sizeof(file_handle) + MAX_HANDLE_SZ> space_{};
};

/// Where the kernel believes an open file to be.
class KnownPath {
 public:
  explicit KnownPath(int fd)
      : size_(::readlink(ProcPath(fd).c_str(), text_.data(), text_.size())),
        status_(status_of(size_)) {}

  NfsStat status() const { return status_; }
  std::string_view text() const { return {text_.data(), static_cast<size_t>(size_)}; }

  bool is_below(const KnownPath& root) const {
    const std::string_view prefix = root.text() == "/" ? "" : root.text();
    return text().size() > prefix.size() + 1 && text().starts_with(prefix) &&
           text()[prefix.size()] == '/';
  }

 private:
  std::array<char, PATH_MAX> text_;
  ssize_t size_;
  NfsStat status_;
};

NfsStat take(int fd, Opened& file) {
  if (fd < 0) {
    return from_errno(errno);
  }
  file.fd.reset(fd);
  return stat_of(fd, file.stat);
}

}  // namespace

Tree::Tree(const std::string& path, const FileStat& hidden) : hidden_(hidden) {
  if (failed(take(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), root_)) ||
      (failed(check_access(root(), X_OK)) && errno == EACCES)) {
    throw Error(fmt::format("cannot export {}: {}; name a directory that this user can read", path,
                            errno_text(errno)));
  }
  if (failed(check_access(root(), F_OK)) || failed(KnownPath(root()).status())) {
    throw Error(fmt::format("cannot export {}: {}; serving NFS needs Linux 5.8 and /proc mounted",
                            path, errno_text(errno)));
  }
  choose_tags(path);
  Opened probe;
  opens_by_id_ = kind_ == TagKind::kernel_handle && !failed(open_by_id(root_id_, probe));
}

// Making a kernel handle takes no privilege, so root and other users give out the same handles.
void Tree::choose_tags(const std::string& path) {
  const auto works = [this](TagKind kind, int flags) {
    kind_ = kind;
    handle_flags_ = AT_EMPTY_PATH | flags;
    return !failed(identify(root_, root_id_));
  };
  if (!works(TagKind::kernel_handle, 0) && !works(TagKind::digest, 0) &&
      !works(TagKind::digest, identify_only) && !works(TagKind::birth_time, 0)) {
    throw Error(fmt::format(
        "cannot export {}: its file system has neither file handles nor birth times, so a new "
        "file could be taken for a deleted one; use one such as ext4, XFS, btrfs or tmpfs",
        path));
  }
}

NfsStat Tree::open_root(Opened& file) const {
  return take(::fcntl(root(), F_DUPFD_CLOEXEC, 0), file);
}

NfsStat Tree::open_child(int directory, const char* name, Opened& child) const {
  // O_PATH opens nothing for real, so a FIFO or a device cannot block.
  constexpr int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
  // Nor is a nested mount entered, which may be hung. Some sandboxes forbid this call.
  open_how how{.flags = flags, .mode = 0, .resolve = RESOLVE_NO_XDEV};
  int fd = static_cast<int>(::syscall(SYS_openat2, directory, name, &how, sizeof how));
  if (fd < 0 && (errno == ENOSYS || errno == EPERM)) {
    fd = ::openat(directory, name, flags);
  }
  if (fd < 0 && errno == EXDEV) {
    child.fd.reset();
    return NfsStat::acces;
  }
  if (const NfsStat status = take(fd, child); failed(status)) {
    return status;
  }
  // A btrfs subvolume is no mount, but has a device and inode numbers of its own.
  if (child.stat.stx_mnt_id != root_.stat.stx_mnt_id ||
      (S_ISDIR(child.stat.stx_mode) && !same_device(child.stat, root_.stat)) ||
      same_file(child.stat, hidden_)) {
    child.fd.reset();
    return NfsStat::acces;
  }
  return NfsStat::ok;
}

NfsStat Tree::open_by_id(const FileId& id, Opened& file) const {
  KernelHandle handle;
  handle.get()->handle_bytes = id.tag_size;
  handle.get()->handle_type = id.kernel_type;
  std::memcpy(handle.bytes(), id.tag.data(), id.tag_size);
  const NfsStat status = take(::open_by_handle_at(root(), handle.get(), O_PATH | O_CLOEXEC), file);
  const bool gone = failed(status) ? status == NfsStat::noent : file.stat.stx_ino != id.inode;
  return gone ? NfsStat::stale : status;
}

NfsStat Tree::identify(const Opened& file, FileId& id) const {
  id = {.inode = file.stat.stx_ino, .kind = kind_};
  if (kind_ == TagKind::birth_time) {
    xdr::Encoder tag(id.tag);
    tag(int64_t{file.stat.stx_btime.tv_sec}, file.stat.stx_btime.tv_nsec);
    id.tag_size = static_cast<uint8_t>(tag.size());
    return (file.stat.stx_mask & STATX_BTIME) != 0 ? NfsStat::ok : NfsStat::serverfault;
  }
  KernelHandle handle;
  int mount_id = 0;
  if (::name_to_handle_at(file.fd.get(), "", handle.get(), &mount_id, handle_flags_) != 0) {
    return from_errno(errno);
  }
  const size_t size = handle.get()->handle_bytes;
  if (kind_ == TagKind::digest) {
    id.tag_size = 16;
    crypto_generichash(reinterpret_cast<unsigned char*>(id.tag.data()), id.tag_size, handle.bytes(),
                       size, nullptr, 0);
    return NfsStat::ok;
  }
  if (size > FileId::max_tag) {
    return NfsStat::serverfault;
  }
  id.kernel_type = static_cast<uint16_t>(handle.get()->handle_type);
  id.tag_size = static_cast<uint8_t>(size);
  std::memcpy(id.tag.data(), handle.bytes(), size);
  return NfsStat::ok;
}

NfsStat Tree::contains(int fd, const FileStat& stat) const {
  const bool directory = S_ISDIR(stat.stx_mode);
  if (is_root(stat) || (!directory && stat.stx_nlink > 1)) {
    return NfsStat::ok;
  }
  const KnownPath top(root());
  if (failed(top.status())) {
    return top.status();
  }
  // A path too long for the kernel to spell is judged by its nearest ancestor that is not.
  for (Opened above;; fd = above.fd.get()) {
    const KnownPath path(fd);
    if (!failed(path.status())) {
      // "/" also stands for a file that has left a bind mount, which only the index can tell apart.
      const bool nameless =
          (opens_by_id_ && path.text() == "/") || path.text().ends_with(" (deleted)");
      return path.is_below(top) || (!directory && nameless) ? NfsStat::ok : NfsStat::stale;
    }
    if (path.status() != NfsStat::nametoolong) {
      return path.status();
    }
    if (!directory) {
      return NfsStat::ok;
    }
    const NfsStat status = take(::openat(fd, "..", O_PATH | O_CLOEXEC), above);
    if (failed(status) || is_root(above.stat)) {
      return status;
    }
  }
}

}  // namespace rdmarpc::nfs3
