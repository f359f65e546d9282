#include "programs/nfs4/state/keeper.h"

#include <algorithm>
#include <fstream>

#include "fs/state/local_waiters.h"
#include "rdmarpc/error.h"

namespace rdmarpc::nfs4 {

void Keeper::check(Clock::time_point now) {
  if (state_.clients.in_grace()) {
    grace_seen_at_ = now;
  }
  has_read_waiters_ = false;
  std::vector<std::shared_ptr<Client>> ending;
  for (const ClientTable::Listed& listed : clients_.list()) {
    Client& client = *listed.client;
    if (must_end(client, now)) {
      ending.push_back(listed.client);
      continue;
    }
    revoke_delegations(client, now);
    cancel_old_waits(client, now);
    update_record(client, now - fs::Clients::linger);
    client.backchannel().retry();
  }
  end(ending);
  state_.clients.expire(now);
  if (!state_.clients.in_grace()) {
    delegations_.awaits_reclaims = false;
  }
}

void Keeper::finish() {
  const Clock::time_point now = Clock::now();
  check(now);
  if (!state_.clients.in_grace()) {
    for (const ClientTable::Listed& listed : clients_.list()) {
      update_record(*listed.client, now);
    }
    state_.clients.expire(Clock::now() + fs::Clients::linger);
  }
}

bool Keeper::has_courtesy(const Client::MutableState& locked, Clock::duration overdue) const {
  if (locked.stateids.count(State::Kind::lock) == 0) {
    return !locked.stateids.empty() && locked.recalls.empty() && overdue < courtesy;
  }
  const auto is_awaited = [&](const auto& item) {
    const State& state = item.second;
    return state.kind == State::Kind::lock && awaited_inodes_.contains(state.file->name.inode);
  };
  return locked.recalls.empty() && overdue < courtesy_for_locks &&
         std::ranges::none_of(locked.stateids.all(), is_awaited);
}

bool Keeper::must_end(Client& client, Clock::time_point now) {
  if (client.has_ended()) {
    return true;
  }
  const Clock::duration overdue = client.lease()->overdue(now);
  if (overdue <= Clock::duration()) {
    return false;
  }
  if (!std::exchange(has_read_waiters_, true)) {
    std::ifstream table("/proc/locks");
    awaited_inodes_ = fs::inodes_with_waiters(table);
  }
  const Client::Locked locked = client.mutable_state();
  // A client that may still reclaim keeps that right for the whole grace period.
  const bool may_reclaim =
      locked->record && !locked->has_finished_reclaiming && state_.clients.in_grace();
  return !may_reclaim && !has_courtesy(*locked, overdue) && client.lease()->revoke_if_expired(now);
}

void Keeper::end(const std::vector<std::shared_ptr<Client>>& ending) {
  std::vector<std::shared_ptr<fs::StateClient>> records;
  for (const std::shared_ptr<Client>& client : ending) {
    if (const Client::Locked locked = client->mutable_state(); locked->record) {
      records.push_back(locked->record);
    }
  }
  if (!records.empty() && !state_.locks.end_clients(records)) {
    return;
  }
  for (const std::shared_ptr<Client>& client : ending) {
    clients_.remove(*client);
    for (const fs::Delegations::File& file : revoked_[client->number()]) {
      delegations_.end(file, client->number());
    }
    revoked_.erase(client->number());
    // The files are released without the client's lock.
    const Stateids states = std::exchange(client->mutable_state()->stateids, Stateids(0));
    for (const auto& [number, state] : states.all()) {
      if (state.kind == State::Kind::delegation) {
        delegations_.end(state.file->delegation_key, client->number());
      }
    }
  }
}

// The time to return a delegation starts after the grace period, since until then a client cannot
// turn the delegation into opens and locks.
void Keeper::revoke_delegations(Client& client, Clock::time_point now) {
  const Client::Locked locked = client.mutable_state();
  std::erase_if(locked->recalls, [&](const auto& recall) {
    if (now < std::max(recall.second, grace_seen_at_) + lease_) {
      return false;
    }
    State& state = *locked->stateids.find(recall.first);
    state.is_revoked = true;
    ++locked->revoked_delegations;
    revoked_[client.number()].push_back(state.file->delegation_key);
    client.backchannel().cancel_recall(recall.first);
    log_(LogLevel::warning, "{} did not return its delegation of inode {} of {}, and has lost it",
         client.identity().sender.host.host(), state.file->name.inode,
         escaped(state.file->name.export_path));
    return true;
  });
}

// A client that still waits asks again within a lease.
void Keeper::cancel_old_waits(Client& client, Clock::time_point now) {
  std::vector<AwaitedLock> old;
  std::erase_if(client.mutable_state()->awaited_locks, [&](const auto& item) {
    const bool is_old = item.second.asked_at + lease_ < now;
    if (is_old) {
      old.push_back(item.second);
    }
    return is_old;
  });
  for (const AwaitedLock& awaited : old) {
    state_.locks.cancel(awaited.file, awaited.owner, awaited.lock);
  }
}

// A client must not reclaim a revoked delegation, so the client has no record until it frees that
// stateid.
void Keeper::update_record(Client& client, Clock::time_point unused_since) {
  const auto revoked = revoked_.find(client.number());
  std::shared_ptr<fs::StateClient> record;
  bool is_wanted = false;
  {
    const Client::Locked locked = client.mutable_state();
    if (locked->stateids.empty() && locked->last_open_at <= unused_since &&
        revoked == revoked_.end() && !state_.clients.in_grace()) {
      locked->record.reset();
    }
    record = locked->record;
    is_wanted = locked->revoked_delegations == 0 && revoked == revoked_.end() &&
                (locked->has_finished_reclaiming || (record && record->is_recorded));
  }
  try {
    if (record && record->is_recorded != is_wanted) {
      state_.clients.set_recorded(*record, is_wanted);
      client.mutable_state()->cannot_be_recorded = false;
    }
  } catch (const Error& error) {
    log_(LogLevel::error, "{}", error.what());
    client.mutable_state()->cannot_be_recorded = true;
    return;
  }
  if (revoked != revoked_.end()) {
    for (const fs::Delegations::File& file : revoked->second) {
      delegations_.end(file, client.number());
    }
    revoked_.erase(revoked);
  }
}

}  // namespace rdmarpc::nfs4
