// One connection's way to pool memory. A reservation first waits for room in its client's quota,
// and then for blocks from the shard's pool. It is used only on the shard's loop.
#pragma once

#include "runtime/memory/client_quota.h"
#include "runtime/memory/shard_pool.h"

namespace rdmarpc {

class Admission {
 public:
  Admission(ShardPool& memory, Loop& loop, Counters& counters, std::shared_ptr<ClientQuota> quota);

  /// Blocks are registered in `domain`, unless that is null. This comes before any reserve().
  void join_domain(const std::shared_ptr<MemoryDomain>& domain) { arena_ = &memory_.open(domain); }
  /// No work that uses the blocks may be posted any more.
  void leave_domain();
  bool needs_registration() const { return arena_ != nullptr && arena_->domain != nullptr; }

  /// Returns true with the blocks in place. Otherwise the reservation gets granted() or denied().
  bool reserve(Reservation& reservation);
  /// Gives back the blocks, or stops waiting for them.
  void release(Reservation& reservation) {
    if (reservation.quota_bytes != 0) {
      give_back(reservation);
    }
    reservation.unlink();
  }
  /// Those that wait for the quota are not admitted any more.
  void stop();

 private:
  bool take_quota(Reservation& reservation);
  void give_back(Reservation& reservation);
  void admit_waiting();

  ShardPool& memory_;
  Loop& loop_;
  Counters& counters_;
  const std::shared_ptr<ClientQuota> quota_;
  Arena* arena_ = nullptr;
  /// The number of reservations that count against the quota.
  size_t admitted_ = 0;
  bool stopped_ = false;
  List<Reservation> over_quota_;
  Deferred admit_{[this] { admit_waiting(); }};
  const std::shared_ptr<ClientQuota::Waiter> waiter_;
};

}  // namespace rdmarpc
