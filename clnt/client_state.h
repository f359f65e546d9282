#pragma once

#include "clnt/connector.h"
#include "clnt/runtime.h"
#include "rdmarpc/client.h"
#include "svc/resolve.h"

namespace rdmarpc::clnt {

/// What is behind a Client.
struct ClientState {
  /// Throws Error.
  ClientState(xprt::TransportClass& transport, ClientOptions options);
  ~ClientState();

  /// Takes the first address that answers. Throws Error.
  void connect(const svc::Resolved& server);

  Runtime runtime;
  Connector link;
};

}  // namespace rdmarpc::clnt
