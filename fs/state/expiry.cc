// These functions end a client whose lease has run out when a request conflicts with its state.
#include "fs/state/lock_table.h"
#include "rdmarpc/error.h"

namespace rdmarpc::fs {

// The records are removed first. Otherwise a client could, after a restart, reclaim a lock that
// another client has held since.
bool LockTable::end_clients(const std::vector<std::shared_ptr<StateClient>>& clients) {
  try {
    clients_.end(clients);
  } catch (const Error& error) {
    log_(LogLevel::error, "{}", error.what());
    return false;
  }
  release([](const StateClient& client, uint32_t) { return client.has_ended.load(); });
  return true;
}

bool LockTable::end_if_expired(const std::shared_ptr<StateClient>& client) {
  const std::shared_ptr<Lease> lease = client ? client->lease() : nullptr;
  if (!lease || !lease->revoke_if_expired(Lease::Clock::now())) {
    return false;
  }
  log_(LogLevel::info, "{} has let its lease run out, and loses its state to another client",
       client->id.address.host());
  return end_clients({client});
}

void LockTable::end_expired_holders(const LockedFile& name, const LockOwner& owner,
                                    const RangeLock& wanted) {
  const auto holder = [&]() -> std::shared_ptr<StateClient> {
    const FileGuard guard(*this, name, FileGuard::IfAbsent::skip);
    const auto found = guard.file() ? conflict(*guard.file(), owner, wanted) : std::nullopt;
    return found ? found->owner.client : nullptr;
  };
  while (end_if_expired(holder())) {
  }
}

void LockTable::end_expired_sharers(const LockedFile& name, const LockOwner& owner,
                                    const Share& wanted) {
  while (end_if_expired(shares_.conflict(name, owner, wanted))) {
  }
}

LockStatus LockTable::share(const LockedFile& name, const Claim& claim, const Share& wanted) {
  end_expired_sharers(name, claim.owner, wanted);
  return share_at_once(name, claim, wanted);
}

LockStatus LockTable::share_at_once(const LockedFile& name, const Claim& claim,
                                    const Share& wanted) {
  const LockStatus status = admit(claim);
  return status == LockStatus::granted ? shares_.set(name, claim, wanted) : status;
}

}  // namespace rdmarpc::fs
