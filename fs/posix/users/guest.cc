#include "fs/posix/users/guest.h"

#include "fs/posix/acl_attribute.h"

namespace rdmarpc::fs::posix {

Errc check_guest_access(const Credentials& guest, int fd, const FileStat& stat, int mode) {
  std::optional<Acl> stored;
  if (const Errc status = read_acl(fd, AclKind::access, stored); failed(status)) {
    return status;
  }
  Acl acl = stored.value_or(Acl::from_mode(stat.stx_mode));
  Attributes file = attributes_of(stat);
  file.mode = acl.mode();

  // An id that may stand for others must match nothing, and no file's owner or group is `no_id`.
  Credentials known = guest;
  known.uid = may_stand_for_others(guest.uid) ? no_id : guest.uid;
  known.gid = may_stand_for_others(guest.gid) ? no_id : guest.gid;
  std::erase_if(known.groups, may_stand_for_others);
  acl.users.erase(no_id);
  acl.groups.erase(no_id);
  return permits(known, file, acl, static_cast<unsigned>(mode)) ? Errc::ok : Errc::access_denied;
}

}  // namespace rdmarpc::fs::posix
