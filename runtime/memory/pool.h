// The server-wide memory budget. It holds no memory: shards take Charges against it, and map
// slabs to match. Everything here may be used from any thread, and only is_contended() and the
// gauges are meant for a steady call's path.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/memory/shares.h"

namespace rdmarpc {

class Pool {
 public:
  struct Options {
    size_t budget = 0;
    unsigned low_watermark = 0;  ///< In percent of the budget.
    unsigned high_watermark = 100;
    size_t max_message = 0;
  };

  /// A Member is one shard, as the pool sees it.
  class Member {
   public:
    /// Its turn may have come, or it should give back what it can spare. Called under the pool's
    /// lock, on any thread.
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
    Charge(Pool* pool, size_t bytes, bool for_slabs)
        : pool_(pool), bytes_(bytes), for_slabs_(for_slabs) {}

    Pool* pool_ = nullptr;
    size_t bytes_ = 0;
    bool for_slabs_ = true;
  };

  /// Throws InvalidArgument unless one largest call fits.
  explicit Pool(const Options& options);

  /// Divides a limit on locked memory between slabs and the connections' own buffers, lowering
  /// the budget if need be. Throws Error unless one largest call and one connection fit.
  void fit_to_locked_limit(size_t limit, size_t connection_bytes);

  /// For when a device refused memory that the budget allowed, since something else has taken from
  /// the same limit. The budget becomes what is in use, or least_budget() if that is more.
  void lower_budget();
  /// Undoes that, to see whether the shortage has passed.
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

  /// Whether some member waits in line.
  bool is_contended() const { return contended_.load(); }
  /// True if nobody is ahead of `member`. Otherwise it waits in line.
  bool take_turn(Member& member);
  /// For slabs. If they do not fit yet, the charge is empty and the member waits in line.
  Charge charge(Member& member, size_t bytes);
  void end_turn(Member& member);

  /// For a connection's queues and locked buffers; empty if they do not fit. Growth may take only
  /// half of the room, to leave some for new connections.
  Charge charge_connection(size_t bytes, bool growth);

 private:
  /// This is exact, and cannot overflow.
  static size_t percent_of(size_t whole, size_t percent) {
    return whole / 100 * percent + whole % 100 * percent / 100;
  }

  void refund(size_t bytes, bool for_slabs);
  void wait_in_line(Member& member);
  void step_out_of_line(Member& member);
  void wake_all_but(const Member& member);

  const Options options_;
  const size_t least_budget_;
  Shares shares_{*this};
  std::atomic<size_t> budget_;
  std::atomic<size_t> used_{0};
  std::atomic<bool> contended_{false};

  std::mutex mutex_;
  std::vector<Member*> members_;
  std::deque<Member*> line_;
  std::atomic<size_t> full_budget_;
  size_t locked_limit_ = SIZE_MAX;
  size_t connection_room_ = SIZE_MAX;
  size_t connection_bytes_ = 0;
};

/// RLIMIT_MEMLOCK, or SIZE_MAX if there is none or the kernel exempts this process.
size_t locked_memory_limit();

}  // namespace rdmarpc
