#include "runtime/spin.h"

#include <algorithm>

namespace rdmarpc {
namespace {

// Where calls are large or the machine is slow, the gaps between calls are long. So a loop spins
// for longer after longer work, and its spinning time stays proportional to its working time.
constexpr int spin_per_work = 2;
constexpr int max_spin_factor = 20;
constexpr unsigned max_backoff = 64;
constexpr std::chrono::milliseconds max_contended{500};

}  // namespace

void Spin::start_working(TimePoint now) {
  if (state_ == State::spinning) {
    stop_spinning(now);
    backoff_ = 0;
  }
  state_ = State::working;
  since_ = now;
}

void Spin::start_idling(TimePoint now) {
  budget_ = std::min(budget_ + (now - since_) * spin_per_work, minimum_ * max_spin_factor);
  length_ = std::max(minimum_, budget_);
  since_ = now;
  passes_ = 0;
  const bool spins = spins_to_skip_ == 0 && now >= contended_until_ && minimum_ != Duration::zero();
  state_ = spins ? State::spinning : State::sleeping;
  spins_to_skip_ -= std::min(spins_to_skip_, 1U);
}

void Spin::stop_spinning(TimePoint now) {
  budget_ -= std::min(budget_, now - since_);
  state_ = State::sleeping;
}

// A spin that finds nothing was wasted, and may have kept the very thread that it waited for off
// the CPU. So each consecutive wasted spin doubles the number of times that the loop sleeps without
// spinning first.
bool Spin::should_spin(TimePoint now) {
  if (state_ == State::working) {
    start_idling(now);
  }
  if (state_ == State::spinning && now - since_ >= length_) {
    stop_spinning(now);
    spins_to_skip_ = backoff_;
    backoff_ = std::clamp(backoff_ * 2, 1U, max_backoff);
  }
  return state_ == State::spinning;
}

// A yield lets another thread use this CPU, and that thread may be the peer. If the yield lasts
// longer than a spin, CPUs are scarce, so spinning is suspended for a while. The pause grows if
// that happens again soon.
void Spin::yielded(TimePoint left, TimePoint returned) {
  const Duration away = returned - left;
  if (away <= length_) {
    return;
  }
  const bool again = left < contended_until_ + contended_for_;
  contended_for_ = again ? std::max(away, contended_for_ * 2) : away;
  contended_for_ = std::min<Duration>(contended_for_, max_contended);
  contended_until_ = returned + contended_for_;
}

}  // namespace rdmarpc
