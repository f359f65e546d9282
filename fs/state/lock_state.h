#pragma once

#include "fs/state/lock_table.h"

namespace rdmarpc::fs {

/// The state of the clients of all protocols. Their services own it together.
struct LockState {
  /// Throws Error.
  LockState(const std::string& state_directory, std::chrono::milliseconds grace_period)
      : clients(state_directory, grace_period), locks(clients, LockLimits::for_this_process()) {}

  Clients clients;
  LockTable locks;
};

/// Lets the services of one server find the same LockState. It does not keep the LockState alive.
class SharedLockState {
 public:
  /// The arguments are used only if no LockState exists yet. It may block, and throws Error.
  std::shared_ptr<LockState> open(const std::string& state_directory,
                                  std::chrono::milliseconds grace_period) {
    const std::lock_guard opening(open_mutex_);
    std::shared_ptr<LockState> state = find();
    if (!state) {
      state = std::make_shared<LockState>(state_directory, grace_period);
      const std::lock_guard lock(mutex_);
      state_ = state;
    }
    return state;
  }

  /// Null if there is none.
  std::shared_ptr<LockState> find() const {
    const std::lock_guard lock(mutex_);
    return state_.lock();
  }

 private:
  std::mutex open_mutex_;
  mutable std::mutex mutex_;
  std::weak_ptr<LockState> state_;
};

}  // namespace rdmarpc::fs
