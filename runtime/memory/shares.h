// How the pool's budget is shared out between clients and storage domains. Any thread may use it,
// and a call takes the lock only to wait, or to free memory that another call waits for.
//
// Each limit is a multiple of what is free, so that one holder gets much of an idle pool, several
// get equal parts, and some is always left:
//
//   a client in one domain   what is free, or twice that for the first call of a connection
//   a client in all          three times that, except for its first call in each domain
//   a domain                 three times that, or four for a client's first call in it
//
// The last eighth is only for a client's first call in a domain, and half of that is emergency
// memory for small calls that the limits refuse. Clients take turns at whatever is freed. The
// limits are soft, since two threads may pass them at once. The Pool enforces the hard limit.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/list.h"
#include "rdmarpc/callback.h"
#include "runtime/memory/allowance.h"

namespace rdmarpc {

struct MemoryAccount {
  std::atomic<size_t> bytes{0};
  /// These bytes are emergency memory, and are not part of `bytes`.
  std::atomic<size_t> emergency_bytes{0};
  /// A call waits because of this account's limit, and later ones must not overtake it.
  std::atomic<bool> has_waiters{false};
};

/// The memory that one call has been allowed.
struct Share {
  size_t bytes = 0;
  bool is_from_emergency = false;
  bool counts_for_storage_domain = false;
};

class ClientAccount;
class Pool;

/// One connection's use of one storage domain. The connection owns it, and must call
/// Shares::leave() before destroying it.
struct Claimant : ListHook<> {
  std::shared_ptr<ClientAccount> client;
  /// This is null for calls that name no domain.
  std::shared_ptr<MemoryAccount> domain;
  std::shared_ptr<MemoryAccount> client_in_domain;
  std::atomic<size_t> calls{0};
  /// Called under the lock, on any thread, when Shares::collect() has something for it.
  Callback<void()> notify;

  // The lock guards these two.
  size_t wanted = 0;
  std::optional<Share> granted;
};

/// What one client address holds, over all of its connections and their shards.
class ClientAccount : public MemoryAccount, public ListHook<> {
 public:
  // These count the client's use of the heap budgets, which are separate from the pool.
  Allowance::Account stream_buffers;
  /// These replies were built on the heap, because the pool took back their parked call's block.
  Allowance::Account parked_reply_copies;

 private:
  friend class Shares;

  std::map<uint64_t, std::weak_ptr<MemoryAccount>> by_domain_;
  List<Claimant> waiting_;
};

class Shares {
 public:
  explicit Shares(const Pool& pool) : pool_(pool) {}

  /// Sets the claimant's `domain` and `client_in_domain` accounts. Its `client` must be set
  /// already. Domain 0 stands for none.
  void enrol(Claimant& claimant, uint64_t domain);

  /// Without a result, the claimant is queued, and must not ask again until collect() has returned
  /// its share.
  std::optional<Share> take(Claimant& claimant, size_t bytes);
  std::optional<Share> collect(Claimant& claimant);
  void leave(Claimant& claimant);

  // If these three return true, the caller must have serve_waiting() run.

  /// The call has been answered. Its memory counts only against its client from here on.
  [[nodiscard]] bool end_in_domain(Claimant& claimant, Share& share);
  [[nodiscard]] bool give_back_part(Claimant& claimant, Share& share, size_t bytes);
  [[nodiscard]] bool give_back(Claimant& claimant, Share& share);
  void serve_waiting();

  bool has_waiting() const { return has_waiting_; }
  size_t bytes() const { return total_.bytes + total_.emergency_bytes; }

 private:
  struct Obstacle {
    MemoryAccount* account = nullptr;
    /// The free bytes at which this limit would admit the call.
    size_t free_needed = 0;
  };

  size_t emergency_size() const;
  Obstacle find_obstacle(Claimant& claimant, size_t bytes);
  bool emergency_has_room(const Claimant& claimant, size_t bytes) const;
  std::optional<Share> try_take(Claimant& claimant, size_t bytes, Obstacle& obstacle);
  std::optional<Share> take_or_enqueue(Claimant& claimant, size_t& serve_below);
  void serve_locked();
  void dequeue(Claimant& claimant);

  const Pool& pool_;
  MemoryAccount total_;
  /// A waiting call may fit once the total is below this value. It is SIZE_MAX while the wait queue
  /// is being examined, so that no release of memory is missed.
  std::atomic<size_t> serve_below_{0};
  std::atomic<bool> has_waiting_{false};

  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<MemoryAccount>> domains_;
  /// The clients that have waiting calls, in round-robin order.
  List<ClientAccount> waiting_clients_;
  /// The accounts whose limits calls wait for. A waiting claimant keeps each one alive.
  std::vector<MemoryAccount*> accounts_with_waiters_;
};

}  // namespace rdmarpc
