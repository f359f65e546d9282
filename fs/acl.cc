#include "rdmarpc/fs/acl.h"

#include <algorithm>

#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs {

Acl Acl::from_mode(uint32_t mode) {
  Acl acl;
  acl.set_mode(mode);
  return acl;
}

bool Acl::is_valid() const {
  const auto is_sound = [](const auto& entry) {
    return entry.first != UINT32_MAX && entry.second <= 7;
  };
  return (mask || is_minimal()) && (owner | owning_group | mask.value_or(0) | others) <= 7 &&
         std::ranges::all_of(users, is_sound) && std::ranges::all_of(groups, is_sound);
}

uint32_t Acl::mode() const { return owner << 6 | mask.value_or(owning_group) << 3 | others; }

void Acl::set_mode(uint32_t mode) {
  owner = mode >> 6 & 7;
  (mask ? *mask : owning_group) = mode >> 3 & 7;
  others = mode & 7;
}

bool permits(const Credentials& caller, const Attributes& file, const Acl& acl, unsigned wanted) {
  // Linux disregards the named entries while the mask is empty.
  if (caller.is_root() || caller.uid == file.uid || acl.mask.value_or(0) == 0) {
    return permits(caller, file, wanted);
  }
  const auto grants = [&](unsigned entry) { return (entry & *acl.mask & wanted) == wanted; };
  if (const auto user = acl.users.find(caller.uid); user != acl.users.end()) {
    return grants(user->second);
  }
  // One entry must grant all that is wanted, and the entry for others does not apply to a member of
  // any listed group.
  bool is_member = caller.is_in_group(file.gid);
  bool is_granted = is_member && grants(acl.owning_group);
  for (const auto& [gid, entry] : acl.groups) {
    if (caller.is_in_group(gid)) {
      is_member = true;
      is_granted |= grants(entry);
    }
  }
  return is_member ? is_granted : (acl.others & wanted) == wanted;
}

bool may_read(const Credentials& caller, const Attributes& file, const Acl& acl) {
  return caller.owns(file.uid) || permits(caller, file, acl, Permission::read) ||
         (!caller.guest && permits(caller, file, acl, Permission::execute));
}

uint32_t rights_by_acl(const Credentials& caller, const Attributes& file, const Acl& acl) {
  const auto granted = [&](unsigned needed, uint32_t rights) {
    return permits(caller, file, acl, needed) ? rights : 0;
  };
  if (file.type == FileType::directory) {
    return granted(Permission::read, Right::read) | granted(Permission::execute, Right::lookup) |
           granted(Permission::write | Permission::execute, Right::changing);
  }
  return granted(Permission::read, Right::read) | granted(Permission::execute, Right::execute) |
         granted(Permission::write, Right::modify | Right::extend);
}

}  // namespace rdmarpc::fs
