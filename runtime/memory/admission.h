// An Admission obtains pool memory for one connection. A reservation first waits for its share of
// the budget, and then for blocks from the shard's pool. The reservations of one storage domain
// keep their order, and do not delay those of another storage domain. An Admission is used only on
// the shard's loop.
#pragma once

#include "runtime/memory/shard_pool.h"

namespace rdmarpc {

/// A connection's reservations in one storage domain. Its Admission owns it, and so does a
/// notification that is on its way to the loop.
struct AdmissionQueue : Claimant, std::enable_shared_from_this<AdmissionQueue> {
  uint64_t storage_domain = 0;
  List<Reservation> waiting;
  bool is_stopped = false;
};

class Admission {
 public:
  Admission(ShardPool& memory, Loop& loop, Counters& counters,
            std::shared_ptr<ClientAccount> client);
  ~Admission() { stop(); }

  ClientAccount& client() const { return *client_; }

  /// Blocks are registered in the protection domain, unless it is null. Call this before any
  /// reserve().
  void open_cache(const std::shared_ptr<MemoryDomain>& protection) {
    cache_ = &memory_.open(protection);
  }
  /// No work that uses the blocks may be posted any more.
  void close_cache();
  bool needs_registration() const { return cache_ != nullptr && cache_->domain != nullptr; }

  /// Returns true with the blocks in place. Otherwise the reservation gets granted() or denied().
  bool reserve(Reservation& reservation, uint64_t storage_domain);
  /// The call has been answered, so its blocks no longer count against its storage domain.
  void answered(Reservation& reservation);
  /// Gives back the block for the reply, and keeps that of the arguments.
  void release_reply(Reservation& reservation);
  /// Gives back the blocks. A reservation that still waits may be released only after stop().
  void release(Reservation& reservation) {
    if (reservation.share.bytes != 0) {
      give_back(reservation);
    }
    reservation.unlink();
  }
  /// Stops admitting the reservations that wait for their share.
  void stop();

 private:
  AdmissionQueue& queue_for(uint64_t storage_domain);
  bool take_blocks(AdmissionQueue& queue, Reservation& reservation, const Share& share);
  void give_back(Reservation& reservation);
  void admit_waiting(AdmissionQueue& queue);

  ShardPool& memory_;
  Loop& loop_;
  Counters& counters_;
  const std::shared_ptr<ClientAccount> client_;
  SlabCache* cache_ = nullptr;
  std::vector<std::shared_ptr<AdmissionQueue>> queues_;
};

}  // namespace rdmarpc
