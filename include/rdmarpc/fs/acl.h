// Access control lists as acl(5) describes them. They belong to no protocol's wire format.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs {

/// Each entry holds Permission bits.
struct Acl {
  /// The three entries that a mode stands for.
  static Acl from_mode(uint32_t mode);

  /// Whether it says no more than a mode can.
  bool is_minimal() const { return !mask && users.empty() && groups.empty(); }
  /// Whether it has the mask that named entries need, no unknown bit, and no id of all ones.
  bool is_valid() const;
  /// The nine permission bits of a file that has this ACL.
  uint32_t mode() const;
  /// Changes it as chmod(2) does, so the group's bits go to the mask if there is one.
  void set_mode(uint32_t mode);

  bool operator==(const Acl& other) const = default;

  unsigned owner = 0;
  /// The keys are uids.
  std::map<uint32_t, unsigned> users{};
  unsigned owning_group = 0;
  /// The keys are gids.
  std::map<uint32_t, unsigned> groups{};
  /// The most that `users`, `owning_group` and `groups` grant.
  std::optional<unsigned> mask{};
  unsigned others = 0;
};

struct Acls {
  /// It always agrees with the file's mode.
  Acl access{};
  /// What new files in a directory start with, cut down to the mode that their creator asks for.
  std::optional<Acl> defaults{};
};

struct SetAcl {
  enum class How : uint8_t { keep, remove, given };

  How how = How::keep;
  Acl acl{};
};

struct NewAcls {
  /// Setting the access ACL also sets the nine permission bits of the file's mode. Removing the
  /// access ACL leaves the mode as it is.
  SetAcl access{};
  SetAcl defaults{};
};

// These three work like permits(), may_read() and rights_by_mode(), but check the given access ACL
// instead of the file's mode bits.

bool permits(const Credentials& caller, const Attributes& file, const Acl& acl, unsigned wanted);
bool may_read(const Credentials& caller, const Attributes& file, const Acl& acl);
uint32_t rights_by_acl(const Credentials& caller, const Attributes& file, const Acl& acl);

}  // namespace rdmarpc::fs
