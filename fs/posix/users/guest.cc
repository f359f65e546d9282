#include "fs/posix/users/guest.h"

#include "fs/posix/acl_attribute.h"

namespace rdmarpc::fs::posix {

bool acl_permits(const Credentials& identity, const FileStat& stat, const Acl& acl, int mode) {
  const auto wanted = static_cast<unsigned>(mode);
  Attributes file = attributes_of(stat);
  if (!acl.is_minimal()) {
    file.mode = acl.mode();
  }
  if (!identity.guest) {
    return permits(identity, file, acl, wanted);
  }
  // An id that may be unmapped in this user namespace must match nothing, and no file's owner or
  // group is `no_id`.
  Credentials known = identity;
  known.uid = may_be_unmapped_id(identity.uid) ? no_id : identity.uid;
  known.gid = may_be_unmapped_id(identity.gid) ? no_id : identity.gid;
  std::erase_if(known.groups, may_be_unmapped_id);
  Acl entries = acl;
  entries.users.erase(no_id);
  entries.groups.erase(no_id);
  return permits(known, file, entries, wanted);
}

Errc check_guest_access(const Credentials& guest, int fd, const FileStat& stat, int mode) {
  std::optional<Acl> stored;
  if (const Errc status = read_acl(fd, AclKind::access, stored); failed(status)) {
    return status;
  }
  return acl_permits(guest, stat, stored.value_or(Acl{}), mode) ? Errc::ok : Errc::access_denied;
}

}  // namespace rdmarpc::fs::posix
