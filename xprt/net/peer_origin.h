// This file asks the kernel who is at the other end of a TCP connection.
#pragma once

#include <cstdint>
#include <optional>

#include "base/fd.h"
#include "rdmarpc/address.h"

namespace rdmarpc::xprt {

/// Peer::is_privileged() and Peer::local_uid() describe the fields.
struct PeerOrigin {
  bool privileged = false;
  std::optional<uint32_t> local_uid{};
};

/// This asks sock_diag(7). It keeps its socket, so that it answers while descriptors are short too.
/// One thread at a time may use it.
class PeerOriginFinder {
 public:
  /// This logs a warning if the kernel cannot be asked. No peer counts as local then.
  PeerOriginFinder();

  PeerOrigin find(const Address& local, const Address& peer);
  /// A datagram's sender can be judged only by its port.
  PeerOrigin find_by_port(const Address& local, const Address& peer) const;

 private:
  std::optional<uint32_t> owner_of(const Address& local, const Address& peer);
  bool needs_privilege_here(uint16_t port) const;

  Fd netlink_;
  /// This is the sysctl that says which ports need privilege. Containers often set it to 0.
  Fd first_unprivileged_port_;
};

}  // namespace rdmarpc::xprt
