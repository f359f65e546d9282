#include "xprt/net/connection_limiter.h"

namespace rdmarpc::xprt {

ConnectionLimiter::Verdict ConnectionLimiter::admit(const Address& peer) {
  std::unique_lock lock(mutex_);
  if (connections_ >= max_connections_) {
    return {.refusal = "the server is at its connection limit"};
  }
  const auto client = clients_.try_emplace(peer.host_bytes()).first;
  if (client->second.connections >= max_per_address_) {
    return {.refusal = "its address is at the connection limit per address"};
  }
  // The least loaded shard is chosen, and equals take turns.
  size_t shard = next_shard_;
  for (size_t step = 1; step < loads_.size(); ++step) {
    const size_t other = (next_shard_ + step) % loads_.size();
    shard = loads_[other] < loads_[shard] ? other : shard;
  }
  next_shard_ = (shard + 1) % loads_.size();
  ++loads_[shard];
  ++connections_;
  ++client->second.connections;
  lock.unlock();
  const auto give_up_place = [self = shared_from_this(), client, shard](ClientQuota*) {
    self->release(client, shard);
  };
  return {{&client->second.quota, give_up_place}, shard};
}

void ConnectionLimiter::release(Clients::iterator client, size_t shard) {
  const std::lock_guard lock(mutex_);
  --loads_[shard];
  --connections_;
  if (--client->second.connections == 0) {
    clients_.erase(client);
  }
}

}  // namespace rdmarpc::xprt
