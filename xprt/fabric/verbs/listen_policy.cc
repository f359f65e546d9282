#include "xprt/fabric/verbs/listen_policy.h"

#include <linux/netlink.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/log.h"
#include "rdmarpc/error.h"
#include "xprt/fabric/verbs/device.h"

namespace rdmarpc::xprt::fabric::verbs {
namespace {

// A container with a user namespace of its own gets no uevents, so a timer checks too.
constexpr std::chrono::seconds check_period{1};
constexpr int uevents_per_pass = 256;

bool siw_is_allowed() {
  const char* const value = secure_getenv("RDMARPC_ALLOW_SIW");
  return value != nullptr && std::string_view(value) == "1";
}

// A wildcard listens on all of the kernel's devices, while libibverbs lists only those that this
// process has a device file and a provider for.
std::optional<std::string> name_of_a_siw_device() {
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/sys/class/infiniband", error), end; entry != end;
       entry.increment(error)) {
    std::string description;
    std::ifstream file(entry->path() / "node_desc");
    // A device that is being removed has lost its files.
    if (!file && errno != ENOENT && errno != ENODEV) {
      error.assign(errno, std::generic_category());
      break;
    }
    if (std::getline(file, description) && description == "Software iWARP stack") {
      return entry->path().filename();
    }
  }
  if (error) {
    throw Error("cannot look for siw in /sys/class/infiniband: " + error.message(), error.value());
  }
  return std::nullopt;
}

bool is_iwarp(const rdma_cm_id& id) {
  return id.verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

std::optional<ibv_port_attr> port_of(const rdma_cm_id& id) {
  ibv_port_attr port{};
  return ibv_query_port(id.verbs, id.port_num, &port) == 0 ? std::optional(port) : std::nullopt;
}

bool is_infiniband(const rdma_cm_id& id) {
  const std::optional<ibv_port_attr> port = port_of(id);
  return !is_iwarp(id) && port && port->link_layer != IBV_LINK_LAYER_ETHERNET;
}

std::optional<std::string> why_not_default(const Address& address) {
  CmId id;
  if (const int error = id.bind(address.with_port(0))) {
    return errno_text(error);
  }
  if (id.get()->verbs == nullptr) {
    return "it stands for every device";
  }
  const std::optional<ibv_port_attr> port = port_of(*id.get());
  if (!port || port->state != IBV_PORT_ACTIVE) {
    return "its port is not active";
  }
  if (is_infiniband(*id.get())) {
    log(LogLevel::info,
        "{0} is on InfiniBand, where any host of the partition can pose as an allowed one; if all "
        "are trusted, listen on rdma://{0} and tcp://{0}",
        address.host());
    return "it is on InfiniBand";
  }
  return why_not_listen(id, address);
}

Fd open_uevents() {
  Fd socket(
      ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT));
  const sockaddr_nl from_kernel{.nl_family = AF_NETLINK, .nl_groups = 1};
  if (!socket || ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&from_kernel),
                        sizeof from_kernel) != 0) {
    const int error = errno;
    throw Error(fmt::format("cannot watch for new devices: {}; listen on one device's address",
                            errno_text(error)),
                error);
  }
  return socket;
}

}  // namespace

bool is_safe_to_listen_on(const Address& address) {
  std::optional<std::string> problem;
  try {
    problem = why_not_default(address);
  } catch (const Error& error) {
    problem = error.what();
  }
  if (problem) {
    log(LogLevel::debug, "no rdma:// listener on {} by default: {}", address.host(), *problem);
  }
  return !problem;
}

std::optional<std::string> why_not_listen(const CmId& id, const Address& address) {
  if (siw_is_allowed()) {
    return std::nullopt;
  }
  constexpr const char* danger = "where any peer of a listener can crash the kernel";
  if (const ibv_context* const bound = id.get()->verbs) {
    if (Device::open(bound->device)->is_siw()) {
      return fmt::format(
          "{} is on {}, which is siw, {}; use rdma+tcp://, which serves the same "
          "clients",
          address.host(), bound->device->name, danger);
    }
  } else if (const std::optional<std::string> name = name_of_a_siw_device()) {
    return fmt::format(
        "a wildcard includes {}, which is siw, {}; listen on the address of another "
        "device ('rdmarpc doctor' lists them), or use rdma+tcp://",
        *name, danger);
  }
  return std::nullopt;
}

// On iWARP the address is that of a TCP connection. Elsewhere the peer writes it into its request,
// beside the GID that traffic is to go to. On RoCE that GID is an IP address, so the two must
// agree.
std::optional<std::string> why_not_trust(rdma_cm_id& request, const Address& listener) {
  if (is_iwarp(request)) {
    return std::nullopt;
  }
  const Address claimed(rdma_get_peer_addr(&request));
  if (claimed.family() != listener.family() || claimed.is_loopback()) {
    return "no peer of this listener can have that address";
  }
  // The GID in route.addr will not do, since on RoCE the kernel derives it from the claimed
  // address.
  const rdma_route& route = request.route;
  sockaddr_in6 gid{.sin6_family = AF_INET6};
  if (route.num_paths > 0) {
    std::ranges::copy(route.path_rec[0].dgid.raw, gid.sin6_addr.s6_addr);
  }
  const Address real(reinterpret_cast<const sockaddr*>(&gid));
  if (real.host_bytes() == claimed.host_bytes() || is_infiniband(request)) {
    return std::nullopt;
  }
  return "it only claims that address, and its traffic would go to " + real.host();
}

NewDeviceWatch::NewDeviceWatch(Loop& loop, std::function<void()> handler)
    : loop_(loop),
      handler_(std::move(handler)),
      uevents_(open_uevents()),
      watch_(loop, uevents_.get(), [this](uint32_t) {
        check();
        return true;
      }) {
  timer_.start(loop_, check_period);
}

void NewDeviceWatch::check() {
  for (int i = 0; i < uevents_per_pass && recv(uevents_.get(), nullptr, 0, 0) >= 0; ++i) {
  }
  timer_.start(loop_, check_period);
  handler_();
}

}  // namespace rdmarpc::xprt::fabric::verbs
