#pragma once

#include "clnt/priority.h"
#include "rdmarpc/session.h"
#include "svc/resolve.h"

namespace rdmarpc::clnt {

class PathConnection;

/// A path's connections share its state with the session, so that the state outlasts the path's
/// removal until those connections are settled.
struct PathState {
  PathState(svc::Resolved resolved, std::function<void()> reconnect)
      : target(std::move(resolved)), retry(std::move(reconnect)) {}

  bool is_up() const { return status.connections_up != 0; }
  unsigned priority() const { return priority_of(status.path, target.transport.scheme()); }

  PathStatus status;
  const svc::Resolved target;
  /// A connection leaves this list when it closes.
  std::vector<PathConnection*> connections;
  /// Connections take turns, so the index of the last choice is kept.
  size_t last_chosen = 0;
  /// The errno is kept beside its text in status.last_error.
  int last_cause = 0;
  size_t next_address = 0;
  /// The count restarts whenever a connection comes up.
  size_t failed_attempts = 0;
  Duration backoff{};
  TimePoint up_at;
  Timer retry;
  bool removed = false;
};

}  // namespace rdmarpc::clnt
