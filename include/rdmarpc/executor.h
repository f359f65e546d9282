#pragma once

#include <chrono>
#include <memory>
#include <stop_token>

#include "rdmarpc/callback.h"
#include "rdmarpc/task.h"

namespace rdmarpc {

namespace detail {
struct ExecutorAccess;
struct LoopReference;
}  // namespace detail

/// A handle on one of the threads that carry calls. What runs there must not block. Copies may
/// outlive that thread, and be used on any other.
///
/// Each wait resumes on this executor's thread. It throws Cancelled if its stop token is stopped,
/// or if the executor ends. In the second case the coroutine may resume on another thread: if the
/// executor has already ended, the wait throws at once, on the thread that awaits it.
class Executor {
 public:
  /// A default Executor has no thread, and so acts as one that has ended.
  Executor() = default;
  /// Returns the calling thread's Executor, or one without a thread if this is not a thread that
  /// carries calls.
  static Executor current();

  bool is_current() const;
  /// Runs `work` soon. Returns false, and destroys `work`, if the executor has ended.
  bool post(Callback<void()> work) const;

  /// Moves the coroutine to this thread, behind the work that is already waiting there.
  Task<> schedule() const;
  Task<> sleep_for(std::chrono::nanoseconds time, std::stop_token stop = {}) const;
  /// These also end on an error or a hang-up. A descriptor takes one wait at a time, and must stay
  /// open during it. They throw Error for one that cannot be polled, such as a regular file's.
  Task<> readable(int descriptor, std::stop_token stop = {}) const;
  Task<> writable(int descriptor, std::stop_token stop = {}) const;

 private:
  friend detail::ExecutorAccess;

  std::shared_ptr<const detail::LoopReference> loop_;
};

}  // namespace rdmarpc
