// The procedures of NFSACL, and the translation of its lists.
#pragma once

#include "programs/nfs3/acl_protocol.h"
#include "programs/nfs3/server/procedures.h"

namespace rdmarpc::nfs3 {

/// Gives the wanted `parts`, or nothing if the wire cannot carry them.
std::optional<AclLists> to_wire(const fs::Acls& acls, const fs::Attributes& file, uint32_t parts);
/// Gives nothing if a list that is to be set is no ACL.
std::optional<fs::NewAcls> from_wire(const AclLists& lists);

namespace serve {

Task<NfsStat> getacl(NfsCall& call, const GetaclArguments& arguments, GetaclResults& results);
Task<NfsStat> setacl(NfsCall& call, const SetaclArguments& arguments, SetaclResults& results);

}  // namespace serve
}  // namespace rdmarpc::nfs3
