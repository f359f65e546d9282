// These functions convert between version 4 ACLs and POSIX ACLs. A POSIX ACL that is made here
// gives nobody a right to read, write or execute that the list of ACEs does not, whatever groups
// they are in.
#pragma once

#include "programs/nfs4/protocol/types.h"
#include "programs/nfs4/server/owners.h"
#include "rdmarpc/fs/acl.h"

namespace rdmarpc::nfs4 {

inline constexpr uint32_t max_aces = 1024;

std::vector<Ace> to_aces(const fs::Acls& acls, bool is_directory, const Owners& owners);

/// Returns whether an ACE has a NAME@DOMAIN, whose look-up makes from_aces() block.
bool has_names(const std::vector<Ace>& aces);
/// What POSIX cannot express, such as an audit, gives Stat::attrnotsupp.
Stat from_aces(const std::vector<Ace>& aces, bool is_directory, const Owners& owners,
               fs::NewAcls& acls);

}  // namespace rdmarpc::nfs4
