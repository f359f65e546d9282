#include "programs/nlm/advertiser.h"

#include <algorithm>

#include "base/address.h"
#include "programs/nlm/portmap_protocol.h"
#include "svc/inspection/inspector.h"

namespace rdmarpc::nlm {
namespace {

constexpr std::chrono::seconds listen_retry{10};

Address address_of(const Url& listener) {
  return Address::parse(listener.host, listener.port.value_or(0)).value_or(Address());
}

/// Linux calls a lock manager on TCP even for a mount on RDMA.
std::vector<Address> tcp_addresses(const std::vector<Url>& listeners) {
  std::vector<Address> addresses;
  for (const Url& listener : listeners) {
    if (transport_traits(listener.scheme).netid == "tcp") {
      addresses.push_back(address_of(listener));
    }
  }
  return addresses;
}

/// Leaves out each address that a wildcard or an earlier address covers.
std::vector<Address> distinct(const std::vector<Address>& addresses) {
  std::vector<Address> kept;
  for (const bool wildcards : {true, false}) {
    for (const Address& address : addresses) {
      if (address.is_wildcard() == wildcards &&
          std::ranges::none_of(kept, std::bind_front(share_a_port, address))) {
        kept.push_back(address);
      }
    }
  }
  return kept;
}

std::optional<Address> first_of_family(const std::vector<Address>& addresses, int family) {
  const auto found = std::ranges::find(addresses, family, &Address::family);
  return found != addresses.end() ? std::optional(*found) : std::nullopt;
}

/// Where the host's status monitor calls, whatever address rpcbind has.
Address address_for_host_monitor(const std::vector<Address>& tcp) {
  return *Address::parse("127.0.0.1", first_of_family(tcp, AF_INET).value_or(tcp.front()).port());
}

void add_lock_services(const char* transport, const Address& address,
                       std::vector<Service>& services) {
  services.push_back({nlm_program, nlm_version, transport, address});
  services.push_back({nsm_program, nsm_version, transport, address});
}

std::vector<Service> all_services(const std::vector<Url>& listeners, uint16_t portmapper_port,
                                  bool with_version_4) {
  std::vector<Service> services;
  for (const Address& address : tcp_addresses(listeners)) {
    for (const char* transport : {"tcp", "udp"}) {
      for (const uint32_t version : {2U, 3U, 4U}) {
        services.push_back(
            {portmap::program, version, transport, address.with_port(portmapper_port)});
      }
      add_lock_services(transport, address, services);
    }
  }
  for (const Url& listener : listeners) {
    const std::string transport(transport_traits(listener.scheme).netid);
    services.push_back({nfs3::nfs_program, nfs3::nfs_version, transport, address_of(listener)});
    if (with_version_4) {
      services.push_back({nfs3::nfs_program, 4, transport, address_of(listener)});
    }
    services.push_back({nfs3::mount_program, nfs3::mount_version, transport, address_of(listener)});
  }
  return services;
}

/// rpcbind takes one address for each netid.
std::vector<RpcbindEntry> rpcbind_entries(const std::vector<Address>& tcp) {
  std::vector<Service> services;
  for (const int family : {AF_INET, AF_INET6}) {
    if (const std::optional<Address> address = first_of_family(tcp, family)) {
      add_lock_services("tcp", *address, services);
      add_lock_services("udp", *address, services);
    } else if (family == AF_INET) {
      services.push_back({nlm_program, nlm_version, "udp", address_for_host_monitor(tcp)});
    }
  }
  std::vector<RpcbindEntry> entries;
  entries.reserve(services.size());
  for (const Service& service : services) {
    entries.push_back(
        {service.program, service.version, service.netid(), universal_address(service.address)});
  }
  return entries;
}

ServerOptions small_server() {
  return {.transport = {.max_payload = 4096,
                        .credits = 16,
                        .idle_timeout = std::chrono::seconds(30),
                        .spin = {}},
          .shards = 1,
          .workers = 4,
          .pool_budget = size_t{4} << 20,
          .accept_backlog = 1024,
          .max_connections = 1024,
          .max_connections_per_address = 128,
          .shutdown_timeout = std::chrono::seconds(1)};
}

// A host that is refused by reply must find the port at which it gets that reply, or it would ask
// for ever. So such a host may connect, and the programs refuse all but its look-ups.
svc::AccessList access_to_small_server(std::shared_ptr<const Core> core) {
  return {.allowed = {Network::parse("0.0.0.0/0"), Network::parse("::/0")},
          .filter = [core = std::move(core)](const Address& peer, bool on_udp) {
            if (!on_udp) {
              return core->access_of(peer) != Core::PeerAccess::refused;
            }
            return (core->has_host_monitor && peer.host() == "127.0.0.1") || core->is_client(peer);
          }};
}

}  // namespace

void Advertiser::start_server(const Layout& layout) {
  std::vector<Address> udp = tcp_addresses(layout.listeners);
  std::vector<Address> portmappers;
  Server& server = server_.emplace(small_server());
  svc::Inspector(server).set_access_list(access_to_small_server(core_));
  server.add(make_nlm_program(core_));
  server.add(make_nsm_program(core_));
  if (layout.has_portmapper) {
    const auto may_list = [core = core_](const Address& host) { return core->allows(host); };
    for (Program& program : make_portmapper(
             all_services(layout.listeners, portmapper_port_, lists_version_4_), may_list)) {
      server.add(std::move(program));
    }
    for (const Address& address : udp) {
      portmappers.push_back(address.with_port(portmapper_port_));
    }
  } else {
    udp.push_back(address_for_host_monitor(udp));
  }
  const ListenOptions waiting{.wait_for_address = true};
  for (const Address& address : distinct(udp)) {
    svc::Inspector(server).listen_on_udp(address, waiting);
  }
  for (const Address& address : distinct(portmappers)) {
    server.listen("tcp://" + address.to_string(), waiting);
    svc::Inspector(server).listen_on_udp(address, waiting);
  }
}

std::string Advertiser::open(const Layout& layout) {
  const auto now = std::chrono::steady_clock::now();
  const bool is_same = std::exchange(layout_, layout) == layout;
  if (is_same && (server_ || (!failure_.empty() && now < retry_at_))) {
    return failure_;
  }
  failure_.clear();
  server_.reset();
  try {
    start_server(layout);
  } catch (const Error& error) {
    server_.reset();
    retry_at_ = now + listen_retry;
    failure_ = error.cause() == EACCES && layout.has_portmapper
                   ? "no rpcbind is running, and only root can stand in for it; start rpcbind"
                   : error.what();
  }
  return failure_;
}

Availability Advertiser::through_rpcbind(const std::vector<Url>& listeners) {
  if (std::string failure = open({listeners, false}); !failure.empty()) {
    registration_.withdraw();
    return {std::move(failure)};
  }
  const std::vector<Address> tcp = tcp_addresses(listeners);
  const std::optional<RegistrationPlan> plan =
      registration_.update(rpcbind_entries(tcp), listeners);
  core_->has_host_monitor = plan && !plan->host_monitor.empty();
  if (!plan || !plan->obstacle.empty()) {
    return {plan ? plan->obstacle : "rpcbind does not answer; start it again"};
  }
  if (plan->displaces_lockd) {
    static BoundedLog takeovers;
    takeovers(LogLevel::info,
              "took NLM version 4 in rpcbind from the kernel's lockd; on this machine's own NFSv3 "
              "mounts of other servers, a lock that had to wait may come 30 s late");
  }
  Availability availability{.host_monitor = plan->host_monitor};
  std::ranges::copy_if(tcp, std::back_inserter(availability.listeners),
                       [&](const Address& address) {
                         return address.port() == first_of_family(tcp, address.family())->port();
                       });
  return availability;
}

Availability Advertiser::update(const std::vector<Url>& listeners) {
  if (tcp_addresses(listeners).empty()) {
    withdraw();
    return {"clients ask for locks on TCP; add a tcp:// listener"};
  }
  const bool has_port = server_ && layout_.has_portmapper;
  if (portmapper_port_ == portmap::usual_port && !has_seen_rpcbind_ && svc::Rpcbind().dump()) {
    // If we hold port 111, rpcbind lacks it, and releasing the port would leave clients with no
    // portmapper.
    has_seen_rpcbind_ = !has_port;
    if (has_port && !std::exchange(has_warned_of_rpcbind_, true)) {
      log(LogLevel::warning,
          "rpcbind has started while this server answers on its port; to give it that, stop this "
          "server, restart rpcbind, and start this server again");
    }
  }
  if (has_seen_rpcbind_) {
    return through_rpcbind(listeners);
  }
  if (std::string failure = open({listeners, true}); !failure.empty()) {
    return {std::move(failure)};
  }
  return {.listeners = tcp_addresses(listeners), .has_own_portmapper = true};
}

void Advertiser::withdraw() {
  registration_.withdraw();
  server_.reset();
  failure_.clear();
}

}  // namespace rdmarpc::nlm
