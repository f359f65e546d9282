// Threads for handlers that block.
//
// Calls are chosen round-robin at three levels: storage domains, the client hosts in a domain, and
// the parts of the domain that a host uses. No domain, host or part may take every thread, since
// its limit depends on how many threads are free. A thread that storage has held for too long is
// replaced. The calls that are queued or waiting here are lent by their shards.
//
// Waking a thread costs more than a brief call does. So the calls of a procedure that has been
// brief lately are left to a thread that is already running a brief call, and an idle thread checks
// that the running call has not blocked.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "base/machine.h"
#include "svc/calls/call_state.h"

namespace rdmarpc::svc {

class Workers {
 public:
  /// After a brief call, one thread polls for the next as a loop with this `spin` does.
  Workers(unsigned max_threads, Duration spin) : max_threads_(max_threads), spin_(spin) {}
  ~Workers();

  /// Whether the calling thread is a worker.
  static bool is_current();

  // Any thread may call these. After stop(), the first three cut the call short instead.

  /// Queues the call in its `worker_domain`.
  void submit(CallState& call);
  /// Holds a call that has a `wait` until wake(), or queues it at once if its Waker has been used.
  void hold(CallState& call);
  void wake(CallState& call);

  /// Cuts the call short if it is here and may be refused. Only the call's shard may ask for that.
  void refuse(CallState& call, Refusal why);

  /// Returns the storage domains in which a thread has been running one call for `timeout`. A call
  /// is timed from the first find_stuck() that sees it.
  std::vector<uint64_t> find_stuck(TimePoint now, Duration timeout);

  /// Makes present and later threads run on these CPUs.
  void move_to(const cpu_set_t& cpus);

  /// Cuts short the calls that are not running.
  void stop();
  /// Stops, and waits for the running calls.
  void join();

 private:
  using HostKey = std::array<uint8_t, 16>;

  // Each of these three exists while it has calls. Its list holds those of the next level that
  // have calls queued, in round-robin order.

  struct PartQueue : ListHook<> {
    uint64_t id = 0;
    CallQueue calls;
    unsigned running = 0;
  };

  struct HostQueue : ListHook<> {
    HostKey key{};
    std::map<uint64_t, PartQueue> parts;
    List<PartQueue> next_parts;
    unsigned running = 0;
  };

  struct Domain : ListHook<> {
    uint64_t id = 0;
    std::map<HostKey, HostQueue> hosts;
    List<HostQueue> next_hosts;
    unsigned running = 0;
    unsigned stuck = 0;
  };

  /// One call's time on a thread. It lives on that thread's stack.
  struct RunningCall : ListHook<> {
    Domain* domain = nullptr;
    HostQueue* host = nullptr;
    PartQueue* part = nullptr;
    /// The connection whose in_order calls wait for this one, or 0.
    uint64_t ordered_peer = 0;
    bool waits_for_storage = false;
    bool is_stuck = false;
    std::optional<TimePoint> first_seen_at;
    uint32_t procedure_index = 0;
    /// Whether it counts in `brief_calls_`.
    bool is_brief = false;
    TimePoint began_at;
  };

  /// Each thread has one, and links it while it sleeps.
  struct Sleeper : ListHook<> {
    std::condition_variable wake_up;
  };

  void queue_or_cut_short(std::unique_lock<std::mutex>& lock, CallState& call, bool at_front);
  void enqueue(CallState& call, bool at_front);
  void dequeue(CallState& call);
  void prune_queues(Domain& domain, HostQueue& host, PartQueue& part);
  void refuse_in_order(std::unique_lock<std::mutex>& lock, CallState& call, Refusal why);
  void admit_next_in_order(uint64_t peer);
  bool add_thread();
  bool choose(RunningCall& running_call);
  bool is_brief(const CallState& call) const;
  bool can_wait_for_brief_calls(const CallState& call) const;
  bool needs_wake_up(const CallState& call) const;
  void work();
  void poll_for_calls(std::unique_lock<std::mutex>& lock, Spin& spin);
  void sleep(std::unique_lock<std::mutex>& lock, Sleeper& sleeper);
  std::condition_variable* take_sleeper();
  void wake_one();
  CallState& begin_call(RunningCall& running_call);
  void end_call(RunningCall& running_call, TimePoint now);

  const unsigned max_threads_;
  const Duration spin_;
  std::mutex mutex_;
  /// They outlive their threads, since a thread may be notified after the lock has been released.
  std::deque<Sleeper> all_sleepers_;
  /// The threads that sleep and have not been notified, the latest first.
  List<Sleeper> sleepers_;
  std::vector<std::thread> threads_;
  /// Each new thread is moved to these CPUs. Otherwise a thread that a pinned shard starts would
  /// inherit that shard's one CPU.
  cpu_set_t cpus_ = allowed_cpus();
  std::unordered_map<uint64_t, Domain> domains_;
  /// The domains that have calls queued, in round-robin order.
  List<Domain> next_domains_;
  List<RunningCall> running_calls_;
  /// By peer id, the in_order calls behind the one that is queued or running.
  std::unordered_map<uint64_t, CallQueue> in_order_;
  CallQueue waiting_;
  size_t queued_ = 0;
  unsigned running_ = 0;
  unsigned stuck_ = 0;
  bool stopped_ = false;

  /// By procedure index, a score that brief calls raise and longer ones lower. Procedures may share
  /// a score.
  std::array<uint8_t, 251> brevity_{};
  unsigned brief_calls_ = 0;
  bool has_checking_thread_ = false;
  bool has_polling_thread_ = false;
  /// The polling thread reads this without the lock.
  std::atomic<uint64_t> submissions_{0};
};

}  // namespace rdmarpc::svc
