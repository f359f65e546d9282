#include "tests/xprt/fabric/memory/scheduler.h"

#include <algorithm>

namespace rdmarpc::sim {
namespace {

// Far more turns than any test takes in one instant: past it, something is spinning.
constexpr uint64_t livelock_turns = 20'000'000;

}  // namespace

Actor::Actor(Scheduler& scheduler, std::function<bool()> turn)
    : scheduler_(scheduler),
      turn_(std::move(turn)),
      slowness_(scheduler.random().pick({1U, 1U, 1U, 4U, 16U})) {}

void Actor::wake() {
  if (place_ == asleep && !held_) {
    place_ = scheduler_.awake_.size();
    scheduler_.awake_.push_back(this);
  }
}

void Actor::sleep() {
  if (place_ != asleep) {
    Actor* const last = scheduler_.awake_.back();
    scheduler_.awake_[place_] = last;
    last->place_ = place_;
    scheduler_.awake_.pop_back();
    place_ = asleep;
  }
}

void Actor::hold(bool held) {
  held_ = held;
  sleep();
  wake();
}

// Being a Poller spares the loop most of its calls to epoll, which has nothing to say here.
struct Scheduler::Runner final : Poller {
  Runner(Scheduler& scheduler, Loop& stepped)
      : loop(stepped), actor(scheduler, [this] { return loop.run_once(Duration::zero()); }) {
    loop.add(*this);
  }
  bool poll() override { return false; }
  void arm() override {}

  Loop& loop;
  Actor actor;
};

Scheduler::Scheduler(uint64_t seed)
    : random_(seed), helpers_(*this, [this] { return run_job(); }) {}

Scheduler::~Scheduler() = default;

void Scheduler::offload(Job job) {
  jobs_.push_back(std::move(job));
  helpers_.wake();
}

bool Scheduler::run_job() {
  if (jobs_.empty()) {
    return false;
  }
  std::swap(jobs_[random_.below(jobs_.size())], jobs_.back());
  Job job = std::move(jobs_.back());
  jobs_.pop_back();
  in_job_ = true;
  job();
  job = {};
  in_job_ = false;
  return true;
}

Loop::Options Scheduler::loop_options(unsigned index) {
  return {.index = index, .spin = std::chrono::microseconds(1), .environment = this};
}

Actor& Scheduler::add(Loop& loop) {
  return runners_.emplace_back(std::make_unique<Runner>(*this, loop))->actor;
}

void Scheduler::remove(Loop& loop) {
  std::erase_if(runners_, [&](const auto& runner) { return &runner->loop == &loop; });
}

const Loop* Scheduler::current_loop() const {
  for (const auto& runner : runners_) {
    if (runner->loop.is_current()) {
      return &runner->loop;
    }
  }
  return nullptr;
}

// Nothing tells when a loop has been posted to, so each gets a look after anything has happened.
void Scheduler::wake_loops() {
  for (const auto& runner : runners_) {
    runner->actor.wake();
  }
}

bool Scheduler::step() {
  while (!awake_.empty()) {
    Actor& actor = *awake_[random_.below(awake_.size())];
    if (awake_.size() > 1 && !random_.one_in(actor.slowness_)) {
      continue;
    }
    if (actor.turn_()) {
      ++turns_;
      wake_loops();
      return true;
    }
    actor.sleep();
  }
  return false;
}

bool Scheduler::run_until(const std::function<bool()>& done, Duration limit) {
  const TimePoint end = now_ + limit;
  const uint64_t last_turn = turns_ + livelock_turns;
  wake_loops();
  while (!done()) {
    if (turns_ == last_turn) {
      violation("livelock: the turns never end");
      return false;
    }
    if (step()) {
      continue;
    }
    if (now_ >= end) {
      return false;
    }
    TimePoint next = end;
    for (const auto& runner : runners_) {
      if (!runner->actor.held_) {
        next = std::min(next, runner->loop.next_deadline());
      }
    }
    now_ = std::max(now_, next);
    wake_loops();
  }
  return true;
}

void Scheduler::run_for(Duration time) {
  run_until([] { return false; }, time);
}

void Scheduler::settle() { run_for(Duration::zero()); }

std::string Scheduler::take_violations() {
  std::string text;
  for (const std::string& line : std::exchange(violations_, {})) {
    text += (text.empty() ? "" : "\n") + line;
  }
  return text;
}

}  // namespace rdmarpc::sim
