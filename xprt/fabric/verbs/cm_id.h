#pragma once

#include <rdma/rdma_cma.h>

#include <optional>
#include <stop_token>
#include <vector>

#include "rdmarpc/address.h"
#include "rdmarpc/options.h"
#include "xprt/fabric/verbs/owned.h"

namespace rdmarpc::xprt::fabric::verbs {

using OwnedId = Owned<rdma_cm_id, rdma_destroy_id>;

/// An event is copied, so that it can be acknowledged at once.
struct CmEvent {
  rdma_cm_event_type type{};
  /// The status is a negative errno, or on InfiniBand and RoCE the reason for a reject.
  int status = 0;
  /// A connection request brings a new id, which is still on its listener's channel.
  OwnedId request;
  std::vector<std::byte> private_data;
  /// These are the most Reads that this side may issue at once, and that the peer wants to issue.
  uint8_t initiator_depth = 0;
  uint8_t responder_resources = 0;
};

/// Each connection manager id has an event channel of its own, so that it can move between threads.
class CmId {
 public:
  /// Throws AddressUnavailable if there is no device, and otherwise Error.
  CmId();
  /// Takes over a request's id, unless it throws.
  explicit CmId(OwnedId& request);

  rdma_cm_id* get() const { return id_.get(); }
  int fd() const { return channel_->fd; }
  Address local_address() const { return Address(rdma_get_local_addr(get())); }

  /// Sets the type of service and the ACK timeout. Throws Error.
  void configure(const TransportOptions& options);
  void set_ipv6_only();
  /// Returns 0 or an errno, which is EADDRINUSE for any port that is taken. Throws Error.
  int bind(const Address& address);

  /// Returns nothing, rather than block, if no event is waiting.
  std::optional<CmEvent> next_event();

  /// Finds the device and the route to `peer`, by `deadline` and unless stopped. Throws Error.
  void resolve(const Address& peer, const std::optional<Address>& source,
               std::chrono::steady_clock::time_point deadline, const std::stop_token& stop = {});

 private:
  void open_channel();
  int resolve_address(const Address& peer, const std::optional<Address>& source,
                      std::chrono::steady_clock::time_point deadline, const std::stop_token& stop);
  int await(rdma_cm_event_type wanted, std::chrono::steady_clock::time_point deadline,
            const std::stop_token& stop);

  Owned<rdma_event_channel, rdma_destroy_event_channel> channel_;
  OwnedId id_;
};

/// On iWARP a port that is free to the connection manager may be taken in TCP, and the other way
/// round. This many ports are tried to find one that is free to both.
inline constexpr int free_port_attempts = 16;

/// Errors about a missing device end with this advice.
inline constexpr const char* no_device_fix =
    "add one ('rdma link' lists them) or use rdma+tcp://, which needs none";

}  // namespace rdmarpc::xprt::fabric::verbs
