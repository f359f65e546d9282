// An Inbox holds the calls that wait for the svc_run thread.
//
// While calls come one at a time, the shard's thread waits here and lends its loop to the svc_run
// thread, which runs it between handlers and never sleeps in it. The loop is recalled when calls
// pile up.
#pragma once

#include <deque>

#include "rdmarpc/call.h"
#include "runtime/loop_loan.h"

namespace rdmarpc::tirpc {

class Inbox {
 public:
  /// Throws Error.
  explicit Inbox(Duration loan_period = std::chrono::milliseconds(2));

  /// The descriptor is readable while the svc_run thread has something to do here, and always in a
  /// child process.
  int descriptor() const { return epoll_.get(); }
  /// The child of a fork() has no shard.
  bool is_inherited() const { return creator_.is_inherited(); }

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
  void lend();
  void set_lent(bool lent);
  void end_loan();
  void run_loop(Duration timeout) noexcept;
  void watch(int fd, uint32_t events);
  void set_ready(bool ready);

  const CreatingProcess creator_;
  const Fd ready_;
  const Fd epoll_;
  const ParentOnly parent_only_{epoll_.get()};
  Deferred lend_{[this] { lend(); }};
  /// Only the svc_run thread uses this.
  bool needs_reply_pass_ = false;

  LoopLoan loan_;
  std::deque<Call> calls_;
  bool is_ready_ = false;
  bool paused_ = false;  // Only the svc_run thread writes it.
  bool closed_ = false;

  Loop* loop_ = nullptr;
  bool is_lent_ = false;
  /// The lent loop has no need to be run until its descriptor turns readable.
  bool loop_is_idle_ = false;
};

}  // namespace rdmarpc::tirpc
