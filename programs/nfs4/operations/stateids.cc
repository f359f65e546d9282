// The operations that weaken, end and test the state that a stateid names.
#include "programs/nfs4/operations/operations.h"
#include "programs/nfs4/operations/state_checks.h"

namespace rdmarpc::nfs4::serve {
namespace {

/// What an open leaves to be done without the client's lock.
struct Closed {
  std::shared_ptr<const OpenFile> file;
  std::vector<fs::LockOwner> lock_owners;
};

// It gives nothing, and changes nothing, if there are locks to end and it may not block.
std::optional<Stat> try_to_close(Compound& compound, const Stateid& id, bool may_block,
                                 Closed& closed) {
  const Client::Locked books = compound.client().books();
  State* open = nullptr;
  if (const Stat status = find_state(*books, compound.current, id, State::Kind::open, open);
      failed(status)) {
    return status;
  }
  if (!open->locks.empty() && !may_block) {
    return std::nullopt;
  }
  closed.file = open->file;
  while (!open->locks.empty()) {
    const State lock = books->stateids.take(*open->locks.begin());
    // An owner's locks on a file stay while it has a stateid through another open.
    if (!books->stateids.has_lock_owner(lock.file->name.key, lock.owner)) {
      closed.lock_owners.push_back({books->record, 0, lock.owner});
    }
  }
  compound.locks().unshare(open->file->name, {books->record, 0, open->owner});
  books->stateids.take(uint64_t{open->id.number});
  return Stat::ok;
}

}  // namespace

Stat open_downgrade(Compound& compound, const DowngradeArguments& arguments, Stateid& results) {
  const Client::Locked books = compound.client().books();
  State* open = nullptr;
  if (const Stat status =
          find_state(*books, compound.current, arguments.stateid, State::Kind::open, open);
      failed(status)) {
    return status;
  }
  const fs::Share share = share_of(arguments.access, arguments.deny);
  if (share.access == 0 || (share.access & ~open->share.access) != 0 ||
      (share.deny & ~open->share.deny) != 0) {
    return Stat::inval;
  }
  // Less than the owner has conflicts with nobody, so the grace period does not matter.
  compound.locks().shares().set(open->file->name, {{books->record, 0, open->owner}}, share);
  open->share = share;
  compound.current.stateid = results = open->advance();
  return Stat::ok;
}

Task<Stat> close(Compound& compound, const CloseArguments& arguments, Stateid& results) {
  Closed closed;
  std::optional<Stat> status = try_to_close(compound, arguments.stateid, false, closed);
  if (!status) {
    co_await compound.allow_blocking();
    status = try_to_close(compound, arguments.stateid, true, closed);
  }
  for (const fs::LockOwner& owner : closed.lock_owners) {
    compound.locks().unlock(closed.file->name, owner, {});
  }
  compound.current.stateid = results = invalid_stateid;
  co_return status.value_or(Stat::serverfault);
}

Stat delegreturn(Compound& compound, const Stateid& arguments) {
  const Client::Locked books = compound.client().books();
  State* state = nullptr;
  const Stat status =
      find_state(*books, compound.current, arguments, State::Kind::delegation, state);
  if (!failed(status)) {
    compound.client().end_delegation(*books, state->id.number,
                                     compound.core.exports().delegations());
  }
  return status;
}

Stat test_stateid(Compound& compound, const std::vector<Stateid>& arguments,
                  std::vector<Stat>& results) {
  const Client::Locked books = compound.client().books();
  for (const Stateid& id : arguments) {
    State* unused = nullptr;
    results.push_back(books->stateids.find(id, unused));
  }
  return Stat::ok;
}

Stat free_stateid(Compound& compound, const Stateid& arguments) {
  const Client::Locked books = compound.client().books();
  State* state = nullptr;
  const Stat status = books->stateids.find(
      arguments == current_stateid ? compound.current.stateid : arguments, state);
  if (status == Stat::deleg_revoked) {
    compound.client().end_delegation(*books, state->id.number,
                                     compound.core.exports().delegations());
    return Stat::ok;
  }
  if (failed(status)) {
    return status;
  }
  if (state->kind != State::Kind::lock ||
      compound.locks().holds_any(state->file->name, {books->record, 0, state->owner})) {
    return Stat::locks_held;
  }
  books->stateids.take(uint64_t{state->id.number});
  return Stat::ok;
}

}  // namespace rdmarpc::nfs4::serve
