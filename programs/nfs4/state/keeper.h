// The Keeper does the work that is periodic or must wait for the disk: it ends clients, revokes
// delegations, and ends the grace period. One thread at a time may use it, and it blocks.
#pragma once

#include "programs/nfs4/state/client_table.h"

namespace rdmarpc::nfs4 {

class Keeper {
 public:
  /// A client whose lease has run out keeps its state for this long, unless something conflicts.
  static constexpr std::chrono::hours courtesy{1};
  /// A local process that tries for a lock without waiting cannot be seen, so locks end sooner.
  static constexpr std::chrono::minutes courtesy_for_locks{5};

  /// `clients`, `state` and `delegations` must outlive the Keeper.
  Keeper(ClientTable& clients, fs::LockState& state, fs::Delegations& delegations,
         Clock::duration lease)
      : clients_(clients), state_(state), delegations_(delegations), lease_(lease) {}

  void check(Clock::time_point now);
  /// Removes the records of clients that hold nothing, so that the next grace period does not wait
  /// for those clients.
  void finish();

 private:
  bool must_end(Client& client, Clock::time_point now);
  bool has_courtesy(const Client::MutableState& locked, Clock::duration overdue) const;
  void end(const std::vector<std::shared_ptr<Client>>& ending);
  void revoke_delegations(Client& client, Clock::time_point now);
  void cancel_old_waits(Client& client, Clock::time_point now);
  void update_record(Client& client, Clock::time_point unused_since);

  ClientTable& clients_;
  fs::LockState& state_;
  fs::Delegations& delegations_;
  const Clock::duration lease_;
  /// The last time at which the grace period was seen to be in force.
  Clock::time_point grace_seen_at_;
  /// These delegations have been revoked, and end once their client's record has gone.
  std::map<uint64_t, std::vector<fs::Delegations::File>> revoked_;
  /// The files that local processes wait to lock. A check() reads them at most once.
  std::set<uint64_t> awaited_inodes_;
  bool has_read_waiters_ = false;
  BoundedLog log_;
};

}  // namespace rdmarpc::nfs4
