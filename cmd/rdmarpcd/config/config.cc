#include "cmd/rdmarpcd/config/config.h"

#include <algorithm>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {

// No peer is at 0.0.0.0.
std::vector<Network> nobody() { return {Network::parse("0.0.0.0")}; }

Origin Config::origin_of(const std::string& key) const {
  const auto found = origins.find(key);
  return found == origins.end() ? Origin() : found->second;
}

std::vector<fs::ExportOptions> Config::export_options(bool as_root) const {
  std::vector<fs::ExportOptions> result;
  for (const Entry<Export>& entry : exports) {
    fs::ExportOptions options = with_defaults(entry.value);
    if (options.allow.empty() && as_root && allow_has_default()) {
      throw InvalidArgument(
          fmt::format("root does not export {} without --allow, since an allowed host's root can "
                      "claim any uid; "
                      "name the hosts that you trust, as in --allow 127.0.0.1",
                      escaped(options.path)));
    }
    options.allow = options.allow.empty() ? values_of(allow) : unrevoked(std::move(options.allow));
    // An empty list would admit the clients of every other export.
    if (options.allow.empty()) {
      options.allow = nobody();
    }
    result.push_back(std::move(options));
  }
  return result;
}

ServerOptions Config::server_options() const {
  ServerOptions options = server;
  options.transport = transport;
  options.allow = values_of(allow);
  for (const Entry<Export>& entry : exports) {
    for (const Network& network : unrevoked(entry.value.options.allow)) {
      if (std::ranges::count(options.allow, network) == 0) {
        options.allow.push_back(network);
      }
    }
  }
  return options;
}

nfs::ServiceOptions Config::service_options() const {
  nfs::ServiceOptions options = nfs;
  options.max_payload = transport.max_payload;
  return options;
}

gateway::Options Config::gateway_options() const {
  gateway::Options options = forwarding;
  options.routes = values_of(routes);
  if (forward) {
    options.routes.push_back({*forward});
  }
  options.own_nfs3 = !exports.empty();
  options.allow = values_of(allow);
  return options;
}

}  // namespace rdmarpc::cmd
