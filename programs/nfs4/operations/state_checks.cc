#include "programs/nfs4/operations/state_checks.h"

namespace rdmarpc::nfs4 {
namespace {

unsigned permissions_in(uint32_t share_bits) {
  return ((share_bits & share_read) != 0 ? fs::Permission::read : 0) |
         ((share_bits & share_write) != 0 ? fs::Permission::write : 0);
}

Stat check_open_mode(Compound& compound, const Position& position, const Stateid& id,
                     unsigned permission) {
  const Client::Locked locked = compound.client().mutable_state();
  State* state = nullptr;
  if (const Stat status = find_state(*locked, position, id, state); failed(status)) {
    return status;
  }
  const State& open =
      state->kind == State::Kind::lock ? *locked->stateids.find(state->open) : *state;
  // A client that writes part of a page must read the rest, so any state allows reading.
  const bool is_allowed =
      permission == fs::Permission::read || (open.share.access & permission) != 0;
  return is_allowed ? Stat::ok : Stat::openmode;
}

}  // namespace

Stat find_state(Client::MutableState& locked, const Position& position, const Stateid& id,
                State*& state) {
  const Stat status = locked.stateids.find(id == current_stateid ? position.stateid : id, state);
  const bool is_of_file = state != nullptr && position.files &&
                          state->file->id == position.file.id &&
                          state->file->fsid == position.files->fsid();
  return is_of_file ? status : Stat::bad_stateid;
}

Stat find_state(Client::MutableState& locked, const Position& position, const Stateid& id,
                State::Kind kind, State*& state) {
  if (!position) {
    return Stat::nofilehandle;
  }
  const Stat status = find_state(locked, position, id, state);
  return state != nullptr && state->kind == kind ? status : Stat::bad_stateid;
}

Task<Stat> check_io(Compound& compound, Position& position, Stateid id, unsigned permission) {
  Stat status = Compound::need_file(position);
  if (!failed(status) && permission == fs::Permission::write) {
    status = Compound::need_writable(position);
  }
  if (failed(status)) {
    co_return status;
  }
  if (id != anonymous_stateid && id != bypass_stateid) {
    co_return check_open_mode(compound, position, id, permission);
  }
  // An open that denies this access may still be reclaimed.
  if (compound.in_grace()) {
    co_return Stat::grace;
  }
  const fs::LockedFile name = locked_file_of(position);
  const fs::LockOwner nobody;
  const fs::Share wanted{permission};
  if (compound.locks().shares().conflict(name, nobody, wanted)) {
    co_await compound.allow_blocking();
    compound.locks().end_expired_sharers(name, nobody, wanted);
  }
  co_return compound.locks().shares().conflict(name, nobody, wanted) ? Stat::locked : Stat::ok;
}

Stat check_grace(const Compound& compound, const Client::MutableState& locked, bool is_reclaim) {
  if (is_reclaim) {
    const bool may = compound.in_grace() && !locked.has_finished_reclaiming && locked.record;
    return may ? Stat::ok : Stat::no_grace;
  }
  return compound.in_grace() || !locked.has_finished_reclaiming ? Stat::grace : Stat::ok;
}

// A client with a revoked delegation has no record on purpose, and may need locks to recover.
Stat check_record(Compound& compound, const Client::MutableState& locked) {
  if (locked.record->is_recorded || locked.revoked_delegations != 0) {
    return Stat::ok;
  }
  compound.core.wake_keeper();
  return locked.cannot_be_recorded ? Stat::serverfault : Stat::delay;
}

Stat expire_client_if_at_limit(Compound& compound, Stat status) {
  if (status != Stat::nospc || !compound.core.clients.end_an_expired_client()) {
    return status;
  }
  compound.core.wake_keeper();
  return Stat::delay;
}

fs::LockedFile locked_file_of(const Position& position) {
  const fs::ExportCall& files = *position.files;
  return {files.state_key(position.file.id), files.exported().options().path,
          position.file.id.inode};
}

fs::Share share_of(uint32_t access, uint32_t deny) {
  return {permissions_in(access), permissions_in(deny)};
}

Stat to_wire(fs::LockStatus status) {
  switch (status) {
    case fs::LockStatus::granted:
      return Stat::ok;
    case fs::LockStatus::in_grace:
      return Stat::grace;
    case fs::LockStatus::no_grace:
      return Stat::no_grace;
    case fs::LockStatus::no_resources:
      return Stat::nospc;
    case fs::LockStatus::storage_refused:
      return Stat::serverfault;
    default:
      return Stat::denied;
  }
}

}  // namespace rdmarpc::nfs4
