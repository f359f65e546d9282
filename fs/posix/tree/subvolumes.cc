#include "fs/posix/tree/subvolumes.h"

#include <linux/btrfs.h>
#include <sys/ioctl.h>

#include <cstring>
#include <deque>

#include "fs/paths.h"

namespace rdmarpc::fs::posix {
namespace {

struct Subvolume {
  uint64_t number = 0;
  std::string path;
};

Errc open_subvolume(const Tree& tree, const std::string& path, Fd& readable) {
  Opened directory;
  Errc status = tree.open_root(directory);
  for (const std::string& name : names_in_path(path)) {
    status = failed(status) ? status
                            : tree.open_within_mount(directory.fd.get(), name.c_str(), directory);
  }
  if (failed(status)) {
    return status;
  }
  readable = reopen(directory.fd.get(), O_RDONLY | O_DIRECTORY);
  return status_of(readable.get());
}

/// Adds the subvolumes below `path` that lie in no other.
Errc list_subvolumes(const Tree& tree, const std::string& path, std::deque<Subvolume>& found) {
  Fd directory;
  if (const Errc status = open_subvolume(tree, path, directory); failed(status)) {
    return status;
  }
  btrfs_ioctl_get_subvol_rootref_args page{};
  for (bool has_more = true; has_more;) {
    has_more = ::ioctl(directory.get(), BTRFS_IOC_GET_SUBVOL_ROOTREF, &page) != 0;
    if (has_more && errno != EOVERFLOW) {
      return from_errno(errno);
    }
    for (size_t index = 0; index < page.num_items; ++index) {
      btrfs_ioctl_ino_lookup_user_args place{};
      place.dirid = page.rootref[index].dirid;
      place.treeid = page.rootref[index].treeid;
      // It fails for one that is not below the directory. The path that it gives ends in a slash.
      if (::ioctl(directory.get(), BTRFS_IOC_INO_LOOKUP_USER, &place) == 0) {
        found.push_back({place.treeid, path + (path.empty() ? "" : "/") + place.path + place.name});
      } else if (from_errno(errno) == Errc::try_later) {
        return Errc::try_later;
      }
    }
  }
  return Errc::ok;
}

}  // namespace

std::optional<uint64_t> subvolume_of(const FileId& id) {
  // This is FILEID_BTRFS_WITHOUT_PARENT: the inode, the subvolume and the generation.
  constexpr uint16_t btrfs_handle = 0x4d;
  if (id.kind != tag_kind::kernel_handle || id.tag_type != btrfs_handle || id.tag_size != 20) {
    return std::nullopt;
  }
  uint64_t number = 0;
  std::memcpy(&number, &id.tag[8], sizeof number);
  return number;
}

Result<std::string> find_subvolume(const Tree& tree, uint64_t number) {
  if (!subvolume_of(tree.root_id())) {
    return Errc::stale;
  }
  for (std::deque<Subvolume> unread(1); !unread.empty(); unread.pop_front()) {
    const size_t known = unread.size();
    const Errc status = list_subvolumes(tree, unread.front().path, unread);
    if (status == Errc::try_later || status == Errc::io) {
      return status;
    }
    for (size_t index = known; index < unread.size(); ++index) {
      if (unread[index].number == number) {
        return unread[index].path;
      }
    }
  }
  return Errc::stale;
}

}  // namespace rdmarpc::fs::posix
