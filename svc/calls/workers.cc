#include "svc/calls/workers.h"

#include <system_error>

#include "base/thread.h"

namespace rdmarpc::svc {
namespace {

// Up to so many idle lanes are remembered, so that a steady call allocates nothing.
constexpr size_t max_idle_lanes = 1024;

constinit thread_local bool is_worker = false;

}  // namespace

Workers::~Workers() { join(); }

bool Workers::is_current() { return is_worker; }

void Workers::submit(CallState& call, uint64_t lane_id) {
  std::unique_lock lock(mutex_);
  if (stopped_ || (running_ + queued_ >= threads_.size() && !add_thread())) {
    const bool stopped = stopped_;
    lock.unlock();
    call.cut_short(stopped ? "the server is shutting down" : "cannot start a worker thread");
    return;
  }
  const bool in_order = call.procedure->in_order;
  const uint64_t id = in_order ? call.peer->id() : lane_id;
  Lane& lane = (in_order ? ordered_lanes_ : lanes_)[id];
  lane.id = id;
  lane.in_order = in_order;
  call.enter(CallState::Stage::worker_queue);
  lane.calls.push_back(call);
  if (!lane.is_linked()) {
    turns_.push_back(lane);
  }
  ++queued_;
  lock.unlock();
  wake_.notify_one();
}

// Returns whether there is any thread to wait for.
bool Workers::add_thread() {
  try {
    if (threads_.size() < max_threads_) {
      threads_.push_back(start_thread("rpc-worker", [this] { work(); }));
    }
    return true;
  } catch (const std::system_error&) {
    return !threads_.empty();
  }
}

Workers::Lane* Workers::next_lane() {
  const unsigned shared = max_threads_ - (max_threads_ + 2) / 4;
  for (Lane& lane : turns_) {
    const bool has_none = (lane.in_order ? running_in_order_ : lane.running) == 0;
    if ((has_none || running_ < shared) && !(lane.in_order && lane.running != 0)) {
      return &lane;
    }
  }
  return nullptr;
}

void Workers::work() {
  is_worker = true;
  std::unique_lock lock(mutex_);
  while (!stopped_) {
    Lane* const lane = next_lane();
    if (lane == nullptr) {
      wake_.wait(lock);
      continue;
    }
    CallState& call = take_front(lane->calls);
    lane->unlink();
    if (!lane->calls.empty()) {
      turns_.push_back(*lane);
    }
    --queued_;
    ++running_;
    ++lane->running;
    running_in_order_ += lane->in_order ? 1 : 0;
    if (queued_ != 0 && next_lane() != nullptr) {
      wake_.notify_one();
    }
    // The handler goes on running after it has answered, when the call is no longer ours.
    std::shared_ptr<const ProgramTable> programs = call.programs;
    lock.unlock();
    call.run_on_worker();
    programs.reset();
    lock.lock();
    end_turn(*lane);
  }
}

void Workers::end_turn(Lane& lane) {
  --running_;
  running_in_order_ -= lane.in_order ? 1 : 0;
  if (--lane.running == 0 && lane.calls.empty() &&
      (lane.in_order || lanes_.size() > max_idle_lanes)) {
    (lane.in_order ? ordered_lanes_ : lanes_).erase(uint64_t{lane.id});
  }
}

void Workers::stop() {
  CallQueue unstarted;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    while (!turns_.empty()) {
      unstarted.splice(unstarted.end(), take_front(turns_).calls);
    }
  }
  wake_.notify_all();
  while (!unstarted.empty()) {
    take_front(unstarted).cut_short("the server is shutting down");
  }
}

void Workers::join() {
  stop();
  for (std::thread& thread : threads_) {
    thread.join();
  }
  threads_.clear();
}

}  // namespace rdmarpc::svc
