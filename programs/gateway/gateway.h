// The gateway forwards calls that a server does not serve itself to RPC servers on TCP.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/histogram.h"
#include "rdmarpc/server.h"

namespace rdmarpc::gateway {

/// A Route says where calls go. Of the routes that match a call, the most specific one wins.
struct Route {
  /// The URL has the form tcp://HOST[:PORT].
  Url upstream;
  /// An absent program or version matches any.
  std::optional<uint32_t> program{};
  std::optional<uint32_t> version{};

  bool operator==(const Route& other) const = default;
};

struct Options {
  std::vector<Route> routes;
  /// The gateway connects from a port below 1024, which upstreams take as a sign of root, for
  /// clients that are privileged or on RDMA. Only the privileged may then mount.
  bool reserved_port = false;
  /// An upstream that leaves a call unanswered for this long counts as down.
  std::chrono::milliseconds reply_timeout{300'000};
  /// The server has NFSv3 exports of its own. Their handles mean nothing to an upstream, so
  /// neither NFSv3 nor its side protocols are forwarded.
  bool own_nfs3 = false;
  /// Calls from elsewhere are denied. Without a list, whoever the server lets connect may call.
  std::optional<std::vector<Network>> allow{};
};

/// The first two fields are current values, and the others are totals since the start.
struct Traffic {
  uint64_t connections = 0;
  uint64_t pending_calls = 0;
  uint64_t calls = 0;
  uint64_t callbacks = 0;
  uint64_t callback_replies = 0;
  /// A failure is a connection that could not be made, or that ended badly.
  uint64_t failures = 0;
  /// The time runs from handing a call to the upstream's connection until its whole reply had come.
  LatencyHistogram latency;
};

struct UpstreamReport {
  /// The URL always has a port.
  Url url;
  std::vector<Address> addresses;
  std::vector<Route> routes;
  /// The state is "up", "idle" without a connection, or "down" from a failure until the next
  /// success.
  std::string_view state;
  /// The last error is why a connection failed, or was closed by the upstream.
  std::string last_error;
  std::chrono::nanoseconds last_error_age{};
  Traffic traffic;
};

class Router;

/// A server keeps what it needs, so either may be destroyed first.
class Gateway {
 public:
  /// Resolves the upstreams' names, once, and connects to none. Throws Error.
  explicit Gateway(const Options& options);

  /// Adds the catch-all, and NFS versions 3 and 4 if they have a route. Without routes it adds
  /// nothing.
  void add_to(Server& server) const;
  /// Returns what add_to() adds beside the catch-all.
  std::vector<Program> programs() const;

  bool forwards(uint32_t program, uint32_t version) const;
  /// Tells whether NFSv3 or its MOUNT is forwarded, so that the server can have no exports of its
  /// own.
  bool takes_nfs3() const;
  /// Replaces Options::allow, for open connections too. Any thread may call this.
  void set_allowed(std::vector<Network> networks) const;
  /// Any thread may call this.
  std::vector<UpstreamReport> upstreams() const;

 private:
  std::shared_ptr<Router> router_;
};

}  // namespace rdmarpc::gateway
