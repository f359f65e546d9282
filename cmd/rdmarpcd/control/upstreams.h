#pragma once

#include <vector>

#include "mgmt/controller.h"
#include "programs/gateway/gateway.h"

namespace rdmarpc::cmd {

/// Describes the gateway's upstreams for `rdmarpcctl routes` and the metrics.
std::vector<mgmt::UpstreamEntry> upstream_entries(const gateway::Gateway& forwarder);

}  // namespace rdmarpc::cmd
