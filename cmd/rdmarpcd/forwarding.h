// The gateway's settings, and what they must agree with in the rest of the configuration.
#pragma once

#include "cmd/rdmarpcd/config.h"

namespace rdmarpc::cmd {

SettingGroup forwarding_settings(Config& config);

/// "nfs/4", "mount", "536890198", or "*" for all that is left.
std::string calls_of(const gateway::Route& route);

/// Throws InvalidArgument if one of `listeners` is an upstream of the gateway's.
void check_not_own_upstream(const gateway::Gateway& forwarder, const std::vector<Url>& listeners);
/// Throws InvalidArgument if a setting for exports would be taken to protect forwarded calls.
void check_export_defaults(const Config& config);

}  // namespace rdmarpc::cmd
