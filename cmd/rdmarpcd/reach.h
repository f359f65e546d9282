// Which listeners the allowed networks can reach, and where to listen so that they can.
#pragma once

#include <span>
#include <vector>

#include "cmd/rdmarpcd/config.h"

namespace rdmarpc::cmd {

/// False only if no client in `networks` can connect to a listener on `bound`, whatever the routes.
bool can_reach(std::span<const Network> networks, const Address& bound);

/// Two on each address of this machine that lies in one of `networks` or leads to it: one for RDMA,
/// on its device if that is safe and otherwise in software, and one for TCP.
std::vector<Url> listeners_for(std::span<const Network> networks);

/// Throws InvalidArgument if no allowed client could connect, or none could mount any export.
void check_reach(const Config& config);

}  // namespace rdmarpc::cmd
