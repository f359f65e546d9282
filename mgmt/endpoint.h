#pragma once

#include <memory>
#include <string>

#include "mgmt/admin_address.h"
#include "mgmt/controller.h"
#include "mgmt/unix_socket.h"

namespace rdmarpc::mgmt {

/// The gRPC server. Its threads inherit the signal mask of those that make and destroy it.
class Endpoint {
 public:
  /// Both throw Error.
  static std::unique_ptr<Endpoint> on_socket(Controller& controller,
                                             std::unique_ptr<UnixListener> listener);
  static std::unique_ptr<Endpoint> on_tcp(Controller& controller, const std::string& host_port,
                                          const Tls& tls);

  virtual ~Endpoint() = default;
  virtual const std::string& address() const = 0;
};

/// Sends gRPC's own messages to the log, at the debug level: peers can cause them at will. This
/// applies to the whole process, so a library must not do it unasked.
void capture_grpc_log();

}  // namespace rdmarpc::mgmt
