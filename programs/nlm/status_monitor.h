// Restarts: those of clients, which free their locks, and the server's own, which they must hear
// of.
#pragma once

#include <set>

#include "programs/nlm/core.h"

namespace rdmarpc::nlm {

// These two may block.

/// The host's own status monitor says that a client has restarted.
void take_monitor_event(fs::LockState& state, const Peer& peer, const MonitorEvent& event);
void take_free_all(fs::LockState& state, const Peer& peer, const StateChange& change);

/// Tells the clients that have records to reclaim, for as long as the grace period lasts.
void announce_restart(Core& core);

/// Has the host's own status monitor watch the clients that have records, where there is one to
/// get their SM_NOTIFY. Only one thread uses it.
class HostMonitor {
 public:
  explicit HostMonitor(Core& core) : core_(core) {}

  /// `instance` tells one run of that monitor from the next, and is empty if there is none.
  void update(const std::string& instance);

 private:
  /// A client's address, and the address by which it knows the server.
  using Pair = std::pair<std::string, std::string>;

  void watch(const Pair& pair);

  Core& core_;
  std::string instance_;
  std::set<Pair> watched_;
};

}  // namespace rdmarpc::nlm
