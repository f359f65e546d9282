// How clients come and go (RFC 8881 18.35). client_sessions.cc has their sessions.
#include "programs/nfs4/state/client_table.h"

#include <sodium.h>

#include <algorithm>

namespace rdmarpc::nfs4 {

ClientTable::Entry* ClientTable::find(uint64_t id) {
  const auto found = entries_.find(id);
  return found == entries_.end() || found->second.client->has_ended() ? nullptr : &found->second;
}

std::vector<ClientTable::Entry*> ClientTable::with_owner(const std::string& owner) {
  std::vector<Entry*> found;
  for (auto [next, end] = ids_by_owner_.equal_range(owner); next != end; ++next) {
    if (Entry* entry = find(next->second)) {
      found.push_back(entry);
    }
  }
  return found;
}

Stat ClientTable::exchange_id(ClientIdentity identity, bool is_update, ExchangeResults& results) {
  const std::lock_guard lock(mutex_);
  const std::vector<Entry*> same_owner = with_owner(identity.owner);
  Entry* entry = nullptr;
  Stat mismatch = Stat::noent;
  for (Entry* other : same_owner) {
    const ClientIdentity& known = other->client->identity();
    if (!other->is_confirmed() || !identity.sender.may_join(known.sender)) {
      continue;
    }
    if (known.sender.uid == identity.sender.uid && known.verifier == identity.verifier) {
      entry = other;
    }
    mismatch = known.sender.uid != identity.sender.uid ? Stat::perm : Stat::not_same;
  }
  if (entry == nullptr) {
    Stat status = is_update ? mismatch : resolve_owner_conflicts(identity, same_owner);
    status = failed(status) ? status : add(std::move(identity), entry);
    if (failed(status)) {
      return status;
    }
  }
  results.client_id = entry->client->id();
  results.sequence = entry->next_sequence();
  results.flags = entry->is_confirmed() ? ExchangeResults::is_confirmed : 0;
  return Stat::ok;
}

// The state of a client that has only restarted stays until its successor is confirmed.
Stat ClientTable::resolve_owner_conflicts(const ClientIdentity& identity,
                                          const std::vector<Entry*>& same_owner) {
  for (Entry* other : same_owner) {
    Client& client = *other->client;
    if (!identity.sender.may_replace(client.identity().sender)) {
      continue;
    }
    if (!other->is_confirmed()) {
      erase(*other);
    } else if (client.identity().sender.uid != identity.sender.uid) {
      if (other->sessions.empty() && client.mutable_state()->stateids.empty()) {
        client.lease()->revoke();
      } else if (!client.lease()->revoke_if_expired(Clock::now())) {
        return Stat::clid_inuse;
      }
    }
  }
  return Stat::ok;
}

Stat ClientTable::add(ClientIdentity identity, Entry*& added) {
  const Sender sender = identity.sender;
  const auto use = hosts_.find(sender.group());
  const bool host_is_full = use != hosts_.end() && use->second.clients >= limits_.clients_for_host;
  if (host_is_full || entries_.size() >= limits_.clients) {
    log_(LogLevel::warning, "a new NFSv4 client at {} must wait: {} {} already", sender.host.host(),
         host_is_full ? "that address has" : "there are",
         host_is_full ? limits_.clients_for_host : limits_.clients);
    end_longest_expired(host_is_full ? &sender : nullptr);
    return Stat::delay;
  }
  // Whoever knows the id can make a session, so it must not be guessed.
  uint64_t id = 0;
  while (id == 0 || entries_.contains(id)) {
    randombytes_buf(&id, sizeof id);
  }
  added = &entries_[id];
  added->client = std::make_shared<Client>(id, next_number_++, std::move(identity), lease_);
  ids_by_owner_.emplace(added->client->identity().owner, id);
  ++hosts_[sender.group()].clients;
  return Stat::ok;
}

bool ClientTable::end_an_expired_client() {
  const std::lock_guard lock(mutex_);
  return end_longest_expired(nullptr);
}

bool ClientTable::end_longest_expired(const Sender* sender) {
  const Clock::time_point now = Clock::now();
  fs::Lease* longest = nullptr;
  for (const auto& [id, entry] : entries_) {
    fs::Lease& lease = *entry.client->lease();
    if ((sender == nullptr || entry.client->identity().sender.group() == sender->group()) &&
        (longest == nullptr || lease.overdue(now) > longest->overdue(now))) {
      longest = &lease;
    }
  }
  return longest != nullptr && longest->revoke_if_expired(now);
}

void ClientTable::confirm(Entry& entry, uint32_t minor_version) {
  const ClientIdentity& identity = entry.client->identity();
  for (const Entry* other : with_owner(identity.owner)) {
    const ClientIdentity& earlier = other->client->identity();
    if (other == &entry || !other->is_confirmed() || earlier.sender.uid != identity.sender.uid) {
      continue;
    }
    if (identity.sender.may_replace(earlier.sender)) {
      other->client->lease()->revoke();
    } else {
      log_(LogLevel::info, "NFSv4 clients at {} and {} both call themselves '{}'",
           earlier.sender.host.host(), identity.sender.host.host(),
           escaped(identity.owner.substr(0, 100)));
    }
  }
  entry.minor_version = minor_version;
}

Stat ClientTable::destroy_client(uint64_t id) {
  const std::lock_guard lock(mutex_);
  Entry* const entry = find(id);
  if (entry == nullptr) {
    return Stat::stale_clientid;
  }
  if (!entry->sessions.empty() || !entry->client->mutable_state()->stateids.empty()) {
    return Stat::clientid_busy;
  }
  entry->client->lease()->revoke();
  return Stat::ok;
}

std::vector<ClientTable::Listed> ClientTable::list() const {
  const std::lock_guard lock(mutex_);
  std::vector<Listed> listed;
  listed.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) {
    listed.push_back({entry.client, entry.sessions.size(), entry.minor_version});
  }
  return listed;
}

void ClientTable::remove(const Client& client) {
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(client.id()); found != entries_.end()) {
    erase(found->second);
  }
}

void ClientTable::erase(Entry& entry) {
  while (!entry.sessions.empty()) {
    remove_session(entry, SessionId(entry.sessions.back()->id));
  }
  const std::shared_ptr<Client> client = entry.client;
  const auto [first, last] = ids_by_owner_.equal_range(client->identity().owner);
  ids_by_owner_.erase(
      std::find_if(first, last, [&](const auto& item) { return item.second == client->id(); }));
  const auto use = hosts_.find(client->identity().sender.group());
  if (--use->second.clients == 0) {
    hosts_.erase(use);
  }
  entries_.erase(client->id());
}

}  // namespace rdmarpc::nfs4
