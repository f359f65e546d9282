// A server's listeners, on a loop of their own so that set-up never delays a call. It has no
// thread, and except for counters() is used only on that loop.
//
// To end it: close(), then run the loop until it has nothing offloaded. Only then may shards end.
#pragma once

#include <list>

#include "base/log.h"
#include "svc/access_list.h"
#include "svc/inspection/inspector.h"
#include "svc/shards/shard.h"
#include "xprt/net/connection_limiter.h"
#include "xprt/net/peer_origin.h"
#include "xprt/transport.h"

namespace rdmarpc::svc {

class Acceptor {
 public:
  Acceptor(std::shared_ptr<Engine> engine, std::vector<std::shared_ptr<Shard>> shards);
  ~Acceptor();

  Loop& loop() { return loop_; }
  const Counters& counters() const { return counters_; }

  /// Returns the address with its real port. A listener that is lost later is made anew, for as
  /// long as that takes. Throws Error.
  Address listen(xprt::TransportClass& transport, const Address& address,
                 const ListenOptions& options);
  /// Returns false if there is no such listener.
  bool stop_listening(std::string_view scheme, const Address& address);
  std::vector<ListenerReport> listeners() const;

  const AccessList& access_list() const { return access_; }
  /// Makes the shards close the connections for which the new list gives a different result.
  void set_access_list(AccessList access);
  /// While this is on, new connections wait unserved. They are closed if their listener is removed,
  /// and are checked against the allow list as it is when this is turned off.
  void hold(bool on);
  void close();

  /// If set, this is told the NUMA nodes of each new listener's devices.
  std::function<void(std::span<const unsigned>)> on_device_nodes;

 private:
  class Listening;

  std::shared_ptr<Engine> engine_;
  std::vector<std::shared_ptr<Shard>> shards_;
  std::shared_ptr<xprt::ConnectionLimiter> limiter_;
  AccessList access_;
  /// listen() creates this for the first listener on TCP sockets or UDP.
  std::optional<xprt::PeerOriginFinder> origins_;
  bool holding_ = false;
  Counters counters_;
  BoundedLog refusal_log_;
  Loop loop_;
  std::list<Listening> listeners_;
};

}  // namespace rdmarpc::svc
