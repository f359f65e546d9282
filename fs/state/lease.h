#pragma once

#include <atomic>
#include <chrono>

namespace rdmarpc::fs {

/// How long a client may stay silent before its state gives way to others. Any thread may use it.
class Lease {
 public:
  using Clock = std::chrono::steady_clock;

  Lease(Clock::duration length, Clock::time_point now) : length_(length), end_(now + length) {}

  /// Returns false if the lease has been revoked, which is final.
  bool renew(Clock::time_point now) {
    Clock::time_point end = end_;
    while (end != revoked && !end_.compare_exchange_weak(end, now + length_)) {
    }
    return end != revoked;
  }

  /// A lease does not run out between begin_call() and end_call(), so that no call outlasts its
  /// client's locks.
  void begin_call() { ++calls_; }
  void end_call(Clock::time_point now) {
    renew(now);
    --calls_;
  }

  bool is_revoked() const { return end_.load() == revoked; }
  /// Returns the time since the lease ran out, which is zero or less while the lease is valid.
  Clock::duration overdue(Clock::time_point now) const {
    const Clock::time_point end = end_;
    return end == revoked ? Clock::duration::max() : now - end;
  }
  /// Returns whether the lease is revoked, by this call or an earlier one.
  bool revoke_if_expired(Clock::time_point now) {
    const bool is_idle = calls_ == 0;
    Clock::time_point end = end_;
    return end == revoked || (is_idle && end < now && end_.compare_exchange_strong(end, revoked));
  }
  void revoke() { end_ = revoked; }

 private:
  static constexpr Clock::time_point revoked = Clock::time_point::min();

  const Clock::duration length_;
  std::atomic<Clock::time_point> end_;
  std::atomic<unsigned> calls_{0};
};

}  // namespace rdmarpc::fs
