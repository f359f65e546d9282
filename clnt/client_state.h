#pragma once

#include "clnt/client_core.h"
#include "clnt/connector.h"
#include "rdmarpc/client.h"
#include "svc/resolve.h"

namespace rdmarpc::clnt {

/// The state behind a Client has a header of its own, since the libtirpc bridge uses it too.
struct ClientState {
  /// Throws Error.
  ClientState(xprt::TransportClass& transport, ClientOptions options);
  ~ClientState();

  /// Connects to the first address that answers. Throws Error.
  void connect(const svc::Resolved& server);

  ClientCore core;
  Connector connector;
};

}  // namespace rdmarpc::clnt
