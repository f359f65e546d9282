// What the operations that are given a stateid share.
#pragma once

#include "programs/nfs4/server/compound.h"

namespace rdmarpc::nfs4 {

/// Finds the state that a stateid names, which must be of the file at `position`. It gives a
/// revoked delegation too, with Stat::deleg_revoked.
Stat find_state(Client::MutableState& locked, const Position& position, const Stateid& id,
                State*& state);
/// The same, for a state that must be of one kind.
Stat find_state(Client::MutableState& locked, const Position& position, const Stateid& id,
                State::Kind kind, State*& state);

/// Checks that a stateid lets the caller read the file, or write it. `permission` is
/// fs::Permission::read or fs::Permission::write. The back end still checks the caller's own
/// rights.
Task<Stat> check_io(Compound& compound, Position& position, Stateid id, unsigned permission);

/// Whether the grace period lets the client ask for state now.
Stat check_grace(const Compound& compound, const Client::MutableState& locked, bool is_reclaim);
/// Fails while the client's record is not on disk, since a lock or a deny mode could not then be
/// reclaimed. `locked.record` must not be null.
Stat check_record(Compound& compound, const Client::MutableState& locked);
/// If `status` is Stat::nospc, which stands for a limit on state, this ends a client whose lease
/// has run out, and tells the caller to try again.
Stat expire_client_if_at_limit(Compound& compound, Stat status);

fs::LockedFile locked_file_of(const Position& position);
/// Takes the share_read and share_write bits.
fs::Share share_of(uint32_t access, uint32_t deny);
Stat to_wire(fs::LockStatus status);

}  // namespace rdmarpc::nfs4
