// The procedures of NFSACL.
#pragma once

#include "programs/nfs3/acl_lists.h"
#include "programs/nfs3/server/procedures.h"

namespace rdmarpc::nfs3::serve {

Task<NfsStat> getacl(NfsCall& call, const GetaclArguments& arguments, GetaclResults& results);
Task<NfsStat> setacl(NfsCall& call, const SetaclArguments& arguments, SetaclResults& results);

}  // namespace rdmarpc::nfs3::serve
