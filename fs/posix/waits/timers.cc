#include "fs/posix/waits/timers.h"

#include <condition_variable>
#include <map>
#include <mutex>
#include <system_error>

#include "base/thread.h"

namespace rdmarpc::fs::posix {

struct Timers::State {
  using Instant = std::chrono::steady_clock::time_point;

  void run() {
    std::unique_lock lock(mutex);
    while (!pending.empty() && !stopping) {
      if (const Instant due = pending.begin()->first; std::chrono::steady_clock::now() < due) {
        wake.wait_until(lock, due);
        continue;
      }
      Callback<void()> function = std::move(pending.extract(pending.begin()).mapped());
      lock.unlock();
      function();
      function = {};
      lock.lock();
    }
    has_thread = false;
  }

  std::mutex mutex;
  std::condition_variable wake;
  std::multimap<Instant, Callback<void()>> pending;
  bool has_thread = false;
  bool stopping = false;
};

Timers::Timers() : state_(std::make_shared<State>()) {}

Timers::~Timers() {
  const std::lock_guard lock(state_->mutex);
  state_->stopping = true;
  state_->wake.notify_one();
}

bool Timers::after(std::chrono::nanoseconds delay, Callback<void()> function) {
  const std::lock_guard lock(state_->mutex);
  if (!state_->has_thread) {
    try {
      start_background_thread("nfs-timers", [state = state_] { state->run(); });
    } catch (const std::system_error&) {
      return false;
    }
    state_->has_thread = true;
  }
  const auto added =
      state_->pending.emplace(std::chrono::steady_clock::now() + delay, std::move(function));
  if (added == state_->pending.begin()) {
    state_->wake.notify_one();
  }
  return true;
}

}  // namespace rdmarpc::fs::posix
