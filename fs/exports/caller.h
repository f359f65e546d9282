// Who a call is from: whether its AUTH_SYS ids are believed, and how the export maps them.
#pragma once

#include "rdmarpc/call.h"
#include "rdmarpc/fs/export.h"
#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs {

/// What shows who a caller is.
enum class Proof {
  /// Nothing does, so its ids are disregarded.
  none,
  /// The kernel has named the ordinary user of this machine who owns its socket.
  local_user,
  /// Its ids are believed.
  vouched,
};

/// `full_handle` says that the call names a file by a handle that is not restricted. That is all
/// the proof that an RDMA client can have, since the kernel's client uses no reserved port.
Proof proof_of(const Peer& peer, const ClientRule& rule, bool full_handle);

/// Whether MOUNT gives this peer a handle that is not restricted.
bool may_get_full_handle(const Peer& peer);

/// Works out who a call acts as. Without `may_block`, it gives Errc::try_later if it would have
/// to ask the user database.
Errc identify_caller(const ClientRule& rule, const Call& call, Proof proof, bool may_block,
                     Credentials& identity);

}  // namespace rdmarpc::fs
