#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "svc/calls/call_state.h"

namespace rdmarpc::svc {

/// Threads for handlers that block. Lanes take turns, and the last quarter of the threads go only
/// to lanes that have none, so a lane that hangs cannot stop the others. Each connection has a lane
/// for its in_order calls, which runs one at a time. For that quarter all such lanes count as one.
class Workers {
 public:
  explicit Workers(unsigned max_threads) : max_threads_(max_threads) {}
  ~Workers();

  /// Whether the calling thread is a worker.
  static bool is_current();

  /// Any thread may call this. After stop() the call's connection is closed instead.
  void submit(CallState& call, uint64_t lane);
  /// Cuts short the calls that have not started.
  void stop();
  /// Stops, and waits for those that have.
  void join();

 private:
  struct Lane : ListHook<> {
    uint64_t id = 0;
    bool in_order = false;
    CallQueue calls;
    unsigned running = 0;
  };

  bool add_thread();
  Lane* next_lane();
  void work();
  void end_turn(Lane& lane);

  const unsigned max_threads_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> threads_;
  std::unordered_map<uint64_t, Lane> lanes_;
  /// The key is the peer's id. A lane is here only while it has calls.
  std::unordered_map<uint64_t, Lane> ordered_lanes_;
  List<Lane> turns_;  // The lanes with calls waiting.
  size_t queued_ = 0;
  unsigned running_ = 0;
  unsigned running_in_order_ = 0;
  bool stopped_ = false;
};

}  // namespace rdmarpc::svc
