#pragma once

#include <functional>

#include "rdmarpc/options.h"
#include "runtime/loop.h"

namespace rdmarpc::xprt {

/// This keeps a connection's handshake, idle and stall timeouts. It is used only on the
/// connection's loop.
class Timeouts {
 public:
  enum class Kind { handshake, idle, stall, trim };

  /// `is_busy` says whether the connection has work, and so is not idle. `options` outlive this.
  Timeouts(Loop& loop, const TransportOptions& options, std::function<bool()> is_busy,
           std::function<void(Kind)> expired);

  void start_handshake();
  /// This ends the handshake's timeout. Only a server's connections close when idle.
  void established(bool closes_when_idle);
  void stop();

  void note_activity() { active_at_ = loop_.now(); }
  TimePoint active_at() const { return active_at_; }
  /// Has `expired` called once with Kind::trim, within a second, so that the connection can free
  /// the memory that it no longer needs.
  void schedule_trim() {
    if (!trim_.running()) {
      start_trim_timer();
    }
  }

  /// Says whether the connection is waiting for its peer. While it is waiting, the stall timeout
  /// runs from the start of the wait or from the last made_progress(), whichever is later.
  void await_peer(bool waiting) {
    if (waiting && !awaiting_peer_) {
      start_stall();
    }
    awaiting_peer_ = waiting;
  }
  void made_progress() { progress_at_ = loop_.now(); }

 private:
  void start_stall();
  void start_trim_timer();
  void check_idle();
  void check_stall();

  Loop& loop_;
  const TransportOptions& options_;
  const std::function<bool()> is_busy_;
  const std::function<void(Kind)> expired_;
  bool stopped_ = false;
  bool awaiting_peer_ = false;
  TimePoint progress_at_;
  TimePoint active_at_;
  Timer handshake_{[this] { expired_(Kind::handshake); }};
  Timer idle_{[this] { check_idle(); }};
  Timer trim_{[this] { expired_(Kind::trim); }};
  Timer stall_{[this] { check_stall(); }};
};

}  // namespace rdmarpc::xprt
