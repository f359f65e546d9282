// An Inbox holds the calls that wait for the svc_run thread.
//
// Passing a call to that thread and its reply back would cost two wake-ups. So while calls come one
// at a time, the shard's thread waits here and lends its loop: the svc_run thread then runs it
// between handlers. The shard takes it back when calls pile up, or once a moment has passed without
// it being run, as during a slow handler. The mutex hands the loop over, and is not held while it
// runs. Unlike the callers of a clnt::Driver, the borrower never waits for the loop and never
// sleeps in it.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "rdmarpc/call.h"
#include "runtime/loop.h"

namespace rdmarpc::tirpc {

class Inbox {
 public:
  /// The shard checks every `loan_period` whether its loop is being run. Throws Error.
  explicit Inbox(Duration loan_period = std::chrono::milliseconds(2));

  /// The descriptor is readable while the svc_run thread has something to do here, and always in a
  /// child process.
  int descriptor() const { return epoll_.get(); }
  /// The child of a fork() has no shard.
  bool is_inherited() const { return origin_.is_inherited(); }

  /// Only the loop calls this. After close() it returns false, and leaves the call alone.
  bool put(Call& call);
  /// Returns the calls that were not taken. Any thread may call this.
  std::deque<Call> close();

  // Only the svc_run thread calls the rest, and only in the process that made the Inbox.

  /// Runs the loop, if it is lent, until it has a call or nothing to do, but not for long.
  void poll_for_calls();
  /// Returns the oldest call, or an empty one if there is none.
  Call take();
  /// Runs one pass of the loop, if it is lent. Only the first use after take() counts.
  void send_reply();
  /// While paused, the descriptor is not readable and the shard keeps its loop.
  void set_paused(bool paused);

 private:
  enum class Holder { shard, nobody, program };

  void lend();
  void end_loan();
  void run_loop(Duration timeout) noexcept;
  void watch(int fd, uint32_t events);
  void set_ready(bool ready);

  const Origin origin_;
  const Duration loan_period_;
  const Fd ready_;
  const Fd epoll_;
  const ParentOnly parent_only_{epoll_.get()};
  Deferred lend_{[this] { lend(); }};
  /// Only the svc_run thread uses this.
  bool owes_pass_ = false;

  std::mutex mutex_;
  std::deque<Call> calls_;
  bool is_ready_ = false;
  bool paused_ = false;  // Only the svc_run thread writes it.
  bool closed_ = false;

  Loop* loop_ = nullptr;
  Holder holder_ = Holder::shard;
  /// The lent loop has no need to be run until its descriptor turns readable.
  bool loop_is_idle_ = false;
  uint64_t passes_ = 0;
  std::condition_variable returned_;
};

}  // namespace rdmarpc::tirpc
