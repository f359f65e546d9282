// The finished calls of one route, kept with their buffers so that calls allocate nothing in the
// steady state. They come back from whichever thread destroys their Result, and are freed with the
// route.
//
// No other route gets them, so a server cannot make another server's reply, left in a buffer,
// appear to be its own.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "runtime/memory/allowance.h"

namespace rdmarpc::svc {

class OutgoingCall;

/// Neither function waits for another thread, which the child of a fork might not have.
class CallCache {
 public:
  /// The calls of all caches in the process count against this budget, even while they are being
  /// reused.
  static Allowance::Account budget;
  /// A cached call is freed once this many calls of take() have not needed it.
  static constexpr size_t trim_period = 4096;

  /// Returns null if there is none just now.
  std::unique_ptr<OutgoingCall> take();
  void put(std::unique_ptr<OutgoingCall> call);

 private:
  /// Nobody waits for this lock, so it needs half the atomic operations of a std::mutex.
  class TryLock {
   public:
    bool try_lock() { return !is_held_.test_and_set(std::memory_order_acquire); }
    void unlock() { is_held_.clear(std::memory_order_release); }

   private:
    std::atomic_flag is_held_;
  };

  TryLock lock_;
  /// The call that has been unused longest is first.
  std::vector<std::unique_ptr<OutgoingCall>> calls_;
  size_t takes_ = 0;
  /// The fewest calls that the cache has held in this period.
  size_t unneeded_ = 0;
};

}  // namespace rdmarpc::svc
