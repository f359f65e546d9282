#include "cmd/rdmarpcd/config/config.h"

#include <algorithm>
#include <set>

#include "base/log.h"
#include "cmd/rdmarpcd/export_options.h"
#include "fs/exports/clients/host_pattern.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

/// A list of networks without repeats, in the order added.
class NetworkSet {
 public:
  void add(const std::vector<Network>& networks) {
    for (const Network& network : networks) {
      if (seen_.emplace(network.address().host_bytes(), network.prefix_length()).second) {
        list_.push_back(network);
      }
    }
  }

  const std::vector<Network>& list() const { return list_; }

 private:
  std::set<std::pair<std::array<uint8_t, 16>, unsigned>> seen_;
  std::vector<Network> list_;
};

// A revoked network's rule is replaced by an entry in `deny`. If the rule were only removed, its
// hosts could match a wider rule that grants more.
void deny_revoked_clients(fs::ExportOptions& options, const std::vector<Network>& revoked) {
  std::erase_if(options.clients, [&](const fs::ClientRule& rule) {
    const std::optional<Network> network = fs::HostPattern::parse(rule.hosts).network();
    const bool is_revoked = network && has_network(revoked, *network);
    if (is_revoked) {
      options.deny.push_back(rule.hosts);
    }
    return is_revoked;
  });
}

}  // namespace

// No peer is at 0.0.0.0.
std::vector<Network> deny_all_list() { return {Network::parse("0.0.0.0")}; }

Origin Config::origin_of(const std::string& key) const {
  const auto found = origins.find(key);
  return found == origins.end() ? Origin() : found->second;
}

std::vector<fs::ExportOptions> Config::export_options(bool as_root) const {
  std::vector<fs::ExportOptions> result;
  for (const Entry<Export>& entry : exports) {
    fs::ExportOptions options = with_defaults(entry.value);
    const bool names_hosts = !options.allow.empty() || !options.clients.empty();
    if (!names_hosts && as_root && allow_has_default()) {
      throw InvalidArgument(
          fmt::format("root does not export {} without --allow, since an allowed host's root can "
                      "claim any uid; "
                      "name the hosts that you trust, as in --allow 127.0.0.1",
                      escaped(options.path)));
    }
    options.allow = names_hosts ? unrevoked(std::move(options.allow)) : values_of(allow);
    deny_revoked_clients(options, revoked);
    for (const Entry<Network>& denied : deny) {
      options.deny.push_back(fs::pattern_for(denied.value));
    }
    // An empty list would admit the clients of every other export.
    if (options.allow.empty() && options.clients.empty()) {
      options.allow = deny_all_list();
    }
    result.push_back(std::move(options));
  }
  return result;
}

ServerOptions Config::server_options() const {
  ServerOptions options = server;
  options.transport = transport;
  NetworkSet networks;
  networks.add(values_of(allow));
  for (const Entry<Export>& entry : exports) {
    networks.add(unrevoked(networks_of(entry.value.options)));
  }
  options.allow = networks.list();
  return options;
}

svc::AccessList Config::access_list() const {
  // With an exports file, any host may still have a mount from the kernel's NFS server. So every
  // host that is not allowed gets an RPC error. A refused connection would leave its mount hanging.
  return {.allowed = server_options().allow,
          .denied = values_of(deny),
          .refused_by_reply = exports_files.empty() ? ever_allowed : every_network()};
}

void Config::remember_allowed() {
  if (!exports.empty() || !gateway_options().routes.empty()) {
    NetworkSet networks;
    networks.add(ever_allowed);
    networks.add(server_options().allow);
    ever_allowed = networks.list();
  }
}

nfs::ServiceOptions Config::service_options() const {
  nfs::ServiceOptions options = nfs;
  options.max_payload = transport.max_payload;
  return options;
}

nfs::Version4Options Config::version4_options() const {
  nfs::Version4Options options = version4;
  options.state_directory = nfs.state_directory;
  options.grace_period = locks.grace_period;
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
