#include "fs/posix/users/guest.h"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace rdmarpc::fs::posix {
namespace {

struct AclEntry {
  unsigned tag;
  unsigned permissions;
  uint32_t id;
};

// A file without an ACL gets the one that its mode stands for.
Errc read_acl(int fd, const FileStat& stat, std::vector<AclEntry>& acl) {
  constexpr const char* name = "system.posix_acl_access";
  const ProcPath path(fd);
  ssize_t size = ::getxattr(path.c_str(), name, nullptr, 0);
  if (size < 0 && (errno == ENODATA || errno == EOPNOTSUPP)) {
    const unsigned mode = stat.stx_mode;
    acl = {{ACL_USER_OBJ, mode >> 6, 0}, {ACL_GROUP_OBJ, mode >> 3, 0}, {ACL_OTHER, mode, 0}};
    return Errc::ok;
  }
  std::vector<std::byte> bytes(static_cast<size_t>(std::max<ssize_t>(size, 1)));
  size = ::getxattr(path.c_str(), name, bytes.data(), bytes.size());
  if (size < 0) {
    // These two mean that it is being changed.
    return errno == ERANGE || errno == ENODATA ? Errc::try_later : from_errno(errno);
  }
  posix_acl_xattr_entry raw{};
  for (size_t at = sizeof(posix_acl_xattr_header); at + sizeof raw <= static_cast<size_t>(size);
       at += sizeof raw) {
    std::memcpy(&raw, &bytes[at], sizeof raw);
    acl.push_back({le16toh(raw.e_tag), le16toh(raw.e_perm), le32toh(raw.e_id)});
  }
  return Errc::ok;
}

// The algorithm is that of acl(5). The kernel keeps the entries in the order in which they apply.
bool acl_permits(const std::vector<AclEntry>& acl, const Credentials& guest, const FileStat& stat,
                 unsigned wanted) {
  const auto is_user = [&](uid_t uid) { return uid == guest.uid && !may_stand_for_others(uid); };
  const auto is_member = [&](gid_t gid) {
    return (gid == guest.gid || std::ranges::count(guest.groups, gid) != 0) &&
           !may_stand_for_others(gid);
  };
  const auto grants = [&](const AclEntry& entry) { return (entry.permissions & wanted) == wanted; };
  const auto mask = std::ranges::find(acl, unsigned{ACL_MASK}, &AclEntry::tag);
  const bool within_mask = mask == acl.end() || grants(*mask);
  bool in_a_group = false;
  for (const AclEntry& entry : acl) {
    if (entry.tag == ACL_USER_OBJ && is_user(stat.stx_uid)) {
      return grants(entry);
    }
    if (entry.tag == ACL_USER && is_user(entry.id)) {
      return grants(entry) && within_mask;
    }
    if ((entry.tag == ACL_GROUP_OBJ && is_member(stat.stx_gid)) ||
        (entry.tag == ACL_GROUP && is_member(entry.id))) {
      if (grants(entry)) {
        return within_mask;
      }
      in_a_group = true;
    }
    if (entry.tag == ACL_OTHER) {
      return !in_a_group && grants(entry);
    }
  }
  return false;
}

}  // namespace

Errc check_guest_access(const Credentials& guest, int fd, const FileStat& stat, int mode) {
  std::vector<AclEntry> acl;
  if (const Errc status = read_acl(fd, stat, acl); failed(status)) {
    return status;
  }
  return acl_permits(acl, guest, stat, static_cast<unsigned>(mode)) ? Errc::ok
                                                                    : Errc::access_denied;
}

}  // namespace rdmarpc::fs::posix
