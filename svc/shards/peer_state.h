#pragma once

#include <mutex>

#include "svc/outgoing/outgoing_call.h"
#include "svc/replay/sessions.h"
#include "xprt/net/peer_origin.h"

namespace rdmarpc::svc {

class Shard;

/// What has become of a stream connection. The reply cache shares it, on any thread.
struct StreamStatus {
  enum class State {
    open,
    /// The client has read every reply and closed it.
    finished,
    lost,
  };

  uint16_t port = 0;
  std::atomic<State> state{State::open};
};

/// A Peer is a handle on this. It outlives its connection for as long as users hold handles.
struct PeerState final : Route {
  static Peer handle(std::shared_ptr<PeerState> state) { return Peer(std::move(state)); }
  static const std::shared_ptr<PeerState>& of(const Peer& peer) { return peer.state_; }
  /// Drains the connection, and sets `hung_up`, from any thread. `reason` is a literal.
  static void hang_up(const Peer& peer, const char* reason);

  xprt::Connection* connection() override { return open_connection; }
  /// The shard calls this when the connection begins to close.
  void disconnect();
  void set_session(std::shared_ptr<SessionIdentity> identity);

  // These are fixed before any handler sees them.
  std::weak_ptr<Shard> shard;
  size_t max_payload = 0;
  Address address;
  Address local_address;
  const TransportTraits* traits = nullptr;
  bool needs_registration = true;
  xprt::PeerOrigin origin;
  /// Every call is denied. AccessList says why such a peer may connect.
  bool denies_all_calls = false;
  /// This is null on RDMA.
  std::shared_ptr<StreamStatus> stream;

  // Only the loop uses these two.
  xprt::Connection* open_connection = nullptr;
  /// This is null unless the connection has a policy of its own.
  std::shared_ptr<ReplayPolicy> replay;

  /// This is stopped when the connection begins to close.
  std::stop_source closed;
  /// This tells whoever has queued the connection's calls not to run them any more.
  std::atomic<bool> hung_up{false};
  UserValues values;
  std::mutex mutex;
  std::shared_ptr<SessionIdentity> session;
};

}  // namespace rdmarpc::svc
