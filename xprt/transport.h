// Transport classes, and the registry that finds them by URL scheme.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "xprt/connection.h"

namespace rdmarpc::xprt {

/// A listener calls these functions of the server's acceptor. They run on the listener's loop, and
/// none of them destroys the listener.
class ListenerOwner {
 public:
  virtual Loop& loop() = 0;
  virtual const TransportOptions& options() const = 0;
  virtual unsigned backlog() const = 0;
  virtual Pool& pool() = 0;
  /// Reports the NUMA nodes of the listener's devices, so that the server can move its shards and
  /// workers to the CPUs of those nodes.
  virtual void place_near(std::span<const unsigned> nodes) = 0;

  /// Checks the allow list. A refusal is counted and logged.
  virtual bool allows(const Address& peer) = 0;
  /// Checks the connection limits likewise. The connection counts until its Placement::limit_slot
  /// is released.
  virtual std::optional<Placement> admit(const Address& peer) = 0;
  /// Counts and logs a refusal by the transport.
  virtual void refused(const Address& peer, Counter counter, std::string_view reason) = 0;
  /// Sends a connection to its ShardContext, which starts it.
  virtual void adopt(std::unique_ptr<Connection> connection) = 0;
  /// The listener is of no more use, and should be made anew.
  virtual void lost(std::string reason) = 0;

 protected:
  ~ListenerOwner() = default;
};

class Listener {
 public:
  virtual ~Listener() = default;
  /// The address has the real port.
  virtual Address address() const = 0;
};

class TransportClass {
 public:
  virtual ~TransportClass() = default;

  virtual const TransportTraits& traits() const = 0;
  std::string_view scheme() const { return traits().scheme; }
  virtual uint16_t default_port() const = 0;

  /// Throws AddressUnavailable if trying again may help, and otherwise Error.
  virtual std::unique_ptr<Listener> listen(const Address& address, ListenerOwner& owner) = 0;
  /// A failure to connect is reported after Connection::start(), when the connection closes.
  virtual std::unique_ptr<Connection> connect(Placement placement, const Address& peer,
                                              const std::optional<Address>& source) = 0;
};

/// The transport lasts as long as the process. Throws InvalidArgument if the scheme is taken.
void register_transport(std::unique_ptr<TransportClass> transport);
/// Throws InvalidArgument, naming the schemes that there are.
TransportClass& find_transport(std::string_view scheme);

}  // namespace rdmarpc::xprt
