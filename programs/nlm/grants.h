// Tells a client that the lock for which it has waited is now its own.
#pragma once

#include "programs/nlm/core.h"

namespace rdmarpc::nlm {

/// The way back to the host of a call.
Route route_to(const Peer& peer);

/// With `as_message` the client gets GRANTED_MSG, and is to answer with GRANTED_RES.
fs::LockTable::OnGrant call_back_on_grant(Core& core, const Peer& peer,
                                          const LockArguments& request, bool as_message);

/// Takes a GRANTED_RES. It may block.
void take_grant_response(fs::LockState& state, const Peer& peer, const Results& response);

}  // namespace rdmarpc::nlm
