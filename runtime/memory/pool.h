// The server-wide memory budget, and the arenas that are charged to it. Shards take extents of the
// arenas for their slabs and give them back, so registered memory passes between shards without
// being registered again. The Pool never blocks: shards make and destroy the arenas, off their
// loops.
//
// Everything here may be used from any thread, and only is_contended() and the gauges are meant for
// a call's fast path.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/memory/shares.h"

namespace rdmarpc {

class Arena;
class ArenaStore;
class MemoryDomain;

using Arenas = std::vector<std::shared_ptr<Arena>>;

/// The part of an arena that one slab has.
struct Extent {
  std::shared_ptr<Arena> arena;
  std::span<std::byte> bytes;
};

class Pool {
 public:
  using Time = std::chrono::steady_clock::time_point;

  struct Options {
    size_t budget = 0;
    unsigned low_watermark = 0;  ///< In percent of the budget.
    unsigned high_watermark = 100;
    size_t max_message = 0;
  };

  /// A Member is one shard, as the pool sees it.
  class Member {
   public:
    /// The member may now be first in the wait queue, or should give back what it can spare. Called
    /// under the pool's lock, on any thread.
    virtual void wake() = 0;

   protected:
    ~Member() = default;
  };

  /// Bytes that count as used until this is destroyed.
  class Charge {
   public:
    Charge() = default;
    Charge(Charge&& other) noexcept;
    Charge& operator=(Charge&& other) noexcept;
    ~Charge();

    explicit operator bool() const { return pool_ != nullptr; }
    /// Moves `bytes` of this charge into a new one.
    Charge split(size_t bytes);

   private:
    friend Pool;
    enum class For { arena, evicted_arena, connection };

    Charge(Pool* pool, size_t bytes, For purpose) : pool_(pool), bytes_(bytes), for_(purpose) {}

    Pool* pool_ = nullptr;
    size_t bytes_ = 0;
    For for_ = For::arena;
  };

  /// The answer to a request for slabs.
  struct Supply {
    /// If this is false the member is in the wait queue, and gets only `evicted`.
    bool is_granted = false;
    std::vector<Extent> extents;
    /// The member is to make arenas for slabs of these sizes, and pass them to add().
    std::vector<size_t> missing;
    /// Unless this is 0, one large arena of this size should take the place of small ones.
    size_t large_size = 0;
    Charge charge;
    /// The member is to destroy these.
    Arenas evicted;
  };

  /// Throws InvalidArgument unless one largest call fits.
  explicit Pool(const Options& options);
  ~Pool();

  /// Divides a limit on locked memory between slabs and the connections' own buffers, lowering
  /// the budget if need be. Throws Error unless one largest call and one connection fit.
  void fit_to_locked_limit(size_t limit, size_t connection_bytes);

  /// For when a device refused memory that the budget allowed, since something else has taken from
  /// the same limit. The budget becomes what is in use, or least_budget() if that is more.
  void lower_budget();
  /// Undoes lower_budget(), to see whether the shortage has passed.
  void restore_budget();
  /// Returns the budget that one largest call needs.
  size_t least_budget() const { return least_budget_; }

  size_t budget() const { return budget_.load(std::memory_order_relaxed); }
  size_t used() const { return used_.load(std::memory_order_relaxed); }
  /// The budget as it is when it has not been lowered.
  size_t full_budget() const { return full_budget_.load(std::memory_order_relaxed); }
  size_t low_watermark() const { return percent_of(budget(), options_.low_watermark); }
  size_t high_watermark() const { return percent_of(budget(), options_.high_watermark); }

  Shares& shares() { return shares_; }

  void join(Member& member);
  void leave(Member& member);

  /// Whether the wait queue has any member.
  bool is_contended() const { return contended_.load(); }
  /// True if nobody is ahead of `member`. Otherwise `member` joins the wait queue.
  bool take_turn(Member& member);
  void end_turn(Member& member);

  /// A member opens a protection domain before it asks for slabs in it. A null domain stands for
  /// unregistered memory, and must be opened too.
  void open(const MemoryDomain* domain);
  /// Undoes one open(). If no member has the domain open any more, it returns the domain's arenas
  /// for the caller to deregister.
  Arenas close(const MemoryDomain* domain);

  /// Finds room for slabs of these sizes, all or none. `is_overdue` says that the shard's oldest
  /// request has already waited too long. The free gaps in large arenas then do not count against
  /// the budget, since the calls that use the rest of those arenas may never end.
  Supply supply(Member& member, const MemoryDomain* domain, std::span<const size_t> sizes,
                bool is_overdue);
  /// Takes in new arenas, and returns the extents that it then finds for slabs of these sizes.
  std::vector<Extent> add(const MemoryDomain* domain, Arenas made, std::span<const size_t> sizes);
  /// If the extent's domain may have been closed, the caller must keep a reference to the arena.
  void put_back(const Member& member, Extent extent, Time last_used);
  /// Returns the arenas above the low watermark that have been idle since `time`, to be destroyed.
  Arenas trim(Time time);
  /// Whether the free gaps in arenas that still hold slabs exceed both half of used() and the low
  /// watermark.
  bool is_sparse();

  /// Charges a connection's queues and locked buffers to the part of RLIMIT_MEMLOCK that is set
  /// aside for connections. The Charge is empty if they do not fit. Set `growth` when an existing
  /// connection adds buffers. Such a charge is refused if the total would pass half of that part,
  /// which leaves room for new connections.
  Charge charge_connection(size_t bytes, bool growth);

 private:
  /// This is exact, and cannot overflow.
  static size_t percent_of(size_t whole, size_t percent) {
    return whole / 100 * percent + whole % 100 * percent / 100;
  }

  size_t large_size_for(const MemoryDomain* domain, size_t slab) const;
  bool make_room(Supply& supply, const MemoryDomain* domain, bool is_overdue);
  Arenas evict_down_to(size_t bytes, Time idle_since);
  void refund(size_t bytes, Charge::For purpose);
  void enqueue(Member& member);
  void dequeue(Member& member);
  void wake_all_but(const Member& member);

  const Options options_;
  const size_t least_budget_;
  Shares shares_{*this};
  std::atomic<size_t> budget_;
  std::atomic<size_t> used_{0};
  std::atomic<bool> contended_{false};

  std::mutex mutex_;
  std::vector<Member*> members_;
  std::deque<Member*> wait_queue_;
  std::atomic<size_t> full_budget_;
  size_t locked_limit_ = SIZE_MAX;
  size_t connection_room_ = SIZE_MAX;
  size_t connection_bytes_ = 0;
  bool allows_large_arenas_ = true;
  /// This part of `used_` is about to be refunded.
  size_t evicted_bytes_ = 0;
  std::unique_ptr<ArenaStore>
      arenas_;  // The arenas are last, since destroying them calls refund().
};

/// RLIMIT_MEMLOCK, or SIZE_MAX if there is none or the kernel exempts this process.
size_t locked_memory_limit();

}  // namespace rdmarpc
