// On the wire every ACL has a mask. One that equals the owning group's entry, with no named entry
// beside it, stands for none.
#include "programs/nfs3/acl_lists.h"

#include <algorithm>

namespace rdmarpc::nfs3 {
namespace {

AclList wire_list(const fs::Acl& acl, const fs::Attributes& file, uint32_t tag_bits,
                  bool with_entries) {
  AclList list{static_cast<uint32_t>(4 + acl.users.size() + acl.groups.size())};
  if (!with_entries) {
    return list;
  }
  const auto add = [&](uint32_t tag, uint32_t id, unsigned permissions) {
    list.entries.value.push_back({tag | tag_bits, id, permissions});
  };
  add(AclEntry::owner, file.uid, acl.owner);
  for (const auto& [uid, permissions] : acl.users) {
    add(AclEntry::user, uid, permissions);
  }
  add(AclEntry::owning_group, file.gid, acl.owning_group);
  for (const auto& [gid, permissions] : acl.groups) {
    add(AclEntry::group, gid, permissions);
  }
  add(AclEntry::mask, 0, acl.mask.value_or(acl.owning_group));
  add(AclEntry::others, 0, acl.others);
  return list;
}

// The entries may come in any order.
std::optional<fs::Acl> acl_in(const std::vector<AclEntry>& entries) {
  fs::Acl acl;
  uint32_t seen = 0;
  for (const AclEntry& entry : entries) {
    const uint32_t tag = entry.tag & ~AclEntry::in_default;
    bool is_new = (seen & tag) == 0;
    seen |= tag;
    switch (tag) {
      case AclEntry::owner:
        acl.owner = entry.permissions;
        break;
      case AclEntry::user:
        is_new = acl.users.emplace(entry.id, entry.permissions).second;
        break;
      case AclEntry::owning_group:
        acl.owning_group = entry.permissions;
        break;
      case AclEntry::group:
        is_new = acl.groups.emplace(entry.id, entry.permissions).second;
        break;
      case AclEntry::mask:
        // Solaris sends other bits here too.
        acl.mask = entry.permissions & 7;
        break;
      case AclEntry::others:
        acl.others = entry.permissions;
        break;
      default:
        return std::nullopt;
    }
    if (!is_new) {
      return std::nullopt;
    }
  }
  if (entries.size() == 4 && acl.mask == acl.owning_group) {
    acl.mask.reset();
  }
  constexpr uint32_t required = AclEntry::owner | AclEntry::owning_group | AclEntry::others;
  if ((seen & required) != required || !acl.is_valid()) {
    return std::nullopt;
  }
  return acl;
}

bool take_list(const AclList& list, bool is_wanted, fs::SetAcl& change) {
  const std::vector<AclEntry>& entries = list.entries.value;
  if (!is_wanted) {
    return true;
  }
  if (entries.empty()) {
    change.how = fs::SetAcl::How::remove;
  } else if (std::optional<fs::Acl> acl = acl_in(entries)) {
    change = {fs::SetAcl::How::given, std::move(*acl)};
  } else {
    return false;
  }
  return list.count == entries.size();
}

}  // namespace

std::optional<AclLists> to_wire(const fs::Acls& acls, const fs::Attributes& file, uint32_t parts) {
  AclLists lists{parts};
  if ((parts & (AclLists::access_entries | AclLists::access_count)) != 0) {
    lists.access = wire_list(acls.access, file, 0, (parts & AclLists::access_entries) != 0);
  }
  if (acls.defaults && (parts & (AclLists::default_entries | AclLists::default_count)) != 0) {
    lists.defaults = wire_list(*acls.defaults, file, AclEntry::in_default,
                               (parts & AclLists::default_entries) != 0);
  }
  if (std::max(lists.access.count, lists.defaults.count) > max_acl_entries) {
    return std::nullopt;
  }
  return lists;
}

std::optional<fs::NewAcls> from_wire(const AclLists& lists) {
  fs::NewAcls wanted;
  if ((lists.parts & ~AclLists::all_parts) != 0 ||
      !take_list(lists.access, (lists.parts & AclLists::access_entries) != 0, wanted.access) ||
      !take_list(lists.defaults, (lists.parts & AclLists::default_entries) != 0, wanted.defaults)) {
    return std::nullopt;
  }
  return wanted;
}

}  // namespace rdmarpc::nfs3
