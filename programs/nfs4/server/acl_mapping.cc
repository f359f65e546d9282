#include "programs/nfs4/server/acl_mapping.h"

#include <algorithm>

namespace rdmarpc::nfs4 {
namespace {

using fs::Permission;

constexpr unsigned all_permissions = Permission::read | Permission::write | Permission::execute;
constexpr uint32_t inherits = Ace::file_inherit | Ace::directory_inherit;

// POSIX gives these rights whatever the ACL says.
constexpr uint32_t everyones_rights = Ace::read_attributes | Ace::read_acl | Ace::synchronize;
constexpr uint32_t owners_rights = Ace::write_attributes | Ace::write_acl;

enum class Who { owner, owning_group, everyone, user, group };

constexpr std::array<std::string_view, 3> special_names{"OWNER@", "GROUP@", "EVERYONE@"};

uint32_t mask_of(unsigned permissions, bool is_directory) {
  const uint32_t writing =
      Ace::write_data | Ace::append_data | (is_directory ? Ace::delete_child : 0);
  return ((permissions & Permission::read) != 0 ? Ace::read_data : 0) |
         ((permissions & Permission::write) != 0 ? writing : 0) |
         ((permissions & Permission::execute) != 0 ? Ace::execute : 0);
}

// In POSIX the first class that a caller is in decides, so each class is denied the extra rights
// that later classes are allowed.
void add_aces(const fs::Acl& acl, uint32_t flags, bool is_directory, const Owners& owners,
              std::vector<Ace>& aces) {
  const unsigned limit = acl.mask.value_or(all_permissions);
  const auto add = [&](Ace::Type type, Who who, uint32_t id, unsigned permissions) {
    const bool is_group = who == Who::group || who == Who::owning_group;
    uint32_t mask = mask_of(permissions, is_directory);
    if (type == Ace::Type::allow) {
      mask |= everyones_rights | (who == Who::owner ? owners_rights : 0);
    }
    if (mask != 0) {
      aces.push_back({type, flags | (is_group ? Ace::is_group : 0), mask,
                      who < Who::user
                          ? std::string(special_names.at(static_cast<size_t>(who)))
                          : owners.text_of(is_group ? IdKind::group : IdKind::user, id)});
    }
  };
  unsigned of_groups = acl.others | (acl.owning_group & limit);
  for (const auto& [id, permissions] : acl.groups) {
    of_groups |= permissions & limit;
  }
  unsigned of_users = of_groups;
  for (const auto& [id, permissions] : acl.users) {
    of_users |= permissions & limit;
  }
  add(Ace::Type::deny, Who::owner, 0, of_users & ~acl.owner);
  add(Ace::Type::allow, Who::owner, 0, acl.owner);
  for (const auto& [id, permissions] : acl.users) {
    add(Ace::Type::deny, Who::user, id, of_groups & ~(permissions & limit));
    add(Ace::Type::allow, Who::user, id, permissions & limit);
  }
  add(Ace::Type::allow, Who::owning_group, 0, acl.owning_group & limit);
  for (const auto& [id, permissions] : acl.groups) {
    add(Ace::Type::allow, Who::group, id, permissions & limit);
  }
  add(Ace::Type::deny, Who::owning_group, 0, acl.others & ~(acl.owning_group & limit));
  for (const auto& [id, permissions] : acl.groups) {
    add(Ace::Type::deny, Who::group, id, acl.others & ~(permissions & limit));
  }
  add(Ace::Type::allow, Who::everyone, 0, acl.others);
}

struct Rule {
  bool allows = false;
  Who who = Who::everyone;
  uint32_t id = 0;
  uint32_t mask = 0;
};

// Returns whether a rule for another principal may also match a caller who falls into the POSIX
// class of `who`.
bool may_also_match(const Rule& rule, Who who) {
  const bool is_for_group = rule.who == Who::group || rule.who == Who::owning_group;
  return (is_for_group && who != Who::everyone) || (rule.who == Who::user && who == Who::owner);
}

// An ALLOW counts only if it surely matches the caller, and a DENY if it may match.
unsigned sure_permissions(const std::vector<Rule>& rules, Who who, uint32_t id, bool is_directory) {
  uint32_t allowed = 0;
  uint32_t denied = 0;
  for (const Rule& rule : rules) {
    const bool matches = rule.who == Who::everyone || (rule.who == who && rule.id == id);
    if (rule.allows && matches) {
      allowed |= rule.mask & ~denied;
    } else if (!rule.allows && (matches || may_also_match(rule, who))) {
      denied |= rule.mask;
    }
  }
  unsigned permissions = 0;
  for (const unsigned each : {Permission::read, Permission::write, Permission::execute}) {
    permissions |= (mask_of(each, is_directory) & ~allowed) == 0 ? each : 0;
  }
  return permissions;
}

fs::Acl acl_of(const std::vector<Rule>& rules, bool is_directory) {
  fs::Acl acl{.owner = sure_permissions(rules, Who::owner, 0, is_directory),
              .owning_group = sure_permissions(rules, Who::owning_group, 0, is_directory),
              .others = sure_permissions(rules, Who::everyone, 0, is_directory)};
  unsigned mask = acl.owning_group;
  for (const Rule& rule : rules) {
    if (rule.who == Who::user || rule.who == Who::group) {
      mask |= (rule.who == Who::user ? acl.users : acl.groups)[rule.id] =
          sure_permissions(rules, rule.who, rule.id, is_directory);
    }
  }
  if (!acl.is_minimal()) {
    // Linux ignores an ACL whose mask is empty, and would give the named users and groups the
    // rights of the other class.
    acl.mask = mask != 0 ? mask : acl.others;
  }
  return acl;
}

Stat rule_of(const Ace& ace, const Owners& owners, Rule& rule) {
  rule = {.allows = ace.type == Ace::Type::allow, .mask = ace.mask};
  if (const auto* special = std::ranges::find(special_names, ace.who);
      special != special_names.end()) {
    rule.who = static_cast<Who>(special - special_names.begin());
    return Stat::ok;
  }
  const bool is_group = (ace.flags & Ace::is_group) != 0;
  const std::optional<uint32_t> id = owners.id_of(is_group ? IdKind::group : IdKind::user, ace.who);
  rule.who = is_group ? Who::group : Who::user;
  rule.id = id.value_or(0);
  return id ? Stat::ok : Stat::badowner;
}

// A default ACL is inherited by files and directories alike, at every depth. A POSIX ACL cannot
// deny deleting its file, or reading the file's attributes or ACL.
bool is_expressible_in_posix(const Ace& ace, bool is_directory) {
  const uint32_t inheritance = ace.flags & ~(Ace::is_group | Ace::was_inherited);
  constexpr uint32_t undeniable = Ace::delete_self | Ace::read_attributes | Ace::read_acl;
  return (ace.type == Ace::Type::allow ||
          (ace.type == Ace::Type::deny && (ace.mask & undeniable) == 0)) &&
         (inheritance == 0 || (is_directory && (inheritance & ~Ace::inherit_only) == inherits));
}

}  // namespace

std::vector<Ace> to_aces(const fs::Acls& acls, bool is_directory, const Owners& owners) {
  std::vector<Ace> aces;
  add_aces(acls.access, 0, is_directory, owners, aces);
  if (acls.defaults) {
    add_aces(*acls.defaults, inherits | Ace::inherit_only, true, owners, aces);
  }
  return aces;
}

bool has_names(const std::vector<Ace>& aces) {
  return std::ranges::any_of(
      aces, [](const Ace& ace) { return Owners::is_name(ace.who) && !ace.who.ends_with('@'); });
}

Stat from_aces(const std::vector<Ace>& aces, bool is_directory, const Owners& owners,
               fs::NewAcls& acls) {
  std::vector<Rule> own;
  std::vector<Rule> inherited;
  for (const Ace& ace : aces) {
    Rule rule;
    if (const Stat status = is_expressible_in_posix(ace, is_directory) ? rule_of(ace, owners, rule)
                                                                       : Stat::attrnotsupp;
        failed(status)) {
      return status;
    }
    if ((ace.flags & Ace::inherit_only) == 0) {
      own.push_back(rule);
    }
    if ((ace.flags & inherits) != 0) {
      inherited.push_back(rule);
    }
  }
  using How = fs::SetAcl::How;
  acls = {{How::given, acl_of(own, is_directory)}, {is_directory ? How::remove : How::keep}};
  if (!inherited.empty()) {
    acls.defaults = {How::given, acl_of(inherited, true)};
    // Without an entry of its own, the owner of a new file gets what the mode asks for.
    if (std::ranges::count(inherited, Who::owner, &Rule::who) == 0) {
      acls.defaults.acl.owner = all_permissions;
    }
  }
  return Stat::ok;
}

}  // namespace rdmarpc::nfs4
