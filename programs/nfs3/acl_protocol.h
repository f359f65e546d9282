// Version 3 of NFSACL, which no RFC describes. This is the wire format that Linux uses.
#pragma once

#include "programs/nfs3/protocol.h"

namespace rdmarpc::nfs3 {

inline constexpr uint32_t max_acl_entries = 1024;

struct AclEntry {
  // The values of `tag`.
  static constexpr uint32_t owner = 0x01;
  static constexpr uint32_t user = 0x02;
  static constexpr uint32_t owning_group = 0x04;
  static constexpr uint32_t group = 0x08;
  static constexpr uint32_t mask = 0x10;
  static constexpr uint32_t others = 0x20;
  /// It is added to each tag of a default ACL.
  static constexpr uint32_t in_default = 0x1000;

  uint32_t tag = 0;
  uint32_t id = 0;
  uint32_t permissions = 0;
};

struct AclList {
  /// The number of entries, even if they are left out.
  uint32_t count = 0;
  xdr::Bounded<std::vector<AclEntry>, max_acl_entries> entries{};
};

/// secattr
struct AclLists {
  // The bits of `parts`.
  static constexpr uint32_t access_entries = 0x1;
  static constexpr uint32_t access_count = 0x2;
  static constexpr uint32_t default_entries = 0x4;
  static constexpr uint32_t default_count = 0x8;
  static constexpr uint32_t all_parts = 0xf;

  uint32_t parts = 0;
  AclList access{};
  AclList defaults{};
};

struct GetaclArguments {
  Handle file;
  uint32_t parts = AclLists::all_parts;
};
using GetaclResults = Results<PostOpAttributes, AclLists>;

struct SetaclArguments {
  Handle file;
  AclLists acls;
};
using SetaclResults = Results<PostOpAttributes>;

namespace proc {

inline constexpr Procedure<GetaclArguments, GetaclResults> getacl{
    acl_program, acl_version, 1, "GETACL", {small + size_t{2} * 12 * max_acl_entries, 0}, true};
inline constexpr Procedure<SetaclArguments, SetaclResults> setacl{acl_program, acl_version, 2,
                                                                  "SETACL",    {small, 0},  false};

}  // namespace proc
}  // namespace rdmarpc::nfs3
