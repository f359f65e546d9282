#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs::posix {

/// A lock that may be held across a disk wait, since its waiters hold no thread. They get it in
/// the order in which they came.
class AsyncMutex {
 public:
  /// Any thread may destroy a Lock, but not inside an ActAs scope, since unlocking can start a
  /// worker, which would inherit the caller's ids.
  class Lock {
   public:
    Lock(Lock&& other) noexcept
        : mutex_(std::exchange(other.mutex_, nullptr)), ticket_(other.ticket_) {}
    Lock& operator=(Lock&&) = delete;
    ~Lock();

   private:
    friend AsyncMutex;

    Lock(AsyncMutex& mutex, uint64_t ticket) : mutex_(&mutex), ticket_(ticket) {}

    AsyncMutex* mutex_;
    uint64_t ticket_;
  };

  Task<Lock> lock(Context& context, IfAbandoned if_abandoned);

 private:
  static constexpr uint64_t no_ticket = 0;

  /// Gives a new ticket, and with it the lock if that is free.
  uint64_t take_ticket(bool& owns);
  void register_waker(uint64_t ticket, Waker waker);
  /// Gives up the lock, or the place in the queue.
  void leave(uint64_t ticket);

  std::mutex mutex_;  ///< It is never held across a disk wait.
  uint64_t last_ticket_ = no_ticket;
  uint64_t owner_ = no_ticket;
  std::map<uint64_t, Waker> waiters_;
};

}  // namespace rdmarpc::fs::posix
