#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "rdmarpc/address.h"
#include "rdmarpc/caller.h"
#include "rdmarpc/options.h"
#include "rdmarpc/program.h"

namespace rdmarpc {

struct ClientOptions {
  TransportOptions transport;
  Credential credential;
  /// The local address to connect from, with a port if that matters.
  std::optional<Address> source;
};

/// A connection to one server. If it is lost, the calls on it end with connection_lost and the
/// next call connects again. A blocking call does the I/O on the caller's thread; at other times
/// the client's background thread does it. A call that times out while the server can reach its
/// memory closes the connection before it ends.
///
/// It belongs to the process that made it. After fork() the child can only destroy it, which does
/// not affect the parent's connection. The child's calls fail with cannot_send.
///
/// On RDMA a new connection has one credit until its first reply, so a slow first call holds up
/// the others. Where that matters, call procedure 0 first.
class Client final : public Caller {
 public:
  /// Connects. Throws Error.
  explicit Client(std::string_view url, ClientOptions options = {});
  /// Ends the asynchronous calls in flight with connection_lost. Must not run in one of their
  /// callbacks, nor while another thread is in a blocking call.
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  /// Serves a program to the server, which calls it on this connection (RFC 8167).
  void add(Program program);

  /// As Server::counters(), for this side.
  std::map<std::string, uint64_t> counters() const;

 private:
  detail::CallPointer run(const detail::CallSpec& spec, const CallOptions& options) const override;
  void start(const detail::CallSpec& spec, const CallOptions& options,
             Completion done) const override;

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rdmarpc
