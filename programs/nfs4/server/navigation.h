// How a COMPOUND gets from one file to another, within and between exports and the pseudo tree.
// Each function leaves the Position alone if it fails.
#pragma once

#include "programs/nfs4/server/compound.h"

namespace rdmarpc::nfs4 {

/// Refuses what is not one name in a directory.
Stat check_name(const std::string& name);

Task<Stat> go_to_handle(Compound& compound, const fs::Handle& handle, Position& position);
Task<Stat> go_to_root(Compound& compound, Position& position);
/// The name has been checked. `directory` keeps the attributes that the look-up sees.
Task<Stat> go_to_child(Compound& compound, Position& directory, const std::string& name,
                       Position& child);
Task<Stat> go_to_parent(Compound& compound, Position& position);
/// Returns whether a name leads into another export or file system, without accessing that file
/// system. `listed` is what the directory's listing says of the name.
Task<bool> crosses_file_system(Compound& compound, Position& directory, const std::string& name,
                               const std::optional<fs::Found>& listed);

/// A file in the same file system as `directory`.
Position position_of(const Position& directory, const fs::Found& file);

}  // namespace rdmarpc::nfs4
