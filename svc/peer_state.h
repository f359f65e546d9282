#pragma once

#include <map>
#include <mutex>
#include <typeindex>

#include "svc/outgoing_call.h"

namespace rdmarpc::svc {

class Shard;

/// What is behind a Peer. It outlives its connection for as long as users hold handles.
struct PeerState final : Route {
  xprt::Connection* connection() override { return open_connection; }
  /// On the loop, when the connection begins to close.
  void disconnect();

  // Fixed before any handler sees them.
  std::weak_ptr<Shard> shard;
  size_t max_payload = 0;
  Address address;
  Address local_address;
  std::string_view scheme;

  /// The loop's.
  xprt::Connection* open_connection = nullptr;

  std::mutex mutex;
  bool disconnected = false;
  std::map<std::type_index, std::shared_ptr<void>> values;
};

}  // namespace rdmarpc::svc
