#include "xprt/fabric/verbs/cm_id.h"

#include <poll.h>

#include <algorithm>
#include <climits>

#include "base/log.h"
#include "xprt/fabric/verbs/device.h"
#include "xprt/net/socket.h"

namespace rdmarpc::xprt::fabric::verbs {
namespace {

constexpr int stop_check_milliseconds = 50;

int milliseconds_until(TimePoint deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX));
}

template <class T>
int set_option(rdma_cm_id* id, int name, T value) {
  return rdma_set_option(id, RDMA_OPTION_ID, name, &value, sizeof value);
}

sockaddr* sockaddr_of(const Address& address) { return const_cast<sockaddr*>(address.data()); }

bool is_local(const Address& address) {
  const CmId probe;
  return rdma_bind_addr(probe.get(), sockaddr_of(address.with_port(0))) == 0;
}

// Makes a call that binds an id to `address`, and returns 0 or an errno. If either party to a clash
// of ports is a wildcard, the kernel gives the errno of a missing address.
int bind_through(const std::optional<Address>& address, const auto& call) {
  const auto attempt = [&] { return call() != 0 ? errno : 0; };
  int error = attempt();
  if (error != EADDRNOTAVAIL || !address || address->port() == 0 || !is_local(*address)) {
    return error;
  }
  // The address may have been added since the first attempt.
  error = attempt();
  return error == EADDRNOTAVAIL ? EADDRINUSE : error;
}

}  // namespace

CmId::CmId() {
  open_channel();
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(channel_.get(), &id, nullptr, RDMA_PS_TCP) != 0) {
    const int error = errno;
    throw_verb_error("make an RDMA connection identifier", error);
  }
  id_.reset(id);
}

CmId::CmId(OwnedId& request) {
  open_channel();
  if (rdma_migrate_id(request.get(), channel_.get()) != 0) {
    const int error = errno;
    throw_verb_error("take over an RDMA connection request", error);
  }
  id_ = std::move(request);
}

void CmId::open_channel() {
  channel_.reset(rdma_create_event_channel());
  if (channel_) {
    make_nonblocking(fd());
    return;
  }
  const int error = errno;
  if (error == ENODEV) {
    throw AddressUnavailable(fmt::format("this machine has no RDMA device; {}", no_device_fix),
                             ENODEV);
  }
  if (error == ENOENT) {
    throw AddressUnavailable(
        "/dev/infiniband/rdma_cm is missing; run 'modprobe rdma_ucm' or use rdma+tcp://", ENODEV);
  }
  throw_verb_error("open the RDMA connection manager", error);
}

void CmId::configure(const TransportOptions& options) {
  const auto set = [this](int name, std::optional<uint8_t> value, const char* what) {
    if (value && set_option(get(), name, *value) != 0) {
      throw Error(fmt::format("cannot set the {}: {}; leave it unset", what, errno_text(errno)));
    }
  };
  set(RDMA_OPTION_ID_TOS, options.type_of_service, "type of service");
  set(RDMA_OPTION_ID_ACK_TIMEOUT, options.ack_timeout, "ACK timeout");
}

void CmId::set_ipv6_only() { set_option(get(), RDMA_OPTION_ID_AFONLY, 1); }

int CmId::bind(const Address& address) {
  return bind_through(address, [&] { return rdma_bind_addr(get(), sockaddr_of(address)); });
}

std::optional<CmEvent> CmId::next_event() {
  rdma_cm_event* raw = nullptr;
  if (rdma_get_cm_event(channel_.get(), &raw) != 0) {
    return std::nullopt;
  }
  const Owned<rdma_cm_event, rdma_ack_cm_event> event(raw);
  const rdma_conn_param& peer = event->param.conn;
  const auto* const data = static_cast<const std::byte*>(peer.private_data);
  return CmEvent{
      .type = event->event,
      .status = event->status,
      .request = OwnedId(event->event == RDMA_CM_EVENT_CONNECT_REQUEST ? event->id : nullptr),
      .private_data{data, data + (data != nullptr ? peer.private_data_len : 0)},
      .initiator_depth = peer.initiator_depth,
      .responder_resources = peer.responder_resources,
  };
}

// Returns 0 or an errno.
int CmId::await(rdma_cm_event_type wanted, TimePoint deadline, const std::stop_token& stop) {
  for (;;) {
    if (const auto event = next_event()) {
      if (event->type == wanted) {
        return 0;
      }
      if (event->type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
        release_removed_devices();
        return ENODEV;
      }
      return event->status < 0 ? -event->status : EHOSTUNREACH;
    }
    pollfd readable{fd(), POLLIN, 0};
    const int left = milliseconds_until(deadline);
    if (left == 0) {
      return ETIMEDOUT;
    }
    if (stop.stop_requested()) {
      return ECANCELED;
    }
    ::poll(&readable, 1, std::min(left, stop_check_milliseconds));
  }
}

// The kernel can miss a neighbour's prompt answer, and then looks again only at its timeout. So
// each attempt has a short timeout.
int CmId::resolve_address(const Address& peer, const std::optional<Address>& source,
                          TimePoint deadline, const std::stop_token& stop) {
  for (int milliseconds = 100;; milliseconds = std::min(milliseconds * 2, 1000)) {
    const auto start = [&] {
      return rdma_resolve_addr(get(), source ? sockaddr_of(*source) : nullptr, sockaddr_of(peer),
                               milliseconds);
    };
    if (const int error = bind_through(source, start)) {
      return error;
    }
    const int error = await(RDMA_CM_EVENT_ADDR_RESOLVED, deadline, stop);
    if (error != ETIMEDOUT || Clock::now() >= deadline) {
      return error;
    }
  }
}

void CmId::resolve(const Address& peer, const std::optional<Address>& source, TimePoint deadline,
                   const std::stop_token& stop) {
  int error = resolve_address(peer, source, deadline, stop);
  if (error == 0) {
    error = rdma_resolve_route(get(), std::max(milliseconds_until(deadline), 1)) != 0
                ? errno
                : await(RDMA_CM_EVENT_ROUTE_RESOLVED, deadline, stop);
  }
  if (error == ENODEV) {
    throw Error(fmt::format("no RDMA device leads to this address; {}", no_device_fix), ENODEV);
  }
  if (error != 0) {
    throw Error(connect_error_text(error), error);
  }
}

}  // namespace rdmarpc::xprt::fabric::verbs
