#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "rdmarpc/address.h"
#include "runtime/memory/shares.h"

namespace rdmarpc::xprt {

/// This counts connections in all, by address and by shard, and so decides whether and where a new
/// one lives. It must be owned by a shared_ptr, and may be used from any thread.
class ConnectionLimiter : public std::enable_shared_from_this<ConnectionLimiter> {
 public:
  struct Verdict {
    /// The connection keeps this until its last call has ended. It is null if the connection is
    /// refused.
    std::shared_ptr<ClientAccount> account;
    /// The connection counts against the limits until it lets go of this.
    std::shared_ptr<void> limit_slot;
    size_t shard = 0;
    const char* refusal = nullptr;
  };

  ConnectionLimiter(size_t shards, size_t max_connections, size_t max_per_address)
      : max_connections_(max_connections), max_per_address_(max_per_address), loads_(shards) {}

  Verdict admit(const Address& peer);

 private:
  struct Client {
    ClientAccount account;
    size_t connections = 0;
    /// This counts the open connections, and the closed ones that still have a call in a handler.
    size_t account_users = 0;
  };
  using Clients = std::map<std::array<uint8_t, 16>, Client>;

  void release_slot(Clients::iterator client, size_t shard);
  void release_account(Clients::iterator client);

  const size_t max_connections_;
  const size_t max_per_address_;
  std::mutex mutex_;
  Clients clients_;
  std::vector<size_t> loads_;
  size_t connections_ = 0;
  size_t next_shard_ = 0;
};

}  // namespace rdmarpc::xprt
