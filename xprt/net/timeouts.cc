#include "xprt/net/timeouts.h"

namespace rdmarpc::xprt {

constexpr Duration time_to_trim = std::chrono::seconds(1);

Timeouts::Timeouts(Loop& loop, const TransportOptions& options, std::function<bool()> is_busy,
                   std::function<void(Kind)> expired)
    : loop_(loop), options_(options), is_busy_(std::move(is_busy)), expired_(std::move(expired)) {}

void Timeouts::start_handshake() { handshake_.start(loop_, options_.handshake_timeout); }

void Timeouts::established(bool closes_when_idle) {
  note_activity();
  handshake_.cancel();
  if (closes_when_idle && options_.idle_timeout.count() != 0) {
    idle_.start(loop_, options_.idle_timeout);
  }
}

void Timeouts::stop() {
  stopped_ = true;
  handshake_.cancel();
  idle_.cancel();
  stall_.cancel();
  trim_.cancel();
}

void Timeouts::start_stall() {
  made_progress();
  if (!stopped_ && !stall_.running()) {
    stall_.start(loop_, options_.stall_timeout);
  }
}

void Timeouts::start_trim_timer() {
  if (!stopped_) {
    trim_.start(loop_, time_to_trim);
  }
}

void Timeouts::check_idle() {
  const Duration left =
      options_.idle_timeout - (is_busy_() ? Duration{} : loop_.now() - active_at_);
  left > Duration::zero() ? idle_.start(loop_, left) : expired_(Kind::idle);
}

void Timeouts::check_stall() {
  if (awaiting_peer_) {
    const Duration left = progress_at_ + options_.stall_timeout - loop_.now();
    left > Duration::zero() ? stall_.start(loop_, left) : expired_(Kind::stall);
  }
}

}  // namespace rdmarpc::xprt
