// One shard's slabs, and its calls that wait for memory. Used only on the shard's loop.
//
// A ShardPool owns its slabs, and keeps the spare ones in a SlabCache for each protection domain.
// When memory is short they go back to the Pool, still registered, for other shards of that domain.
// On an iWARP device every connection has a domain, so there memory serves one peer and then goes
// back to the system. A call may outlast the last connection of its domain: its arena is then
// deregistered at once, and freed when the call ends.
#pragma once

#include <array>
#include <map>
#include <string>

#include "runtime/counters.h"
#include "runtime/loop.h"
#include "runtime/memory/slab.h"

namespace rdmarpc {

struct SlabCache : ListHook<> {
  std::shared_ptr<MemoryDomain> domain;
  std::array<List<Block>, size_classes> free;
  List<Slab> slabs;
  size_t users = 0;
};

/// All the memory of one call, granted at once. A holder never asks for more, so whoever waits
/// is waiting only for calls that can finish.
class Reservation : public ListHook<> {
 public:
  enum Part { arguments, reply };

  /// The size is 0 for a part that is not needed.
  std::array<size_t, 2> sizes{};
  std::array<Block*, 2> blocks{};
  /// This has no bytes until the reservation is admitted, and is then charged to `claimant`.
  Share share;
  Claimant* claimant = nullptr;

  bool is_waiting_for_memory() const { return is_linked(); }

  virtual void granted() = 0;
  /// The system refused memory that the budget allowed.
  virtual void denied(const std::string& reason) = 0;

 protected:
  ~Reservation() = default;

 private:
  friend class ShardPool;
  SlabCache* cache_ = nullptr;
};

class ShardPool final : private Pool::Member, private PostedWork {
 public:
  ShardPool(Pool& pool, Loop& loop, Counters& counters);
  /// The loop must be closed by now.
  ~ShardPool();

  Pool& pool() const { return pool_; }
  Shares& shares() const { return pool_.shares(); }
  /// Serves the calls that wait for a share, once, at the end of this pass of the loop.
  void serve_shares_soon() { serve_shares_.schedule(loop_); }

  /// The protection `domain` is null for memory that needs no registration.
  SlabCache& open(const std::shared_ptr<MemoryDomain>& domain);
  /// Undoes one open(). The caller must have no waiting reservation, and no posted work request
  /// that uses the cache's blocks.
  void close(SlabCache& cache);

  /// Returns true with the blocks in place. Otherwise the reservation waits its turn, and gets
  /// granted() or denied() later. With `may_overtake`, it does not wait behind reservations that
  /// need new slabs.
  bool reserve(SlabCache& cache, Reservation& reservation, bool may_overtake);
  /// Gives back the blocks, or stops waiting for them.
  void release(Reservation& reservation);
  void release(Reservation& reservation, Reservation::Part part);

  size_t blocks_in_use() const { return blocks_in_use_; }

 private:
  struct Growth;

  void wake() override;
  void run() override;

  bool take(Reservation& reservation);
  Block* take_block(SlabCache& cache, size_t size);
  void put_back(Block& block);
  void serve();
  bool grow(Reservation& first);
  void grown(Growth& growth);
  void add_slabs(SlabCache& cache, std::vector<unsigned>& classes, std::vector<Extent> extents);
  void grant_first();
  /// Gives the Pool every spare slab, and returns whether there was any.
  bool return_spare_slabs();
  void hand_back(Slab& slab, TimePoint last_used);
  void discard_orphan(Slab& slab);
  void destroy(Arenas arenas);
  void trim();

  Pool& pool_;
  Loop& loop_;
  Counters& counters_;
  std::map<const MemoryDomain*, SlabCache> caches_;
  /// This lists the caches in order of creation. `caches_` is ordered by pointer, which differs
  /// between runs of a simulation with the same seed.
  List<SlabCache> caches_by_age_;
  List<Slab> orphans_;
  List<Reservation> waiting_;
  size_t blocks_in_use_ = 0;
  bool growing_ = false;
  /// The wait queue has not advanced for so long that the calls which hold the memory may be stuck.
  bool is_overdue_ = false;
  /// This is the first waiting reservation, once its wait has been counted.
  const Reservation* counted_ = nullptr;
  std::atomic<bool> woken_{false};
  Deferred serve_;
  Deferred serve_shares_{[this] { shares().serve_waiting(); }};
  Timer trim_;
  Timer overdue_;
};

}  // namespace rdmarpc
