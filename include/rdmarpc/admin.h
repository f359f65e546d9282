// rdmarpcctl(8) and Prometheus metrics for any Server. Link with librdmarpc-mgmt.
//
//   rdmarpc::Server server;
//   rdmarpc::Admin admin(server, {.metrics = "127.0.0.1:9749"});
#pragma once

#include <memory>
#include <string>

#include "rdmarpc/server.h"

namespace rdmarpc {

namespace mgmt {
class Controller;
}

struct AdminOptions {
  /// "unix:PATH", "HOST:PORT" or "off". Empty: the socket that rdmarpcctl uses by default. If a
  /// live server has that socket, the next free name beside it is taken, with a warning in the log;
  /// if its folder cannot be used, there is only the warning.
  std::string address{};

  /// PEM files, which HOST:PORT requires: the server's certificate chain, its key, and the
  /// authorities that sign clients' certificates. Every client with such a certificate has full
  /// control.
  std::string tls_certificate{};
  std::string tls_key{};
  std::string tls_ca{};

  /// "HOST:PORT" for http://HOST:PORT/metrics, open to all who can reach it. Empty: none.
  /// Its HTTP server makes the process ignore SIGPIPE.
  std::string metrics{};

  /// Throws InvalidArgument for what is wrong as written, and Error if a file cannot be read.
  void validate() const;
};

/// Serves while it lives, on threads of its own, which block all signals. gRPC turns its health
/// service and reflection on for a whole process, so later gRPC servers of your own get them too.
class Admin {
 public:
  /// The server must outlive this, but may stop first. Throws Error.
  explicit Admin(Server& server, const AdminOptions& options = {});
  /// Not part of the API: it is for rdmarpcd, and the shared library does not export it.
  Admin(mgmt::Controller& controller, const AdminOptions& options);
  /// Ends the requests in progress, and removes the socket.
  ~Admin();
  Admin(const Admin&) = delete;
  Admin& operator=(const Admin&) = delete;

  /// As rdmarpcctl's --admin takes it, with the real port. Empty if there is none.
  std::string address() const;
  /// "http://HOST:PORT/metrics", with the real port. Empty if there is none.
  std::string metrics_url() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rdmarpc
