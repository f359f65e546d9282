// Reads the attributes of a file into an AttributeList, and a client's AttributeList into changes.
#pragma once

#include "programs/nfs4/server/compound.h"

namespace rdmarpc::nfs4 {

inline constexpr Bitmap write_only_attributes{Attribute::time_access_set,
                                              Attribute::time_modify_set, Attribute::mode_umask};
/// The times are left out, since an exclusive create stores its verifier in them.
inline constexpr Bitmap exclusive_create_attributes{Attribute::size,        Attribute::acl,
                                                    Attribute::mode,        Attribute::owner,
                                                    Attribute::owner_group, Attribute::mode_umask};

Bitmap supported_attributes(uint32_t minor_version);

/// Attributes that are not supported are left out.
Task<Stat> read_attributes(Compound& compound, Position& position, Bitmap wanted,
                           AttributeList& list);
/// Describes a directory entry without a look-up. `error` becomes rdattr_error, and `number`
/// becomes fileid and mounted_on_fileid.
AttributeList attributes_without_lookup(Bitmap wanted, Stat error, uint64_t number);

struct AttributeChanges {
  fs::NewAttributes attributes{};
  std::optional<fs::NewAcls> acls{};
  /// It applies to the mode of a new file, unless its directory has a default ACL.
  uint32_t umask = 0;
};

/// `is_directory` says whether the attributes are for a directory.
Task<Stat> parse_attributes(Compound& compound, const AttributeList& list, bool is_directory,
                            AttributeChanges& changes);

}  // namespace rdmarpc::nfs4
