// One wait of Call::wait(). The call and its Waker own it together. Whichever side ends the wait
// first goes on to resume the call, and the other never touches the call again.
#pragma once

#include <atomic>
#include <memory>

#include "rdmarpc/callback.h"

namespace rdmarpc::svc {

struct CallState;

class Wait {
 public:
  explicit Wait(CallState& call) : call_(call) {}

  static Waker waker_for(std::shared_ptr<Wait> wait);

  /// The coroutine has suspended. Returns false if the wait is over, or if `is_stopping` ends it.
  bool suspend(bool is_stopping) {
    return change(State::starting, is_stopping ? State::cancelled : State::waiting) && !is_stopping;
  }
  /// Returns false if the Waker has already ended the wait.
  bool cancel() { return change(State::waiting, State::cancelled); }
  bool is_woken() const { return state_ == State::woken; }

 private:
  enum class State { starting, waiting, woken, cancelled };
  class Handle;

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }
  bool end(State how);

  CallState& call_;
  std::atomic<State> state_{State::starting};
};

}  // namespace rdmarpc::svc
