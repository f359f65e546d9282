// Which listeners the allowed networks can reach, and where to listen so that they can.
#pragma once

#include <span>

#include "cmd/rdmarpcd/config/config.h"

namespace rdmarpc::cmd {

/// Returns false only if no client in `networks` can connect to `bound`, whatever the routes.
bool can_reach(std::span<const Network> networks, const Address& bound);

/// Unless `listen` was set, adds listeners on each local address that lies in an allowed network or
/// routes to one. Existing listeners are kept once a client may have mounted.
void place_default_listeners(Config& config);

/// Throws InvalidArgument if no allowed client could connect, or none could mount any export.
void check_clients_can_connect(const Config& config);

}  // namespace rdmarpc::cmd
