// The event loop. One thread at a time runs a loop, and everything attached to it (Watch, Timer,
// Deferred, Poller) is made, used and destroyed only by that thread, or while none runs it.
// Other threads reach it through post() alone.
#pragma once

#include <sys/epoll.h>

#include <array>
#include <atomic>
#include <boost/intrusive/set.hpp>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "base/fd.h"
#include "base/fork.h"
#include "base/list.h"
#include "rdmarpc/executor.h"
#include "runtime/spin.h"

namespace rdmarpc {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = Clock::duration;

using Job = Callback<void()>;

class HelperThreads;
class Loop;

/// A loop gets its time and its helper threads from here, so that a simulation can replace them.
class Environment {
 public:
  virtual ~Environment() = default;
  virtual TimePoint now() = 0;
  /// Runs and then destroys `job`, later, elsewhere and in no particular order.
  virtual void offload(Job job) = 0;
};

/// Another thread can pass a PostedWork to Loop::post() without allocating, since the object holds
/// its own link in the queue.
class PostedWork {
 public:
  virtual void run() = 0;

 protected:
  ~PostedWork() = default;

 private:
  friend Loop;
  PostedWork* next_ = nullptr;
};

/// A Watch is level-triggered, and its descriptor must outlive it. After fork(), the child's copy
/// of the descriptor is replaced (see ParentOnly).
class Watch {
 public:
  /// Gets the epoll events and returns whether it found work. The handler may destroy the Watch.
  /// That destroys the handler too, so it must not use its captures afterwards.
  using Handler = std::function<bool(uint32_t events)>;

  /// `stream` is for a socket whose handler may be called when there is nothing to read. If one
  /// such socket has had all the recent events, a spinning loop guesses that it is readable, and
  /// calls its handler with EPOLLIN without asking epoll. That saves a system call per message.
  /// After several right guesses the loop also takes the socket out of epoll, which saves the
  /// kernel's wake-up when data arrives. `borrowed` is for a descriptor that the application owns.
  /// After fork(), the child's copy of such a descriptor is not replaced.
  enum class Kind { plain, stream, borrowed };

  /// Starts by watching for EPOLLIN. Throws Error.
  Watch(Loop& loop, int fd, Handler handler, Kind kind = Kind::plain);
  ~Watch();
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  /// Costs nothing if the events are as before. Errors and hang-ups are always reported.
  void want(uint32_t events);

 private:
  friend Loop;
  Loop& loop_;
  int fd_;
  std::optional<ParentOnly> parent_only_;
  Handler handler_;
  Kind kind_;
  uint32_t events_ = EPOLLIN;
};

using TreeHook =
    boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

class Timer : public TreeHook, public ListHook<Timer> {
 public:
  explicit Timer(std::function<void()> handler) : handler_(std::move(handler)) {}

  /// Replaces any earlier deadline.
  void start(Loop& loop, Duration delay);
  void cancel() {
    TreeHook::unlink();
    ListHook<Timer>::unlink();
  }
  bool running() const { return TreeHook::is_linked() || ListHook<Timer>::is_linked(); }

  bool operator<(const Timer& other) const { return deadline_ < other.deadline_; }

 private:
  friend Loop;
  std::function<void()> handler_;
  TimePoint deadline_;
};

/// A Deferred runs once at the end of the pass, however often it was scheduled, so it can submit
/// everything that the pass has queued as one batch.
class Deferred : public ListHook<> {
 public:
  explicit Deferred(std::function<void()> handler) : handler_(std::move(handler)) {}

  void schedule(Loop& loop);
  void cancel() { unlink(); }

 private:
  friend Loop;
  std::function<void()> handler_;
};

/// A Poller is a source of work that needs no system call to check, such as a completion queue.
class Poller : public ListHook<> {
 public:
  /// Returns whether it found work. It may remove pollers, itself included.
  virtual bool poll() = 0;
  /// The loop is about to poll once more and then sleep: make a Watch fire on the next work.
  virtual void arm() = 0;

 protected:
  ~Poller() = default;
};

/// An object that may still use a loop after all its connections have closed adds a ShutdownHook,
/// to be told when the loop shuts down.
class ShutdownHook : public ListHook<ShutdownHook> {
 public:
  /// The hook must end its pending work, and drop its references to the loop.
  virtual void shut_down() = 0;

 protected:
  ~ShutdownHook() = default;
};

class Loop {
 public:
  struct Options {
    /// This is the shard's number. It chooses the completion vector of an RDMA device.
    unsigned index = 0;
    /// An idle loop polls for at least this long before it sleeps. With zero it never spins.
    Duration spin{};
    /// Null stands for the real clock, and helper threads that start when needed.
    Environment* environment = nullptr;
  };

  Loop() : Loop(Options{}) {}
  explicit Loop(const Options& options);
  ~Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  unsigned index() const { return options_.index; }
  const CreatingProcess& creator() const { return creator_; }
  /// Returns the time at the start of this pass.
  TimePoint now() const { return now_; }
  /// Tells whether the calling thread is inside this loop's run_once().
  bool is_current() const { return current_ == this; }
  static bool any_is_current() { return current_ != nullptr; }
  static const Loop* current() { return current_; }

  /// The public handle on this loop is empty until the loop's owner has set it.
  const Executor& executor() const { return executor_; }
  void set_executor(Executor executor) { executor_ = std::move(executor); }

  /// Runs one pass. With nothing to do and its spin used up, it sleeps up to `max_sleep` first.
  /// Returns whether anything ran.
  bool run_once(Duration max_sleep = Duration::max());
  /// Runs one pass for a thread that waits in a poll() of its own, and returns false where
  /// run_once() would sleep. descriptor() then turns readable when there is work, except for
  /// timers.
  bool run_once_without_sleep();
  int descriptor() const { return epoll_.get(); }
  /// Returns when the first timer is due, or TimePoint::max().
  TimePoint next_deadline() const;

  /// Any thread may call this. Returns false, and will never run the work, once the loop is closed,
  /// or in the child of a fork().
  bool post(PostedWork& task);
  bool post(Job job);

  /// Runs `work`, which may block and must not throw, off the loop and destroys it there. Then
  /// runs `then` on the loop.
  void offload(Job work, Job then = {});
  /// Limits how many jobs run at once, if the loop has its own helper threads. Any thread may call
  /// it.
  void set_max_helpers(size_t count);
  /// Tells whether any offload() is unfinished, which it is until its `then` starts.
  bool offloading() const { return offloads_ != 0; }

  /// Destroying the hook removes it. Returns false once the hooks have begun to run.
  bool add(ShutdownHook& hook);
  void run_shutdown_hooks();
  /// Refuses further posts and runs those already made.
  void close();

  /// The poller's unlink() removes it.
  void add(Poller& poller) { pollers_.push_back(poller); }

  /// A handler may use these 256 KiB until it returns, which saves a buffer per connection.
  std::span<std::byte> scratch();

 private:
  friend Watch;
  friend Timer;
  friend Deferred;
  class Running;

  enum class Pass { worked, spun, idle };

  Pass run_pass(bool may_sleep, Duration max_sleep);
  bool run_all(PostedWork* newest);
  bool run_posted();
  bool run_pollers();
  bool run_watches();
  bool guess(Watch& watch);
  void restore_to_epoll();
  void add_timer(Timer& timer);
  bool run_timers();
  bool run_deferred();
  bool wait_for_events(int timeout_ms);
  bool sleep(Duration max_sleep);
  bool keep_spinning();
  void read_clock();

  static constinit thread_local const Loop* current_;

  static const int atfork_registration;

  const CreatingProcess creator_;
  Options options_;
  Fd epoll_;
  Fd wake_;
  TimePoint now_;

  std::atomic<PostedWork*> posted_{nullptr};  // The newest work is first.
  std::atomic<bool> sleeping_{false};
  std::atomic<unsigned> posting_{0};  // The destructor waits for threads that are in post().
  size_t offloads_ = 0;

  /// Most timers are calls' timeouts of one length, which start in the order of their deadlines and
  /// so need only a list. A timer moves to the tree when one with an earlier deadline is started.
  List<Timer, Timer> timers_in_order_;
  boost::intrusive::multiset<Timer, boost::intrusive::constant_time_size<false>> other_timers_;
  List<Deferred> deferred_;
  List<Poller> pollers_;
  List<ShutdownHook, ShutdownHook> shutdown_hooks_;
  bool shutting_down_ = false;
  Executor executor_;

  std::array<epoll_event, 64> events_{};
  size_t event_count_ = 0;
  Watch* last_watch_ = nullptr;
  unsigned last_watch_streak_ = 0;
  unsigned right_guesses_ = 0;
  Watch* out_of_epoll_ = nullptr;
  bool last_epoll_was_empty_ = false;
  bool skipped_watches_ = false;
  unsigned passes_ = 0;

  Spin spin_{options_.spin};

  std::unique_ptr<std::byte[]> scratch_;
  std::unique_ptr<HelperThreads> own_environment_;
};

inline void Deferred::schedule(Loop& loop) {
  if (!is_linked()) {
    loop.deferred_.push_back(*this);
  }
}

}  // namespace rdmarpc
