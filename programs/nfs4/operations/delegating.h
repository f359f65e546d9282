#pragma once

#include "programs/nfs4/server/compound.h"

namespace rdmarpc::nfs4 {

/// Gives the client a read delegation of the current file, which it has just opened, if that is
/// wanted and safe. Otherwise it notes why not.
Task<> offer_delegation(Compound& compound, const OpenArguments& arguments,
                        const std::shared_ptr<const OpenFile>& file, Delegation& delegation);

}  // namespace rdmarpc::nfs4
