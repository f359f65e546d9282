#include "fs/posix/ids/file_ids.h"

#include "fs/posix/ids/pinned_ids.h"

namespace rdmarpc::fs::posix {
namespace {

// libfuse lists this number when its file system has no inode numbers. Attributes then show node
// ids instead.
constexpr uint64_t fuse_unknown_inode = 0xffff'ffff;

// An overlayfs over several file systems numbers its directories as it loads them, unless it has
// xino. A listing shows their real numbers, so the numbers last if "." is listed with the number
// that statx(2) gives. Small numbers may agree by chance, and do not count.
bool has_lasting_numbers(const Opened& root, const MountTraits& mount) {
  constexpr uint64_t small_number = 256;
  if (mount.xino || !(mount.fuse || mount.layered)) {
    return true;
  }
  const Fd fd = reopen(root.fd.get(), O_RDONLY | O_DIRECTORY);
  DirectoryReader reader(fd.get(), 0);
  const dirent64* entry = reader.next();
  if (mount.fuse) {
    // Some FUSE servers list "." and ".." without numbers, and then the numbers count as lasting
    // only if this is the mount's root and its inode number is not 1, which is its node id.
    return entry == nullptr || entry->d_ino != fuse_unknown_inode ||
           (mount.whole && root.stat.stx_ino != 1);
  }
  while (entry != nullptr && std::string_view(entry->d_name) != ".") {
    entry = reader.next();
  }
  return entry != nullptr && entry->d_ino == root.stat.stx_ino && entry->d_ino >= small_number;
}

}  // namespace

FileIds::FileIds(const Opened& root, const MountTraits& mount, const std::string& path)
    : mount_(mount), kernel_(root, path), lasting_numbers_(has_lasting_numbers(root, mount)) {
  const bool has_handles = kernel_.kind() != tag_kind::birth_time;
  if (mount.fuse ? has_handles : mount.layered && !has_handles) {
    pinned_ = std::make_unique<PinnedIds>(kernel_, root, mount, lasting_numbers_, path);
  }
  root_ = pinned_ ? pinned_->root() : numbered(kernel_.root());
}

FileIds::~FileIds() = default;

bool FileIds::are_kernel_handles() const {
  return kernel_.kind() == tag_kind::kernel_handle && lasting_numbers_ && !pinned_;
}

std::string_view FileIds::missing_option() const {
  if (!pinned_ || (mount_.fuse && (mount_.layered || pinned_->are_lasting()))) {
    return {};
  }
  return mount_.fuse ? "noforget" : "nfs_export=on";
}

FileId FileIds::numbered(FileId id) const {
  if (!lasting_numbers_ && !mount_.fuse && id.kind != tag_kind::marks) {
    id.inode = number_from_tag(id);
  }
  return id;
}

Errc FileIds::renumber(Opened& file) const {
  uint64_t number = file.stat.stx_ino;
  Errc status = Errc::ok;
  if (pinned_) {
    status = pinned_->number_of(file.fd.get(), number);
  } else if (FileId id; !lasting_numbers_) {
    status = identify(file, id);
    number = id.inode;
  }
  file.stat.stx_ino = number;
  return status;
}

bool FileIds::shows_number(const dirent64& entry) const {
  if (mount_.fuse) {
    return entry.d_ino != fuse_unknown_inode && entry.d_type != DT_DIR;
  }
  return lasting_numbers_;
}

Errc FileIds::identify(const Opened& file, FileId& id) const {
  if (pinned_) {
    return pinned_->identify(file.fd.get(), id);
  }
  const Errc status = kernel_.identify(file.fd.get(), file.stat, id);
  id = numbered(id);
  return status;
}

Errc FileIds::check(const FileId& id, int fd, const FileStat& stat) const {
  if (pinned_) {
    return pinned_->check(id, fd);
  }
  if (stat.stx_ino != id.inode) {
    return Errc::not_found;
  }
  FileId found;
  const Errc status = kernel_.identify(fd, stat, found);
  return failed(status) || numbered(found) == id ? status : Errc::stale;
}

void FileIds::linked(const FileId& id, int original, int link) const {
  if (pinned_ && mount_.fuse) {
    pinned_->linked(id, original, link);
  }
}

void FileIds::hold(int directory) const {
  if (pinned_ && mount_.fuse) {
    pinned_->hold(directory);
  }
}

void FileIds::release(int fd) const {
  if (pinned_) {
    pinned_->release(fd);
  }
}

}  // namespace rdmarpc::fs::posix
