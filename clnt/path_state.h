#pragma once

#include "clnt/priority.h"
#include "rdmarpc/session.h"
#include "svc/resolve.h"

namespace rdmarpc::clnt {

class PathConnection;

/// This is one path of a session. Its connections hold it too, so it outlasts its removal until
/// they are settled.
struct PathState {
  PathState(svc::Resolved resolved, std::function<void()> reconnect)
      : target(std::move(resolved)), retry(std::move(reconnect)) {}

  bool is_up() const { return status.connections_up != 0; }
  unsigned priority() const { return priority_of(status.path, target.transport.scheme()); }

  PathStatus status;
  const svc::Resolved target;
  /// These are the path's connections that have not closed.
  std::vector<PathConnection*> connections;
  /// This is the index of the connection that was last chosen.
  size_t last_chosen = 0;
  /// This is the errno behind status.last_error.
  int last_cause = 0;
  size_t next_address = 0;
  /// This counts the attempts that have failed since a connection last came up.
  size_t failed_attempts = 0;
  Duration backoff{};
  TimePoint up_at;
  Timer retry;
  bool removed = false;
};

}  // namespace rdmarpc::clnt
