#include "fs/posix/acl_attribute.h"

#include <endian.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include <cstring>
#include <span>
#include <vector>

#include "fs/posix/system_calls.h"

namespace rdmarpc::fs::posix {
namespace {

const char* attribute_name(AclKind kind) {
  return kind == AclKind::access ? "system.posix_acl_access" : "system.posix_acl_default";
}

Acl parse_acl(std::span<const std::byte> bytes) {
  Acl acl;
  posix_acl_xattr_entry raw{};
  for (size_t at = sizeof(posix_acl_xattr_header); at + sizeof raw <= bytes.size();
       at += sizeof raw) {
    std::memcpy(&raw, &bytes[at], sizeof raw);
    const unsigned bits = le16toh(raw.e_perm);
    // The kernel lets a program name a user twice. The first entry then counts.
    switch (le16toh(raw.e_tag)) {
      case ACL_USER_OBJ:
        acl.owner = bits;
        break;
      case ACL_USER:
        acl.users.emplace(le32toh(raw.e_id), bits);
        break;
      case ACL_GROUP_OBJ:
        acl.owning_group = bits;
        break;
      case ACL_GROUP:
        acl.groups.emplace(le32toh(raw.e_id), bits);
        break;
      case ACL_MASK:
        acl.mask = bits;
        break;
      case ACL_OTHER:
        acl.others = bits;
        break;
      default:
        break;
    }
  }
  return acl;
}

std::vector<std::byte> attribute_value(const Acl& acl) {
  std::vector<std::byte> bytes;
  const auto append = [&](const auto& part) {
    bytes.resize(bytes.size() + sizeof part);
    std::memcpy(&bytes[bytes.size() - sizeof part], &part, sizeof part);
  };
  const auto add = [&](uint16_t tag, unsigned bits, uint32_t id = UINT32_MAX) {
    append(posix_acl_xattr_entry{htole16(tag), htole16(static_cast<uint16_t>(bits)), htole32(id)});
  };
  append(posix_acl_xattr_header{htole32(POSIX_ACL_XATTR_VERSION)});
  add(ACL_USER_OBJ, acl.owner);
  for (const auto& [uid, bits] : acl.users) {
    add(ACL_USER, bits, uid);
  }
  add(ACL_GROUP_OBJ, acl.owning_group);
  for (const auto& [gid, bits] : acl.groups) {
    add(ACL_GROUP, bits, gid);
  }
  if (acl.mask) {
    add(ACL_MASK, *acl.mask);
  }
  add(ACL_OTHER, acl.others);
  return bytes;
}

}  // namespace

Errc read_acl(int fd, AclKind kind, std::optional<Acl>& acl) {
  const ProcPath path(fd);
  acl.reset();
  // The kernel clears as much memory as it is offered, so the first try is small.
  for (const size_t room : {size_t{512}, size_t{XATTR_SIZE_MAX}}) {
    std::vector<std::byte> bytes(room);
    ssize_t size = ::getxattr(path.c_str(), attribute_name(kind), bytes.data(), room);
    // The NFS client may run without /proc.
    if (size < 0 && errno == ENOENT) {
      size = ::fgetxattr(fd, attribute_name(kind), bytes.data(), room);
      errno = size < 0 && errno == EBADF ? ENOENT : errno;
    }
    if (size > static_cast<ssize_t>(sizeof(posix_acl_xattr_header))) {
      acl = parse_acl(std::span(bytes).first(static_cast<size_t>(size)));
    }
    if (size >= 0 || errno == ENODATA || errno == EOPNOTSUPP) {
      return Errc::ok;
    }
    if (errno != ERANGE) {
      break;
    }
  }
  return from_errno(errno);
}

Errc write_acl(int fd, AclKind kind, const Acl* acl) {
  const ProcPath path(fd);
  if (acl == nullptr) {
    const int result = ::removexattr(path.c_str(), attribute_name(kind));
    return result < 0 && errno == ENODATA ? Errc::ok : status_of(result);
  }
  const std::vector<std::byte> bytes = attribute_value(*acl);
  const int result = ::setxattr(path.c_str(), attribute_name(kind), bytes.data(), bytes.size(), 0);
  // File systems differ in how they say that an ACL is too long for them.
  return result < 0 && (errno == E2BIG || errno == ERANGE) ? Errc::no_space : status_of(result);
}

}  // namespace rdmarpc::fs::posix
