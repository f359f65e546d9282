#pragma once

#include <mutex>

#include "svc/outgoing_call.h"
#include "svc/sessions.h"

namespace rdmarpc::svc {

class Shard;

/// What is behind a Peer. It outlives its connection for as long as users hold handles.
struct PeerState final : Route {
  xprt::Connection* connection() override { return open_connection; }
  /// On the loop, when the connection begins to close.
  void disconnect();
  void set_session(std::shared_ptr<SessionIdentity> identity);

  // Fixed before any handler sees them.
  std::weak_ptr<Shard> shard;
  size_t max_payload = 0;
  Address address;
  Address local_address;
  std::string_view scheme;

  /// The loop's.
  xprt::Connection* open_connection = nullptr;
  std::shared_ptr<Binding> binding;

  UserValues values;
  std::mutex mutex;
  std::shared_ptr<SessionIdentity> session;
};

}  // namespace rdmarpc::svc
