#include "runtime/spin.h"

#include <algorithm>

namespace rdmarpc {
namespace {

// Where calls are large or the machine is slow, so are the gaps between calls. So the spin grows
// with the work before it, which keeps the CPU that it takes in proportion.
constexpr int earned_per_work = 2;
constexpr int longest_in_leasts = 20;
constexpr unsigned max_penalty = 64;
constexpr std::chrono::milliseconds max_crowded{500};

}  // namespace

void Spin::start_working(TimePoint now) {
  if (state_ == State::spinning) {
    stop_spinning(now);
    penalty_ = 0;
  }
  state_ = State::working;
  since_ = now;
}

void Spin::start_idling(TimePoint now) {
  earned_ = std::min(earned_ + (now - since_) * earned_per_work, least_ * longest_in_leasts);
  length_ = std::max(least_, earned_);
  since_ = now;
  passes_ = 0;
  const bool spins = to_skip_ == 0 && now >= crowded_until_ && least_ != Duration::zero();
  state_ = spins ? State::spinning : State::sleeping;
  to_skip_ -= std::min(to_skip_, 1U);
}

void Spin::stop_spinning(TimePoint now) {
  earned_ -= std::min(earned_, now - since_);
  state_ = State::sleeping;
}

// A spin that finds nothing was wasted, and may have kept the very thread that it waited for off
// the CPU. So each one in a row doubles the number of sleeps that go without.
bool Spin::goes_on(TimePoint now) {
  if (state_ == State::working) {
    start_idling(now);
  }
  if (state_ == State::spinning && now - since_ >= length_) {
    stop_spinning(now);
    to_skip_ = penalty_;
    penalty_ = std::clamp(penalty_ * 2, 1U, max_penalty);
  }
  return state_ == State::spinning;
}

// A thread that waits for this CPU gets it, and may well be the peer. If it keeps the CPU for
// longer than a spin, cores are scarce: there is no spinning for a while, and for longer each time.
void Spin::yielded(TimePoint left, TimePoint returned) {
  const Duration away = returned - left;
  if (away <= length_) {
    return;
  }
  const bool again = left < crowded_until_ + crowded_for_;
  crowded_for_ = again ? std::max(away, crowded_for_ * 2) : away;
  crowded_for_ = std::min<Duration>(crowded_for_, max_crowded);
  crowded_until_ = returned + crowded_for_;
}

}  // namespace rdmarpc
