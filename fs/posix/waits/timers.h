#pragma once

#include <chrono>
#include <memory>

#include "rdmarpc/callback.h"

namespace rdmarpc::fs::posix {

/// Runs short functions later, on one thread that lives only while there are any. They must not
/// wait for a disk. Those that are not due when this is destroyed are dropped.
class Timers {
 public:
  Timers();
  ~Timers();
  Timers(const Timers&) = delete;
  Timers& operator=(const Timers&) = delete;

  /// Returns false if the thread cannot be started. Do not call it inside an ActAs scope, since a
  /// new thread would inherit the caller's ids.
  bool after(std::chrono::nanoseconds delay, Callback<void()> function);

 private:
  struct State;

  const std::shared_ptr<State> state_;
};

}  // namespace rdmarpc::fs::posix
