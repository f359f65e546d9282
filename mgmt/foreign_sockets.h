// Ends connections whose descriptors gRPC owns, and may close at any moment. gRPC has no call for
// this, and its Shutdown() waits without limit for a write to a client that has stopped reading.
#pragma once

#include <functional>

#include "rdmarpc/address.h"

namespace rdmarpc::mgmt {

/// Shuts down the descriptor `number`, if it still is the socket that `is_wanted_socket` looks for.
void shut_down_if(int number, const std::function<bool(int fd)>& is_wanted_socket);

/// Shuts down this process's TCP connections that came in on `bound`.
void shut_down_connections_to(const Address& bound);

}  // namespace rdmarpc::mgmt
