#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "rdmarpc/address.h"
#include "runtime/memory/client_quota.h"

namespace rdmarpc::xprt {

/// This counts connections in all, by address and by shard, and so decides whether and where a new
/// one lives. It must be owned by a shared_ptr, and may be used from any thread.
class ConnectionLimiter : public std::enable_shared_from_this<ConnectionLimiter> {
 public:
  struct Verdict {
    /// This holds the connection's place until it is let go. It is null if the connection is
    /// refused.
    std::shared_ptr<ClientQuota> quota;
    size_t shard = 0;
    const char* refusal = nullptr;
  };

  ConnectionLimiter(size_t shards, size_t max_connections, size_t max_per_address)
      : max_connections_(max_connections), max_per_address_(max_per_address), loads_(shards) {}

  Verdict admit(const Address& peer);

 private:
  struct Client {
    ClientQuota quota;
    size_t connections = 0;
  };
  using Clients = std::map<std::array<uint8_t, 16>, Client>;

  void release(Clients::iterator client, size_t shard);

  const size_t max_connections_;
  const size_t max_per_address_;
  std::mutex mutex_;
  Clients clients_;
  std::vector<size_t> loads_;
  size_t connections_ = 0;
  size_t next_shard_ = 0;
};

}  // namespace rdmarpc::xprt
