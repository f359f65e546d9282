#include "xprt/net/connection_limiter.h"

namespace rdmarpc::xprt {

// Handlers may hold the calls of a closed connection. An address's open connections and such closed
// ones together may reach this multiple of the limit per address.
constexpr size_t open_and_closed_factor = 16;

ConnectionLimiter::Verdict ConnectionLimiter::admit(const Address& peer) {
  std::unique_lock lock(mutex_);
  if (connections_ >= max_connections_) {
    return {.refusal = "the server is at its connection limit"};
  }
  const auto client = clients_.try_emplace(peer.host_bytes()).first;
  if (client->second.connections >= max_per_address_) {
    return {.refusal = "its address is at the connection limit per address"};
  }
  if (client->second.account_users >= open_and_closed_factor * max_per_address_) {
    return {.refusal = "handlers still hold the calls of too many of its closed connections"};
  }
  // The least loaded shard is chosen, and ties go round-robin.
  size_t shard = next_shard_;
  for (size_t step = 1; step < loads_.size(); ++step) {
    const size_t other = (next_shard_ + step) % loads_.size();
    shard = loads_[other] < loads_[shard] ? other : shard;
  }
  next_shard_ = (shard + 1) % loads_.size();
  ++loads_[shard];
  ++connections_;
  ++client->second.connections;
  ++client->second.account_users;
  lock.unlock();
  const std::shared_ptr<ClientAccount> account(
      &client->second.account,
      [self = shared_from_this(), client](ClientAccount*) { self->release_account(client); });
  // Capturing `account` keeps this limiter and the client's entry alive.
  const auto give_up_slot = [this, account, client, shard](void*) { release_slot(client, shard); };
  return {account, std::shared_ptr<void>(this, give_up_slot), shard};
}

void ConnectionLimiter::release_slot(Clients::iterator client, size_t shard) {
  const std::lock_guard lock(mutex_);
  --loads_[shard];
  --connections_;
  --client->second.connections;
}

void ConnectionLimiter::release_account(Clients::iterator client) {
  const std::lock_guard lock(mutex_);
  if (--client->second.account_users == 0) {
    clients_.erase(client);
  }
}

}  // namespace rdmarpc::xprt
