// The operations that weaken, end and test the state that a stateid names.
#include "programs/nfs4/operations/operations.h"
#include "programs/nfs4/operations/state_checks.h"

namespace rdmarpc::nfs4::serve {
namespace {

/// The locks that must end before an open does.
struct RemainingLocks {
  /// This reference also delays the file's release until the client's mutex is unlocked.
  std::shared_ptr<const OpenFile> file;
  std::vector<fs::LockOwner> owners;
};

// This changes nothing while locks remain. Releasing the locks after closing the open could release
// a new lock of an owner with the same name.
Stat try_to_close(Compound& compound, const Stateid& id, RemainingLocks& remaining) {
  const Client::Locked locked = compound.client().mutable_state();
  State* open = nullptr;
  if (const Stat status = find_state(*locked, compound.current, id, State::Kind::open, open);
      failed(status)) {
    return status;
  }
  remaining.file = open->file;
  const fs::LockedFile& name = open->file->name;
  for (const uint64_t number : open->locks) {
    fs::LockOwner owner{locked->record, 0, locked->stateids.find(number)->owner};
    // An owner's locks on a file stay while it has a stateid through another open.
    if (locked->stateids.count_of_lock_owner(name.key, owner.id) == 1 &&
        compound.locks().holds_any(name, owner)) {
      remaining.owners.push_back(std::move(owner));
    }
  }
  if (!remaining.owners.empty()) {
    return Stat::locks_held;
  }
  while (!open->locks.empty()) {
    locked->stateids.take(*open->locks.begin());
  }
  compound.locks().unshare(name, {locked->record, 0, open->owner});
  locked->stateids.take(uint64_t{open->id.number});
  return Stat::ok;
}

}  // namespace

Stat open_downgrade(Compound& compound, const DowngradeArguments& arguments, Stateid& results) {
  const Client::Locked locked = compound.client().mutable_state();
  State* open = nullptr;
  if (const Stat status =
          find_state(*locked, compound.current, arguments.stateid, State::Kind::open, open);
      failed(status)) {
    return status;
  }
  const fs::Share share = share_of(arguments.access, arguments.deny);
  if (share.access == 0 || (share.access & ~open->share.access) != 0 ||
      (share.deny & ~open->share.deny) != 0) {
    return Stat::inval;
  }
  // A downgrade cannot cause a conflict, so the grace period does not matter.
  compound.locks().shares().set(open->file->name, {{locked->record, 0, open->owner}}, share);
  open->share = share;
  compound.current.stateid = results = open->advance();
  return Stat::ok;
}

Task<Stat> close(Compound& compound, const CloseArguments& arguments, Stateid& results) {
  RemainingLocks remaining;
  Stat status = try_to_close(compound, arguments.stateid, remaining);
  if (status == Stat::locks_held) {
    co_await compound.allow_blocking();
    for (const fs::LockOwner& owner : std::exchange(remaining.owners, {})) {
      compound.locks().unlock(remaining.file->name, owner, {});
    }
    status = try_to_close(compound, arguments.stateid, remaining);
  }
  compound.current.stateid = results = invalid_stateid;
  co_return status;
}

Stat delegreturn(Compound& compound, const Stateid& arguments) {
  const Client::Locked locked = compound.client().mutable_state();
  State* state = nullptr;
  const Stat status =
      find_state(*locked, compound.current, arguments, State::Kind::delegation, state);
  if (!failed(status)) {
    compound.client().end_delegation(*locked, state->id.number,
                                     compound.core.exports().delegations());
  }
  return status;
}

Stat test_stateid(Compound& compound, const std::vector<Stateid>& arguments,
                  std::vector<Stat>& results) {
  const Client::Locked locked = compound.client().mutable_state();
  for (const Stateid& id : arguments) {
    State* unused = nullptr;
    results.push_back(locked->stateids.find(id, unused));
  }
  return Stat::ok;
}

Stat free_stateid(Compound& compound, const Stateid& arguments) {
  const Client::Locked locked = compound.client().mutable_state();
  State* state = nullptr;
  const Stat status = locked->stateids.find(
      arguments == current_stateid ? compound.current.stateid : arguments, state);
  if (status == Stat::deleg_revoked) {
    compound.client().end_delegation(*locked, state->id.number,
                                     compound.core.exports().delegations());
    compound.core.wake_keeper();
    return Stat::ok;
  }
  if (failed(status)) {
    return status;
  }
  if (state->kind != State::Kind::lock ||
      compound.locks().holds_any(state->file->name, {locked->record, 0, state->owner})) {
    return Stat::locks_held;
  }
  locked->stateids.take(uint64_t{state->id.number});
  return Stat::ok;
}

}  // namespace rdmarpc::nfs4::serve
