#include "programs/nlm/procedures.h"

#include "programs/nlm/grants.h"

namespace rdmarpc::nlm {
namespace {

using Storage = fs::Result<std::shared_ptr<fs::StorageLocks>>;

constexpr uint64_t max_offset = INT64_MAX;

Stat status_of(fs::LockStatus status) {
  switch (status) {
    case fs::LockStatus::granted:
      return Stat::granted;
    case fs::LockStatus::blocked:
      return Stat::blocked;
    case fs::LockStatus::deadlock:
      return Stat::deadlck;
    case fs::LockStatus::in_grace:
      return Stat::denied_grace_period;
    case fs::LockStatus::no_resources:
    case fs::LockStatus::storage_refused:
      return Stat::denied_nolocks;
    case fs::LockStatus::denied:
    case fs::LockStatus::no_grace:
      break;
  }
  return Stat::denied;
}

fs::LockKind kind_of(bool exclusive) {
  return exclusive ? fs::LockKind::exclusive : fs::LockKind::shared;
}

unsigned permissions_of(uint32_t share_bits) {
  return ((share_bits & share_read) != 0 ? fs::Permission::read : 0) |
         ((share_bits & share_write) != 0 ? fs::Permission::write : 0);
}

const Peer& peer_of(const LockCall& call) { return call.files.call().peer(); }

// The client repeats a call that has lost its connection, and may have gone on to others since.
// A message is not repeated, and its sender may close at once.
fs::LockTable& table_to_change(const LockCall& call) {
  if (!call.is_message && call.files.stop_token().stop_requested()) {
    throw Cancelled("the caller has gone");
  }
  return call.state.locks;
}

fs::LockedFile name_of(const LockCall& call) {
  return {call.files.state_key(call.file.id), call.files.exported().options().path,
          call.file.id.inode};
}

// Linux numbers its owners anew for each address of a server, so that address counts too.
fs::ClientId client_of(const LockCall& call, const Text& name) {
  const Peer& peer = peer_of(call);
  return {std::string(protocol_name), name.value, peer.address().with_port(0),
          peer.local_address().with_port(0)};
}

// A caller whose ids are not believed must not be taken for a lock owner in its host's kernel.
std::string owner_id_of(const LockCall& call) {
  const std::optional<uint32_t> uid = peer_of(call).local_uid();
  return call.files.identity_source() == fs::IdentitySource::auth_sys ? ""
         : uid                                                        ? fmt::format("user {}", *uid)
                                                                      : "anonymous";
}

// As for Linux, the owner handle does not count: not every client keeps it the same.
fs::LockOwner owner_of(const LockCall& call, const Lock& lock) {
  return {call.state.clients.find(client_of(call, lock.caller_name)), lock.svid, owner_id_of(call)};
}

fs::LockOwner owner_of(const LockCall& call, const Share& share) {
  return {call.state.clients.find(client_of(call, share.caller_name)), 0,
          owner_id_of(call) + ':' + share.owner.value};
}

void log_lost(const LockCall& call, std::string_view why) {
  static BoundedLog losses;
  losses(LogLevel::warning, "{} cannot reclaim a lock on inode {} of {}: {}",
         peer_of(call).address().host(), call.file.id.inode,
         escaped(call.files.exported().options().path), why);
}

/// Ensures that the claim's client has a record.
Stat enroll(const LockCall& call, const Text& name, fs::Claim& claim) {
  std::shared_ptr<fs::StateClient>& client = claim.owner.client;
  if (!client && claim.reclaim) {
    log_lost(call, "the server has no record of it");
    return Stat::denied;
  }
  if (!client && call.state.clients.in_grace()) {
    return Stat::denied_grace_period;
  }
  if (!client) {
    client = call.state.clients.enroll(client_of(call, name));
  }
  if (!client) {
    return Stat::denied_nolocks;
  }
  if (peer_of(call).is_privileged()) {
    client->is_privileged = true;
  }
  return Stat::granted;
}

Task<Storage> open_storage(LockCall& call, fs::LockKind kind) {
  const Storage storage = co_await call.files.open_locks(call.file, kind);
  // The back end may have resumed on another thread.
  co_await call.files.allow_blocking();
  co_return storage;
}

}  // namespace

std::optional<fs::ByteRange> range_of(const Lock& lock) {
  if (lock.offset > max_offset ||
      (lock.length != 0 && lock.length - 1 > max_offset - lock.offset)) {
    return std::nullopt;
  }
  const uint64_t last = lock.length == 0 ? max_offset : lock.offset + lock.length - 1;
  return fs::ByteRange{lock.offset, last == max_offset ? UINT64_MAX : last};
}

Stat to_wire(fs::Errc status) {
  switch (status) {
    case fs::Errc::ok:
      return Stat::granted;
    case fs::Errc::stale:
    case fs::Errc::bad_handle:
      return Stat::stale_fh;
    case fs::Errc::try_later:  // NLM has no other status that asks for a retry.
      return Stat::denied_grace_period;
    default:
      return Stat::failed;
  }
}

Task<Stat> serve::test(LockCall& call, const TestArguments& arguments, TestResults& results) {
  const std::optional<fs::ByteRange> range = range_of(arguments.lock);
  if (!range || call.state.clients.in_grace()) {
    co_return range ? Stat::denied_grace_period : Stat::fbig;
  }
  const Storage storage = co_await open_storage(call, fs::LockKind::shared);
  if (!storage) {
    co_return to_wire(storage.error());
  }
  const std::optional<fs::LockHolder> holder =
      call.state.locks.test(name_of(call), owner_of(call, arguments.lock),
                            {kind_of(arguments.exclusive), *range}, storage->get());
  if (!holder) {
    co_return Stat::granted;
  }
  const fs::ByteRange held = holder->lock.range;
  results.holder.exclusive = holder->lock.kind == fs::LockKind::exclusive;
  results.holder.svid = holder->owner.process;
  results.holder.offset = held.first;
  results.holder.length = held.last >= max_offset ? 0 : held.last - held.first + 1;
  co_return Stat::denied;
}

Task<Stat> serve::lock(LockCall& call, const LockArguments& arguments, Results& /*results*/) {
  const std::optional<fs::ByteRange> range = range_of(arguments.lock);
  if (!range) {
    co_return Stat::fbig;
  }
  const fs::RangeLock wanted{kind_of(arguments.exclusive), *range};
  const Storage storage = co_await open_storage(call, wanted.kind);
  if (!storage) {
    co_return to_wire(storage.error());
  }
  fs::Claim claim{owner_of(call, arguments.lock), arguments.reclaim, arguments.state};
  if (const Stat status = enroll(call, arguments.lock.caller_name, claim);
      status != Stat::granted) {
    co_return status;
  }
  fs::LockTable::OnGrant on_grant;
  if (arguments.block) {
    on_grant = call_back_on_grant(call.core, peer_of(call), arguments, call.is_message);
  }
  const fs::LockStatus status =
      table_to_change(call).lock(name_of(call), claim, wanted, *storage, std::move(on_grant));
  if (arguments.reclaim && status == fs::LockStatus::no_grace) {
    log_lost(call, "the grace period is over");
  } else if (arguments.reclaim && status == fs::LockStatus::denied) {
    log_lost(call, "another has taken it");
  }
  co_return status_of(status);
}

Task<Stat> serve::cancel(LockCall& call, const CancelArguments& arguments, Results& /*results*/) {
  const std::optional<fs::ByteRange> range = range_of(arguments.lock);
  // After a denial, Linux would unlock the bytes, and with them a shared lock that it has.
  if (!range || call.state.clients.in_grace()) {
    co_return range ? Stat::denied_grace_period : Stat::fbig;
  }
  const bool has_ended = table_to_change(call).cancel(name_of(call), owner_of(call, arguments.lock),
                                                      {kind_of(arguments.exclusive), *range});
  co_return has_ended ? Stat::granted : Stat::denied;
}

Task<Stat> serve::unlock(LockCall& call, const UnlockArguments& arguments, Results& /*results*/) {
  const std::optional<fs::ByteRange> range = range_of(arguments.lock);
  if (!range) {
    co_return Stat::fbig;
  }
  co_return status_of(
      table_to_change(call).unlock(name_of(call), owner_of(call, arguments.lock), *range));
}

Task<Stat> serve::share(LockCall& call, const ShareArguments& arguments,
                        ShareResults& /*results*/) {
  // It checks the file's type and the caller's rights.
  const Storage storage = co_await open_storage(call, fs::LockKind::shared);
  if (!storage) {
    co_return to_wire(storage.error());
  }
  const Share& wanted = arguments.share;
  fs::Claim claim{owner_of(call, wanted), arguments.reclaim};
  if (const Stat status = enroll(call, wanted.caller_name, claim); status != Stat::granted) {
    co_return status;
  }
  co_return status_of(table_to_change(call).share(
      name_of(call), claim, {permissions_of(wanted.access), permissions_of(wanted.deny)}));
}

Task<Stat> serve::unshare(LockCall& call, const ShareArguments& arguments,
                          ShareResults& /*results*/) {
  table_to_change(call).unshare(name_of(call), owner_of(call, arguments.share));
  co_return Stat::granted;
}

}  // namespace rdmarpc::nlm
