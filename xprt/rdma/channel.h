#pragma once

#include "xprt/connection.h"
#include "xprt/fabric/managed_endpoint.h"
#include "xprt/fabric/send_queue.h"
#include "xprt/rdma/contexts.h"

namespace rdmarpc::xprt::rdma {

/// The two ends agreed on these terms while connecting (RFC 8797).
struct Terms {
  uint32_t send_threshold = 0;
  uint32_t receive_threshold = 0;
  bool remote_invalidation = false;
};

/// A Channel holds what a connection's responder and requester both work with.
struct Channel {
  Channel(Connection& owner, std::unique_ptr<fabric::Endpoint> made,
          fabric::ManagedEndpoint::Owner& endpoint_owner, std::function<void()> on_flush)
      : connection(owner),
        counters(owner.counters()),
        endpoint(owner.shard().loop(), std::move(made), endpoint_owner),
        send_queue(owner.shard().counters()),
        flush(std::move(on_flush)) {}

  bool is_server() const { return connection.role() == Connection::Role::server; }

  /// submit() and repost() take effect at the end of the pass.
  void submit(Chain& chain) {
    send_queue.submit(chain);
    flush.schedule(connection.shard().loop());
  }
  void repost(const ReceiveContext& context) {
    contexts.repost(context);
    flush.schedule(connection.shard().loop());
  }

  Connection& connection;
  ConnectionCounters& counters;
  Contexts::BufferSizes buffer_sizes;
  /// The contexts are declared before the endpoint, which must be destroyed while its buffers
  /// exist.
  Contexts contexts;
  fabric::ManagedEndpoint endpoint;
  fabric::Limits limits;
  Terms terms;
  /// The requester's chunks lie in ChunkBuffers, and never in RemoteRegions.
  bool uses_windows = false;
  fabric::SendQueue send_queue;
  Deferred flush;
  /// The client would like to have this many forward credits. On a client, the Requester sets it.
  /// On a server, the Responder copies it from the header of each call.
  uint32_t wanted_credits = 0;
};

}  // namespace rdmarpc::xprt::rdma
