// The translation of NFSACL's lists.
#pragma once

#include "programs/nfs3/acl_protocol.h"
#include "rdmarpc/fs/acl.h"

namespace rdmarpc::nfs3 {

/// Gives the wanted `parts`, or nothing if the wire cannot carry them.
std::optional<AclLists> to_wire(const fs::Acls& acls, const fs::Attributes& file, uint32_t parts);
/// Gives nothing if a list that is to be set is no ACL.
std::optional<fs::NewAcls> from_wire(const AclLists& lists);

}  // namespace rdmarpc::nfs3
