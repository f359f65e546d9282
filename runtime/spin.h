// A Spin decides how long an idle loop polls before it sleeps.
#pragma once

#include <chrono>

namespace rdmarpc {

class Spin {
 public:
  using TimePoint = std::chrono::steady_clock::time_point;
  using Duration = TimePoint::duration;

  /// With a `minimum` of zero it never spins.
  explicit Spin(Duration minimum) : minimum_(minimum) {}

  /// A pass that began at `now` has found work.
  void worked(TimePoint now) {
    if (state_ != State::working) {
      start_working(now);
    }
  }
  /// A pass has found no work. Returns false if the loop should sleep.
  bool should_spin(TimePoint now);

  /// Tells whether this pass of the spin should offer the CPU to another thread.
  bool should_yield() { return passes_++ % yield_period == 0; }
  void yielded(TimePoint left, TimePoint returned);

 private:
  enum class State { working, spinning, sleeping };
  static constexpr unsigned yield_period = 16;

  void start_working(TimePoint now);
  void start_idling(TimePoint now);
  void stop_spinning(TimePoint now);

  Duration minimum_;
  State state_ = State::sleeping;
  TimePoint since_;
  Duration budget_{};
  Duration length_{};
  unsigned passes_ = 0;

  unsigned backoff_ = 0;
  unsigned spins_to_skip_ = 0;
  TimePoint contended_until_;
  Duration contended_for_{};
};

}  // namespace rdmarpc
