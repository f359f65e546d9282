#pragma once

#include "clnt/client_core.h"
#include "clnt/connector.h"
#include "rdmarpc/client.h"
#include "svc/resolve.h"

namespace rdmarpc::clnt {

/// This is the state behind a Client, which the libtirpc bridge uses too.
struct ClientState {
  /// It throws Error.
  ClientState(xprt::TransportClass& transport, ClientOptions options);
  ~ClientState();

  /// This takes the first address that answers. It throws Error.
  void connect(const svc::Resolved& server);

  ClientCore core;
  Connector connector;
};

}  // namespace rdmarpc::clnt
