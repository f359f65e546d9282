#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cmd/rdmarpcd/config/key.h"
#include "programs/gateway/gateway.h"

namespace rdmarpc::cmd {

/// The settings of the gateway.
struct GatewaySection {
  /// This upstream gets the calls that have no other route.
  std::optional<Url> forward;
  Entries<gateway::Route> routes;
  /// Config::gateway_options() fills in `routes`, `own_nfs3` and `allow`.
  gateway::Options forwarding;

  KeyGroup key_group();
};

/// Returns "nfs/4", "mount", "536890198", or "*" for all other calls.
std::string calls_of(const gateway::Route& route);

/// Throws InvalidArgument if one of `listeners` is an upstream of the gateway.
void check_not_own_upstream(const gateway::Gateway& forwarder, const std::vector<Url>& listeners);

}  // namespace rdmarpc::cmd
