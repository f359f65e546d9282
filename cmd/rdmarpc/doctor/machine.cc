#include <algorithm>
#include <filesystem>
#include <iterator>

#include "base/log.h"
#include "cmd/common/interfaces.h"
#include "cmd/rdmarpc/doctor/doctor.h"
#include "mgmt/devices.h"
#include "programs/echo/echo.h"
#include "programs/nfs3/client/mount.h"
#include "rdmarpc/server.h"
#include "rpc/message.h"
#include "runtime/memory/pool.h"
#include "xprt/fabric/verbs/cm_id.h"
#include "xprt/fabric/verbs/device.h"

namespace rdmarpc::cmd {
namespace {

/// This is more than fits in a Send or a packet.
constexpr size_t round_trip_size = size_t{256} << 10;

struct ActivePort {
  std::string device;
  mgmt::PortReport report;
  std::vector<Address> addresses{};
  bool is_siw = false;

  std::string name() const { return fmt::format("{}/{}", device, report.number); }
};

/// A spare port without a cable or an address is usual, so it is a failure only if no other port is
/// usable.
void warn_or_fail(Checkup& checkup, bool has_alternative, const std::string& message) {
  has_alternative ? checkup.warn(message) : checkup.fail(message);
}

std::vector<mgmt::DeviceReport> check_devices(Checkup& checkup) {
  checkup.begin("device");
  std::vector<mgmt::DeviceReport> devices = mgmt::list_devices();
  std::error_code absent;
  if (devices.empty() && !std::filesystem::is_empty("/sys/class/infiniband", absent) && !absent) {
    checkup.fail(
        "the kernel has an RDMA device that programs cannot open; run 'modprobe ib_uverbs', "
        "install ibverbs-providers, and give a container /dev/infiniband");
  } else if (devices.empty()) {
    checkup.fail(
        "this machine has no RDMA device; load its adapter's driver, make one in software with "
        "'rdma link add r0 type rxe netdev INTERFACE', or use rdma+tcp://, which needs none");
  }
  for (const mgmt::DeviceReport& device : devices) {
    if (device.problem.empty()) {
      checkup.ok(device.name);
    } else {
      checkup.fail(fmt::format("{}: {}", device.name, device.problem), "see 'dmesg'");
    }
  }
  return devices;
}

std::string fix_for_port(const mgmt::PortReport& port) {
  if (port.protocol == "InfiniBand") {
    return port.state == "down" ? "check its cable and its switch port"
                                : "start a subnet manager, such as opensm, on the fabric";
  }
  return fmt::format("run 'ip link set {} up', and check its cable",
                     port.interface.empty() ? "INTERFACE" : port.interface);
}

std::vector<ActivePort> check_ports(Checkup& checkup,
                                    const std::vector<mgmt::DeviceReport>& devices) {
  checkup.begin("port");
  std::vector<ActivePort> active;
  std::vector<std::string> complaints;
  for (const mgmt::DeviceReport& device : devices) {
    for (const mgmt::PortReport& port : device.ports) {
      if (port.state == "active") {
        active.push_back({device.name, port});
        checkup.ok(fmt::format("{} is active: {}{}{}, MTU {}", active.back().name(), port.protocol,
                               port.interface.empty() ? "" : " on ", port.interface, port.mtu));
      } else {
        complaints.push_back(fmt::format("{}/{} is {}{}; {}", device.name, port.number,
                                         port.state == "down" ? "" : "only in state ", port.state,
                                         fix_for_port(port)));
      }
    }
  }
  for (const std::string& complaint : complaints) {
    warn_or_fail(checkup, !active.empty(), complaint);
  }
  return active;
}

std::vector<Address> addresses_ipv4_first() {
  const std::vector<Address> all = addresses_of(Interfaces::all);
  std::vector<Address> ordered;
  for (const int family : {AF_INET, AF_INET6}) {
    std::ranges::copy_if(all, std::back_inserter(ordered),
                         [&](const Address& address) { return address.family() == family; });
  }
  return ordered;
}

// Only the connection manager knows which port an address leads to, through IPoIB, VLANs and bonds.
void assign_addresses(std::vector<ActivePort>& ports) {
  for (const Address& address : addresses_ipv4_first()) {
    xprt::fabric::verbs::CmId id;
    if (id.bind(address) != 0 || id.get()->verbs == nullptr) {
      continue;
    }
    for (ActivePort& port : ports) {
      if (port.device == id.get()->verbs->device->name &&
          port.report.number == id.get()->port_num) {
        port.addresses.push_back(address);
        port.is_siw = xprt::fabric::verbs::Device::open(id.get()->verbs->device)->is_siw();
      }
    }
  }
}

void check_addresses(Checkup& checkup, std::vector<ActivePort>& ports) {
  checkup.begin("address");
  try {
    assign_addresses(ports);
  } catch (const Error& error) {
    checkup.fail(error.what(), "see 'ip address' and 'dmesg'");
    return;
  }
  const bool any =
      std::ranges::any_of(ports, [](const ActivePort& port) { return !port.addresses.empty(); });
  for (const ActivePort& port : ports) {
    std::string hosts;
    for (const Address& address : port.addresses) {
      hosts += " " + address.host();
    }
    if (!hosts.empty()) {
      checkup.ok(fmt::format("{} has{}", port.name(), hosts));
      continue;
    }
    const std::string& interface = port.report.interface;
    warn_or_fail(
        checkup, any,
        fmt::format("{} has no IP address; {}run 'ip address add ADDRESS/PREFIX dev {}'",
                    port.name(), port.report.protocol == "InfiniBand" ? "load ib_ipoib and " : "",
                    interface.empty() ? "INTERFACE" : interface));
  }
}

void check_memlock(Checkup& checkup, const TransportOptions& transport) {
  checkup.begin("memlock");
  const size_t limit = locked_memory_limit();
  const size_t wanted = ServerOptions().pool_budget;
  try {
    // An rdma:// listener makes its pool in the same way.
    Pool pool({.budget = wanted, .max_message = transport.max_payload + rpc::header_allowance});
    pool.fit_to_locked_limit(limit, 0);
    if (pool.budget() < wanted) {
      checkup.warn(fmt::format(
          "RLIMIT_MEMLOCK is {}, so a server on rdma:// gets a pool of {} in place of {}; raise "
          "it with 'ulimit -l unlimited', memlock in limits.conf or LimitMEMLOCK= in a systemd "
          "unit",
          size_text(limit), size_text(pool.budget()), size_text(wanted)));
    } else {
      checkup.ok(limit == SIZE_MAX ? "unlimited" : size_text(limit));
    }
  } catch (const Error& error) {
    checkup.fail(error.what());
  }
}

void check_rpcbind(Checkup& checkup, const ClientSettings& settings) {
  checkup.begin("rpcbind");
  try {
    const uint16_t port = nfs3::ask_rpcbind("127.0.0.1", settings.options, settings.timeout);
    checkup.ok(port == 0 ? "it answers, and no MOUNT is registered"
                         : fmt::format("it answers, and has MOUNT on port {}", port));
  } catch (const Error& error) {
    if (error.cause() == ECONNREFUSED) {
      checkup.warn(
          "it is not running; run 'systemctl start rpcbind', which NFSv3 locks need on a client, "
          "and on a server unless rdmarpcd runs as root");
    } else {
      checkup.fail(fmt::format("port {}: {}", nfs3::rpcbind_port, error.what()),
                   "see with 'ss -tlnp' what holds the port, and restart rpcbind");
    }
  }
}

/// A server and a client in this process move a pattern by RDMA Read and by RDMA Write.
void check_round_trip(Checkup& checkup, const std::string& client_scheme,
                      const std::string& server_scheme, const Address& address,
                      const ClientSettings& settings) {
  checkup.begin("round trip");
  std::string name = Url{client_scheme, address.host(), {}, ""}.to_string();
  if (server_scheme != client_scheme) {
    name += fmt::format(" to a server on {}://", server_scheme);
  }
  std::vector<std::byte> data(std::min(round_trip_size, settings.options.transport.max_payload));
  echo::fill_pattern(data, 1);
  try {
    Server server({.transport = settings.options.transport,
                   .allow = {Network::parse(address.host())},
                   .shards = 1,
                   .shutdown_timeout = settings.timeout});
    server.add(echo::program());
    Url url = server.listen(Url{server_scheme, address.host(), 0, ""}.to_string());
    url.scheme = client_scheme;
    const Client client(url.to_string(),
                        {.transport = settings.options.transport, .source = address});
    auto result =
        client.call(echo::echo, {data}, {.timeout = settings.timeout, .max_bulk = data.size()});
    if (!std::ranges::equal(result.value().bytes, data)) {
      throw Error("the data came back changed; suspect the adapter or memory");
    }
    checkup.ok(fmt::format("{}: {} there and back", name, size_text(data.size())));
  } catch (const Error& error) {
    checkup.fail(fmt::format("{}: {}", name, error.what()),
                 "check that 'lo' is up, and see 'dmesg' and --log-level debug");
  }
}

}  // namespace

void examine_machine(Checkup& checkup, const ClientSettings& settings) {
  std::vector<ActivePort> ports = check_ports(checkup, check_devices(checkup));
  if (!ports.empty()) {
    check_addresses(checkup, ports);
  }
  check_memlock(checkup, settings.options.transport);
  check_rpcbind(checkup, settings);
  for (const ActivePort& port : ports) {
    if (!port.addresses.empty()) {
      // siw is for clients only.
      check_round_trip(checkup, "rdma", port.is_siw ? "rdma+tcp" : "rdma", port.addresses.front(),
                       settings);
    }
  }
  check_round_trip(checkup, "rdma+tcp", "rdma+tcp", Address::parse("127.0.0.1").value(), settings);
}

}  // namespace rdmarpc::cmd
