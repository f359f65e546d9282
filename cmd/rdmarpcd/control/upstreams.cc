#include "cmd/rdmarpcd/control/upstreams.h"

#include <algorithm>

#include "cmd/rdmarpcd/sections/gateway.h"

namespace rdmarpc::cmd {
namespace {

/// Each of these is a metric, and needs a field of the same name in the message Upstream.
std::vector<mgmt::Statistic> statistics_of(const gateway::Traffic& traffic) {
  using enum mgmt::Statistic::Kind;
  return {
      {"connections", gauge, traffic.connections, "Open connections."},
      {"pending_calls", gauge, traffic.pending_calls, "Calls that wait for it."},
      {"calls", counter, traffic.calls, "Calls that were forwarded."},
      {"callbacks", counter, traffic.callbacks, "Its calls to clients."},
      {"callback_replies", counter, traffic.callback_replies, "Clients' replies to its calls."},
      {"failures", counter, traffic.failures,
       "Connections that could not be made, or ended badly."},
  };
}

}  // namespace

std::vector<mgmt::UpstreamEntry> upstream_entries(const gateway::Gateway& forwarder) {
  std::vector<mgmt::UpstreamEntry> entries;
  for (const gateway::UpstreamReport& report : forwarder.upstreams()) {
    std::vector<std::string> routes(report.routes.size());
    std::ranges::transform(report.routes, routes.begin(), calls_of);
    entries.push_back({.url = report.url.to_string(),
                       .routes = std::move(routes),
                       .state = std::string(report.state),
                       .last_error = report.last_error,
                       .last_error_age = report.last_error_age,
                       .statistics = statistics_of(report.traffic),
                       .latency = report.traffic.latency});
  }
  return entries;
}

}  // namespace rdmarpc::cmd
