// The operations on byte-range locks. No call waits for a lock: the client asks again, and
// CB_NOTIFY_LOCK tells it when the lock is free.
#include "programs/nfs4/operations/operations.h"
#include "programs/nfs4/operations/state_checks.h"

namespace rdmarpc::nfs4::serve {
namespace {

using Storage = fs::Result<std::shared_ptr<fs::StorageLocks>>;

std::optional<fs::RangeLock> lock_of(LockType type, uint64_t offset, uint64_t length) {
  if (type < LockType::read || type > LockType::write_and_wait || length == 0 ||
      (length != UINT64_MAX && length > UINT64_MAX - offset)) {
    return std::nullopt;
  }
  const bool is_exclusive = type == LockType::write || type == LockType::write_and_wait;
  const uint64_t last = length == UINT64_MAX ? UINT64_MAX : offset + length - 1;
  // As for NLM and local processes, a range up to the largest offset reaches to the end.
  return fs::RangeLock{is_exclusive ? fs::LockKind::exclusive : fs::LockKind::shared,
                       {offset, last == INT64_MAX ? UINT64_MAX : last}};
}

// The holder is not named, since a client's id is its secret.
DeniedLock denial_by(const fs::RangeLock& held) {
  const fs::ByteRange& range = held.range;
  return {range.first, range.last == UINT64_MAX ? UINT64_MAX : range.last - range.first + 1,
          held.kind == fs::LockKind::exclusive ? LockType::write : LockType::read};
}

Task<Storage> open_storage(Position& position, fs::LockKind kind) {
  const Storage storage = co_await position.files->open_locks(position.file, kind);
  // The lock table may block, and the back end may have answered without leaving the shard.
  co_await position.files->allow_blocking();
  co_return storage;
}

/// Who asks for a lock, and through which open.
struct Locker {
  fs::LockOwner owner;
  std::string owner_name;
  uint64_t open = 0;
  std::shared_ptr<const OpenFile> file;
};

Stat find_locker(Compound& compound, const LockArguments& arguments, fs::LockKind kind,
                 Locker& locker) {
  const Client::Locked locked = compound.client().mutable_state();
  State* state = nullptr;
  Stat status = find_state(*locked, compound.current, arguments.stateid,
                           arguments.is_new_owner ? State::Kind::open : State::Kind::lock, state);
  status = failed(status) ? status : check_grace(compound, *locked, arguments.reclaim);
  if (failed(status)) {
    return status;
  }
  const State& open = arguments.is_new_owner ? *state : *locked->stateids.find(state->open);
  const std::string& name = arguments.is_new_owner ? arguments.owner.name.value : state->owner_name;
  locker = {{locked->record, 0, owner_key(name)}, name, open.id.number, open.file};
  const unsigned needed =
      kind == fs::LockKind::exclusive ? fs::Permission::write : fs::Permission::read;
  if ((open.share.access & needed) == 0) {
    return Stat::openmode;
  }
  const ClientLimits& limits = compound.core.settings.limits;
  if (arguments.is_new_owner &&
      (locked->stateids.count(State::Kind::lock) >= limits.lock_owners_for_client ||
       std::cmp_greater(compound.core.lock_owner_charge.use_count(), limits.lock_owners))) {
    static BoundedLog refusals;
    refusals(LogLevel::warning, "refused a lock to {}, since there are too many lock owners",
             compound.address().host());
    return Stat::nospc;
  }
  return check_record(compound, *locked);
}

fs::LockTable::OnGrant notify_when_free(Client& client, const Locker& locker) {
  const Bytes handle = locker.file->handle.bytes();
  const CallbackArguments notice{.operation = CallbackArguments::Operation::notify_lock,
                                 .file = {handle.begin(), handle.end()},
                                 .lock_owner = {client.id(), {locker.owner_name}}};
  return [weak = client.weak_from_this(), notice](fs::LockTable::Ticket /*ticket*/) {
    if (const std::shared_ptr<Client> waiting = weak.lock()) {
      waiting->backchannel().send(notice);
    }
  };
}

// An owner waits for one lock of a file at a time, so a new request ends its wait for another.
void note_wait(Compound& compound, const Locker& locker, const fs::RangeLock& wanted, bool waits) {
  const fs::LockedFile& name = locker.file->name;
  std::optional<fs::RangeLock> earlier;
  {
    const Client::Locked locked = compound.client().mutable_state();
    const std::string key = locker.owner.id + name.key;
    if (auto old = locked->awaited_locks.extract(key)) {
      earlier = old.mapped().lock;
    }
    if (waits) {
      locked->awaited_locks[key] = {name, locker.owner, wanted, Clock::now()};
    }
  }
  if (earlier && (!waits || earlier != wanted)) {
    compound.locks().cancel(name, locker.owner, *earlier);
  }
}

// Finds the lock stateid, or adds it with the sequence 0. Returns null if the open has been closed
// meanwhile.
State* lock_state_of(Compound& compound, Client::MutableState& locked, const Locker& locker) {
  if (locked.stateids.find(locker.open) == nullptr) {
    return nullptr;
  }
  State* const state =
      locked.stateids.find(State::Kind::lock, locker.file->name.key, locker.owner.id, locker.open);
  return state != nullptr ? state
                          : &locked.stateids.add({.kind = State::Kind::lock,
                                                  .file = locker.file,
                                                  .owner = locker.owner.id,
                                                  .open = locker.open,
                                                  .owner_name = locker.owner_name,
                                                  .charge = compound.core.lock_owner_charge});
}

// The lock stateid is added before the lock is taken, so that a CLOSE of the owner's other open
// does not release the new lock.
Stat take_lock(Compound& compound, const LockArguments& arguments, const Locker& locker,
               const fs::RangeLock& wanted, const Storage& storage, Stateid& id) {
  Client& client = compound.client();
  if (lock_state_of(compound, *client.mutable_state(), locker) == nullptr) {
    return Stat::bad_stateid;
  }
  const fs::LockedFile& name = locker.file->name;
  const bool waits = arguments.type >= LockType::read_and_wait;
  const fs::LockStatus outcome = compound.locks().lock(
      name, {.owner = locker.owner, .reclaim = arguments.reclaim, .wants_only_notice = true},
      wanted, *storage, waits ? notify_when_free(client, locker) : nullptr);
  note_wait(compound, locker, wanted, outcome == fs::LockStatus::blocked);
  {
    const Client::Locked locked = client.mutable_state();
    if (State* const state = lock_state_of(compound, *locked, locker)) {
      if (outcome == fs::LockStatus::granted) {
        id = state->advance();
      } else if (state->id.sequence == 0) {
        locked->stateids.take(uint64_t{state->id.number});
      }
      return to_wire(outcome);
    }
    if (locked->stateids.count_of_lock_owner(name.key, locker.owner.id) != 0) {
      return Stat::bad_stateid;
    }
  }
  // The client has closed the file during its own LOCK.
  compound.locks().unlock(name, locker.owner, {});
  return Stat::bad_stateid;
}

// LOCK and LOCKU have no error for a limit, and clients would try again for ever after a DELAY.
Stat as_lock_status(Compound& compound, Stat status) {
  status = expire_client_if_at_limit(compound, status);
  return status == Stat::nospc ? Stat::serverfault : status;
}

}  // namespace

Task<Stat> lock(Compound& compound, const LockArguments& arguments, LockResults& results) {
  const std::optional<fs::RangeLock> wanted =
      lock_of(arguments.type, arguments.offset, arguments.length);
  if (!wanted) {
    co_return Stat::inval;
  }
  Locker locker;
  Stat status = find_locker(compound, arguments, wanted->kind, locker);
  if (failed(status)) {
    co_return as_lock_status(compound, status);
  }
  const Storage storage = co_await open_storage(compound.current, wanted->kind);
  if (!storage) {
    co_return to_wire(storage.error());
  }
  status = take_lock(compound, arguments, locker, *wanted, storage, results.stateid);
  if (status == Stat::denied) {
    // The lock in the way may have gone by now.
    const std::optional<fs::LockHolder> holder =
        compound.locks().test(locker.file->name, locker.owner, *wanted, storage->get());
    results.denied = denial_by(holder ? holder->lock : *wanted);
    co_return arguments.reclaim ? Stat::reclaim_conflict : Stat::denied;
  }
  compound.current.stateid = results.stateid;
  co_return as_lock_status(compound, status);
}

Task<Stat> lockt(Compound& compound, const TestLockArguments& arguments, TestLockResults& results) {
  const std::optional<fs::RangeLock> wanted =
      lock_of(arguments.type, arguments.offset, arguments.length);
  const Stat status = co_await compound.need_regular(compound.current);
  if (failed(status) || !wanted) {
    co_return failed(status) ? status : Stat::inval;
  }
  if (compound.in_grace()) {
    co_return Stat::grace;
  }
  const Storage storage = co_await open_storage(compound.current, fs::LockKind::shared);
  if (!storage) {
    co_return to_wire(storage.error());
  }
  const fs::LockOwner owner{compound.client().mutable_state()->record, 0,
                            owner_key(arguments.owner.name.value)};
  const std::optional<fs::LockHolder> holder =
      compound.locks().test(locked_file_of(compound.current), owner, *wanted, storage->get());
  results.denied = denial_by(holder ? holder->lock : *wanted);
  co_return holder ? Stat::denied : Stat::ok;
}

Task<Stat> locku(Compound& compound, const UnlockArguments& arguments, Stateid& results) {
  const std::optional<fs::RangeLock> range =
      lock_of(arguments.type, arguments.offset, arguments.length);
  if (!compound.current || !range) {
    co_return compound.current ? Stat::inval : Stat::nofilehandle;
  }
  co_await compound.allow_blocking();
  Locker locker;
  uint64_t number = 0;
  {
    const Client::Locked locked = compound.client().mutable_state();
    State* state = nullptr;
    if (const Stat status =
            find_state(*locked, compound.current, arguments.stateid, State::Kind::lock, state);
        failed(status)) {
      co_return status;
    }
    locker = {.owner = {locked->record, 0, state->owner}, .file = state->file};
    number = state->id.number;
  }
  const Stat status = as_lock_status(
      compound, to_wire(compound.locks().unlock(locker.file->name, locker.owner, range->range)));
  const Client::Locked locked = compound.client().mutable_state();
  State* const state = locked->stateids.find(number);
  if (failed(status) || state == nullptr) {
    co_return failed(status) ? status : Stat::bad_stateid;
  }
  compound.current.stateid = results = state->advance();
  co_return Stat::ok;
}

}  // namespace rdmarpc::nfs4::serve
