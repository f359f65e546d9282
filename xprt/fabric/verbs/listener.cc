#include "xprt/fabric/verbs/listener.h"

#include <algorithm>
#include <climits>

#include "base/log.h"
#include "base/machine.h"
#include "xprt/fabric/verbs/device_list.h"
#include "xprt/fabric/verbs/endpoint.h"
#include "xprt/fabric/verbs/queue_pair.h"
#include "xprt/net/socket.h"

namespace rdmarpc::xprt::fabric::verbs {
namespace {

constexpr int events_per_pass = 64;

}  // namespace

VerbsListener::VerbsListener(Loop& loop, const Address& address, unsigned backlog,
                             TransportOptions options, ListenerEvents& events)
    : options_(std::move(options)),
      events_(events),
      device_watch_(loop, [this] { check_device(); }) {
  // The connection manager treats a loopback address as a wildcard.
  if (address.is_loopback()) {
    throw InvalidArgument(
        "on an RDMA device a loopback address is open to the whole fabric; use the device's own "
        "address, or rdma+tcp:// for this machine alone");
  }
  if (address.is_wildcard()) {
    new_device_watch_.emplace(loop, [this] { check_new_devices(); });
  }
  int error = try_listen(address, backlog);
  for (int i = 1; error == EADDRINUSE && address.port() == 0 && i < free_port_attempts; ++i) {
    error = try_listen(address, backlog);
  }
  if (error == ENODEV) {
    throw AddressUnavailable(fmt::format("no RDMA device has this address; {}", no_device_fix),
                             ENODEV);
  }
  if (error != 0) {
    throw_bind_error(error);
  }
  address_ = address.with_port(ntohs(rdma_get_src_port(id_->get())));
  watch_.emplace(loop, id_->fd(), [this](uint32_t) { return take_events(); });
}

int VerbsListener::try_listen(const Address& address, unsigned backlog) {
  id_.emplace();
  id_->configure(options_);
  if (address.family() == AF_INET6) {
    id_->set_ipv6_only();
  }
  if (const int error = id_->bind(address)) {
    return error;
  }
  // siw has no socket before rdma_listen().
  if (const std::optional<std::string> problem = why_not_listen(*id_, address)) {
    throw Error(*problem, EPERM);
  }
  const int length = static_cast<int>(std::min<unsigned>(backlog, INT_MAX));
  return rdma_listen(id_->get(), length) != 0 ? errno : 0;
}

bool VerbsListener::take_events() {
  for (int taken = 0; taken < events_per_pass && watch_; ++taken) {
    std::optional<CmEvent> event = id_->next_event();
    if (!event) {
      return taken != 0;
    }
    if (event->type == RDMA_CM_EVENT_CONNECT_REQUEST) {
      take_request(*event);
    } else if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
      release_removed_devices();
      report_lost("its RDMA device was removed");
    } else if (event->type == RDMA_CM_EVENT_ADDR_CHANGE) {
      report_lost("its address has moved to another port");
    }
  }
  return true;
}

void VerbsListener::take_request(CmEvent& event) {
  const Address peer(rdma_get_peer_addr(event.request.get()));
  std::unique_ptr<Endpoint> endpoint;
  if (const std::optional<std::string> problem = why_not_trust(*event.request, address_)) {
    events_.refused(peer, *problem);
  } else if (events_.allows(peer)) {
    try {
      endpoint = std::make_unique<VerbsEndpoint>(event, options_);
    } catch (const Error& error) {
      events_.refused(peer, error.what());
    }
  }
  if (endpoint) {
    events_.requested(std::move(endpoint));
  } else {
    rdma_reject(event.request.get(), nullptr, 0);
  }
}

void VerbsListener::check_device() {
  release_removed_devices();
  const ibv_context* const bound = id_->get()->verbs;
  if (watch_ && bound != nullptr && !is_present(bound->device)) {
    report_lost("its RDMA device was removed");
  }
}

void VerbsListener::check_new_devices() {
  try {
    std::optional<std::string> problem = why_not_listen(*id_, address_);
    if (problem && watch_) {
      report_lost(std::move(*problem));
    }
  } catch (const Error& error) {
    // A brief lack of descriptors must not end the listener, and the next check is a second away.
    log(LogLevel::debug, "{}", error.what());
  }
}

size_t VerbsListener::queue_bytes(QueueSizes sizes) const {
  const ibv_context* const bound = id_->get()->verbs;
  return bound == nullptr || Device::open(bound->device)->locks_queues() ? locked_bytes_of(sizes)
                                                                         : 0;
}

std::vector<unsigned> VerbsListener::numa_nodes() const {
  const ibv_context* const bound = id_->get()->verbs;
  const DeviceList list;
  std::vector<unsigned> nodes;
  for (const ibv_device* const device : list.devices()) {
    const std::optional<unsigned> node = node_of_device(device->ibdev_path);
    if (node && (bound == nullptr || bound->device == device)) {
      nodes.push_back(*node);
    }
  }
  return nodes;
}

void VerbsListener::report_lost(std::string reason) {
  watch_.reset();
  events_.lost(std::move(reason));
}

}  // namespace rdmarpc::xprt::fabric::verbs
