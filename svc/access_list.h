#pragma once

#include <functional>
#include <vector>

#include "base/address.h"

namespace rdmarpc::svc {

/// Who may use a server, and how the others learn that they may not.
struct AccessList {
  enum class PeerAccess {
    allowed,
    /// The peer may connect, and each of its calls gets AUTH_BADCRED. A hard NFS mount fails on
    /// that, where it would retry a refused connection for ever.
    refused_by_reply,
    refused,
  };

  std::vector<Network> allowed;
  /// Peers in these networks are not allowed, whatever `allowed` says.
  std::vector<Network> denied{};
  /// Peers in these networks that are not allowed are refused by reply.
  std::vector<Network> refused_by_reply{};
  /// If set, a new peer must also pass this. It runs on the acceptor's thread, and must not block.
  std::function<bool(const Address& peer, bool on_udp)> filter{};

  PeerAccess access_of(const Address& peer) const {
    if (is_among(peer, allowed) && !is_among(peer, denied)) {
      return PeerAccess::allowed;
    }
    return is_among(peer, refused_by_reply) ? PeerAccess::refused_by_reply : PeerAccess::refused;
  }
};

}  // namespace rdmarpc::svc
