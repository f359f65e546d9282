// A Watchdog periodically checks the calls that a shard has lent out, for as long as there are any.
// It drops those that have lost their connection and not begun, reports storage that is stuck, and
// turns away the calls that wait behind it. It is used only on the shard's loop.
#pragma once

#include <set>

#include "svc/calls/call_state.h"
#include "svc/inspection/stuck_domains.h"

namespace rdmarpc::svc {

class Watchdog {
 public:
  explicit Watchdog(Shard& shard) : shard_(shard) {}

  bool is_watching() const { return timer_.running(); }
  void watch();
  /// Schedules an immediate check. The shard calls this when a connection closes with calls in
  /// flight.
  void check_soon();

 private:
  void check_calls();
  void drop_if_not_started(CallState& call);
  void check_storage(const std::vector<CallState*>& calls, Duration timeout);
  Duration period() const;

  Shard& shard_;
  /// The stuck domains where calls have waited for the whole timeout, so that later calls are
  /// refused without that wait.
  std::set<uint64_t> refusing_;
  bool has_reported_ = false;
  Timer timer_{[this] { check_calls(); }};
};

}  // namespace rdmarpc::svc
