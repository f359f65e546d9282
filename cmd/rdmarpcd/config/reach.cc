#include "cmd/rdmarpcd/config/reach.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/address.h"
#include "base/fd.h"
#include "base/log.h"
#include "cmd/common/interfaces.h"
#include "cmd/rdmarpcd/export_options.h"
#include "fs/exports/clients/client_table.h"
#include "rdmarpc/error.h"
#include "rdmarpc/transport_traits.h"
#include "svc/resolve.h"
#include "xprt/fabric/verbs/listen_policy.h"
#include "xprt/net/socket.h"

namespace rdmarpc::cmd {
namespace {

bool is_within_loopback(const Network& network) {
  return std::ranges::any_of(Network::loopback(),
                             [&](const Network& loopback) { return covers(loopback, network); });
}

// Connecting a datagram socket only asks for the route, and sends nothing.
std::optional<Address> source_towards(const Network& network) {
  const Address target = network.address().with_port(9);
  const Fd probe(::socket(target.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  ::setsockopt(probe.get(), SOL_SOCKET, SO_BROADCAST, &on, sizeof on);
  if (target.is_wildcard() || ::connect(probe.get(), target.data(), target.size()) != 0) {
    return std::nullopt;
  }
  return xprt::local_address_of(probe.get()).with_port(0);
}

std::vector<Address> addresses_for(const Network& network, const std::vector<Address>& local) {
  // All of 127.0.0.0/8 is this machine's, though only one address of it is listed.
  if (is_within_loopback(network) && network.address().family() == AF_INET) {
    return {*Address::parse("127.0.0.1")};
  }
  std::vector<Address> found;
  std::ranges::copy_if(local, std::back_inserter(found),
                       [&](const Address& address) { return network.contains(address); });
  if (const auto source = found.empty() ? source_towards(network) : std::nullopt) {
    found.push_back(*source);
  }
  return found;
}

template <class T>
std::string joined(const std::vector<T>& items) {
  std::vector<std::string> texts(items.size());
  std::ranges::transform(items, texts.begin(), &T::to_string);
  return escaped(fmt::to_string(fmt::join(texts, ", ")));
}

bool reaches_any(std::span<const Network> networks, const std::vector<Url>& listeners) {
  return std::ranges::any_of(listeners, [&](const Url& url) {
    return can_reach(networks, svc::resolve(url.to_string()).addresses.front());
  });
}

/// Says why no client can mount the export, or nothing if one can.
std::string obstacle_to(const fs::ExportOptions& entry, std::vector<Url> listeners) {
  const std::vector<Network> clients = networks_of(entry);
  if (!reaches_any(clients, listeners)) {
    return fmt::format("its clients, {}, can reach none of {}; listen where they are",
                       joined(clients), joined(listeners));
  }
  std::erase_if(listeners,
                [](const Url& url) { return !transport_traits(url.scheme).uses_tcp_sockets; });
  const auto needs_tcp = [](const fs::ClientRule& rule) {
    return rule.is_secure() && !rule.insecure_rdma;
  };
  if (std::ranges::all_of(fs::rules_in_order(entry), needs_tcp) &&
      !reaches_any(clients, listeners)) {
    return "it is 'secure', so its clients must mount it over TCP; add a tcp:// listener, or "
           "export 'insecure_rdma' if every user of those hosts is trusted";
  }
  return {};
}

/// Each address gets a listener for TCP, and one for RDMA where that is safe.
std::vector<Url> listeners_for(std::span<const Network> networks) {
  const std::vector<Address> local = local_addresses();
  std::vector<Address> addresses;
  for (const Network& network : networks) {
    for (const Address& address : addresses_for(network, local)) {
      if (std::ranges::count(addresses, address) == 0) {
        addresses.push_back(address);
      }
    }
  }
  std::vector<Url> urls;
  for (const Address& address : addresses) {
    // On rdma+tcp://, any user of another host could pose as the kernel's client.
    if (address.is_loopback()) {
      urls.push_back({"rdma+tcp", address.host(), std::nullopt, {}});
    } else if (xprt::fabric::verbs::is_safe_to_listen_on(address)) {
      urls.push_back({"rdma", address.host(), std::nullopt, {}});
    }
    urls.push_back({"tcp", address.host(), std::nullopt, {}});
  }
  return urls;
}

}  // namespace

bool can_reach(std::span<const Network> networks, const Address& bound) {
  return std::ranges::any_of(networks, [&](const Network& network) {
    if (network.address().family() != bound.family()) {
      return false;
    }
    const bool is_local_only = is_within_loopback(network);
    return bound.is_wildcard() ||
           (bound.is_loopback() ? is_local_only || network.contains(bound) : !is_local_only);
  });
}

void place_default_listeners(Config& config) {
  if (!config.origin_of("listen").is_default()) {
    return;
  }
  Config trial = config;
  // One loopback address is enough, unless ::1 was allowed explicitly.
  if (trial.allow_has_default()) {
    std::erase(trial.allow, Entry<Network>{Network::parse("::1")});
  }
  // With an exports file the daemon may be replacing the kernel's NFS server, whose clients may
  // have mounted through any address.
  std::vector<Network> allowed =
      config.exports_files.empty() ? trial.server_options().allow : every_network();
  if (allowed.empty()) {
    allowed = {Network::parse("127.0.0.1")};
  }
  const Entries<Url> earlier = std::exchange(config.listen, {});
  for (Url& url : listeners_for(allowed)) {
    config.listen.push_back({std::move(url)});
  }
  // Earlier listeners stay open, so that a client which is no longer allowed gets an RPC error and
  // its mount does not hang.
  const std::vector<Address> local = local_addresses();
  for (const Entry<Url>& entry : earlier) {
    if (!config.ever_allowed.empty() && std::ranges::count(config.listen, entry) == 0 &&
        std::ranges::count(local, entry.value.host, &Address::host) != 0) {
      config.listen.push_back(entry);
    }
  }
}

void check_clients_can_connect(const Config& config) {
  // An empty list was written on purpose, for rdmarpcctl to fill.
  const std::vector<Network> allowed = config.server_options().allow;
  const std::vector<Url> listeners = values_of(config.listen);
  if (allowed.empty() || (listeners.empty() && !config.origin_of("listen").is_default())) {
    return;
  }
  if (listeners.empty()) {
    throw InvalidArgument(
        fmt::format("this machine has no address in {} and no route there; check --allow, or name "
                    "an address with --listen and add --wait-for-address",
                    joined(allowed)));
  }
  if (!reaches_any(allowed, listeners)) {
    throw InvalidArgument(
        fmt::format("nobody could connect: the allowed clients, {}, can reach none of {}; make "
                    "--allow and --listen agree",
                    joined(allowed), joined(listeners)));
  }
  std::string complaint;
  for (const fs::ExportOptions& entry : config.export_options(::geteuid() == 0)) {
    const std::string obstacle = obstacle_to(entry, listeners);
    if (obstacle.empty() || entry.allow == deny_all_list()) {
      return;
    }
    complaint = fmt::format("nobody could mount {}: {}", escaped(entry.path), obstacle);
  }
  if (!complaint.empty()) {
    throw InvalidArgument(complaint);
  }
}

}  // namespace rdmarpc::cmd
