// Reads the attributes of a file into an AttributeList, and a client's AttributeList into changes.
#pragma once

#include "programs/nfs4/server/compound.h"

namespace rdmarpc::nfs4 {

inline constexpr Bitmap write_only_attributes{Attribute::time_access_set,
                                              Attribute::time_modify_set, Attribute::mode_umask};
/// An exclusive creation keeps its verifier in the times.
inline constexpr Bitmap exclusive_create_attributes{Attribute::size,        Attribute::acl,
                                                    Attribute::mode,        Attribute::owner,
                                                    Attribute::owner_group, Attribute::mode_umask};

Bitmap supported_attributes(uint32_t minor_version);

/// It leaves out those that are not supported.
Task<Stat> read_attributes(Compound& compound, Position& position, Bitmap wanted,
                           AttributeList& list);
/// For a directory entry whose file cannot be reached. It gives no more than `error` and the
/// number.
AttributeList unreachable_attributes(Bitmap wanted, Stat error, uint64_t number);

struct AttributeChanges {
  fs::NewAttributes attributes{};
  std::optional<fs::NewAcls> acls{};
  /// It applies to the mode of a new file, unless its directory has a default ACL.
  uint32_t umask = 0;
};

/// `is_directory` is about the file that they are for.
Task<Stat> parse_attributes(Compound& compound, const AttributeList& list, bool is_directory,
                            AttributeChanges& changes);

}  // namespace rdmarpc::nfs4
