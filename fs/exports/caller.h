// Who a call is from: whether its AUTH_SYS ids are believed, and how the export maps them.
#pragma once

#include "rdmarpc/call.h"
#include "rdmarpc/fs/export.h"
#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs {

/// Where the ids of a caller come from.
enum class IdentitySource {
  /// The caller's AUTH_SYS ids are not trusted, and nothing else tells who it is.
  none,
  /// The caller is a local user other than root. The kernel reports its uid, as the socket's owner.
  local_user,
  /// The caller's AUTH_SYS ids are trusted.
  auth_sys,
};

/// `full_handle` says that the call's file handle is a full one (see restricted_handle.h). The
/// kernel's client uses no reserved port on RDMA, so there a full handle takes the port's place as
/// the reason to trust AUTH_SYS ids. A rule with `insecure_rdma` trusts them without one.
IdentitySource identity_source_of(const Peer& peer, const ClientRule& rule, bool full_handle);

/// Whether MOUNT gives this peer a handle that is not restricted.
bool may_get_full_handle(const Peer& peer);

/// Works out who a call acts as. Without `may_block`, it gives Errc::try_later if it would have
/// to ask the user database.
Errc identify_caller(const ClientRule& rule, const Call& call, IdentitySource source,
                     bool may_block, Credentials& identity);

}  // namespace rdmarpc::fs
