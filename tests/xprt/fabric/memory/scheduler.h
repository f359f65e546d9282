// Runs loops, offloaded jobs and the memory fabric on one thread, in an order drawn from a seed.
// Time stands still until nothing else can happen, so a timeout always means a real stall.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "runtime/loop.h"

namespace rdmarpc::sim {

/// SplitMix64. Unlike <random>'s distributions, it replays a seed on every compiler.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  uint32_t below(size_t bound) { return static_cast<uint32_t>(((next() >> 32) * bound) >> 32); }
  uint32_t between(uint32_t low, uint32_t high) { return low + below(size_t{high} - low + 1); }
  /// Never true for 0.
  bool one_in(uint32_t count) { return count != 0 && below(count) == 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  uint64_t state_;
};

class Scheduler;

/// Something that takes turns, from when it is woken until a turn finds nothing to do.
class Actor {
 public:
  /// `turn` returns whether it did anything, and does not destroy its own Actor.
  Actor(Scheduler& scheduler, std::function<bool()> turn);
  ~Actor() { sleep(); }
  Actor(const Actor&) = delete;
  Actor& operator=(const Actor&) = delete;

  void wake();
  /// While held it gets no turn.
  void hold(bool held);
  /// It gets one turn in `slowness` of those that come its way. The seed picks the default.
  void set_slowness(uint32_t slowness) { slowness_ = slowness; }

 private:
  friend Scheduler;
  static constexpr size_t asleep = SIZE_MAX;
  void sleep();

  Scheduler& scheduler_;
  std::function<bool()> turn_;
  uint32_t slowness_;
  size_t place_ = asleep;
  bool held_ = false;
};

class Scheduler final : public Environment {
 public:
  explicit Scheduler(uint64_t seed);
  ~Scheduler() override;

  TimePoint now() override { return now_; }
  void offload(Job job) override;

  Random& random() { return random_; }

  Loop::Options loop_options(unsigned index = 0);
  /// Steps `loop`, which was made with loop_options(), until it is removed.
  Actor& add(Loop& loop);
  void remove(Loop& loop);
  /// Runs the offloaded jobs.
  Actor& helpers() { return helpers_; }

  /// Takes turns until nothing can happen without time passing.
  void settle();
  /// Takes turns, and moves the clock when it must, until `done` or for `limit`. Returns `done`.
  bool run_until(const std::function<bool()>& done, Duration limit = Duration::zero());
  void run_for(Duration time);
  /// Moves the clock at once, whatever is under way.
  void skip(Duration time) { now_ += time; }
  uint64_t turns() const { return turns_; }

  /// The loop that is running, if any.
  const Loop* current_loop() const;
  bool in_job() const { return in_job_; }

  /// Records a broken rule. Whoever owns the scheduler fails the test for it.
  void violation(std::string what) { violations_.push_back(std::move(what)); }
  /// All of them since the last call, one to a line.
  std::string take_violations();

 private:
  friend Actor;
  struct Runner;

  bool step();
  bool run_job();
  void wake_loops();

  Random random_;
  TimePoint now_{std::chrono::hours(1)};
  uint64_t turns_ = 0;
  std::vector<Actor*> awake_;
  std::vector<std::string> violations_;
  std::vector<std::unique_ptr<Runner>> runners_;
  std::vector<Job> jobs_;
  bool in_job_ = false;
  Actor helpers_;
};

/// A loop that the scheduler steps for as long as it lives.
class SteppedLoop : public Loop {
 public:
  explicit SteppedLoop(Scheduler& scheduler, unsigned index = 0)
      : Loop(scheduler.loop_options(index)), scheduler_(scheduler), actor_(scheduler.add(*this)) {}
  ~SteppedLoop() { scheduler_.remove(*this); }

  Actor& actor() { return actor_; }

 private:
  Scheduler& scheduler_;
  Actor& actor_;
};

}  // namespace rdmarpc::sim
