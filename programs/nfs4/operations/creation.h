#pragma once

#include "programs/nfs4/server/compound.h"

namespace rdmarpc::nfs4 {

struct Created {
  Position file{};
  ChangeInfo change{};
  Bitmap attributes_set{};
};

/// Makes a file in the current directory, for CREATE and OPEN. The name has been checked, and
/// `wanted` is filled in except for its attributes.
Task<Stat> create_file(Compound& compound, const std::string& name, const AttributeList& attributes,
                       fs::NewFile& wanted, Created& created);

}  // namespace rdmarpc::nfs4
