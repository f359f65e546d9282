#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>

#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs::posix {

/// Runs the flushes of one file, one at a time. A call needs a flush that begins after it has asked
/// for one. Those that ask during a flush wait without a thread, and one of them then runs the next
/// for all.
class FlushQueue {
 public:
  using Flush = Callback<Errc(bool data_only)>;

  /// It also fails if another flush fails meanwhile, since that flush may have consumed the error
  /// for this call's data.
  Task<Errc> flush(Context& context, bool data_only, IfAbandoned if_abandoned, Flush work);
  /// Flushes the data on behalf of no call. It does nothing while another flush runs.
  void try_flush(Flush work);

  uint64_t failures() const { return failures_; }

 private:
  /// One call's place in the queue, which it gives up when this ends.
  struct Request {
    Request(FlushQueue& owner, bool data_only);
    ~Request();
    Request(const Request&) = delete;
    Request& operator=(const Request&) = delete;

    FlushQueue& queue;
    uint64_t ticket = 0;
    uint64_t earlier_failures = 0;
    bool has_ended = false;
  };

  /// Runs the request's flush if it is due. Gives nothing if the request has to wait.
  std::optional<Errc> serve(Request& request, Flush& work);
  void register_waker(uint64_t ticket, Waker waker);
  /// Runs a flush for all tickets up to `last`, and wakes those that can go on. It returns with the
  /// lock released.
  Errc run(std::unique_lock<std::mutex>& lock, uint64_t last, bool data_only, Flush& work);

  std::mutex mutex_;  ///< It is never held across a disk wait.
  bool running_ = false;
  uint64_t last_ticket_ = 0;
  uint64_t last_served_ = 0;
  /// The last ticket that wants the attributes flushed too.
  uint64_t last_full_ticket_ = 0;
  std::atomic<uint64_t> failures_{0};
  Errc last_failure_ = Errc::ok;
  std::map<uint64_t, Waker> waiters_;
};

}  // namespace rdmarpc::fs::posix
