// Transport classes from outside the library.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "rdmarpc/address.h"
#include "rdmarpc/error.h"

namespace rdmarpc {

/// Supplies the stream sockets of a URL scheme: unix or vsock ones, say, or one end of a pair whose
/// other end a tunnel serves. The library speaks record-marked RPC on them, as on tcp://.
///
/// The host and port of a URL are resolved as usual, and what they stand for is the class's choice.
/// Every descriptor that it returns then belongs to the library, which makes it non-blocking and
/// closes it. The functions run on the library's threads, several at once, and must not block.
class StreamTransport {
 public:
  virtual ~StreamTransport() = default;

  /// Returns a descriptor that is readable while a connection waits. A port of 0 in `address` asks
  /// for any free one, and is replaced by the port chosen. Throws Error.
  virtual int listen(Address& address, unsigned backlog) = 0;

  /// Returns a connection, or -1 with errno set: EAGAIN if none waits. Sets `peer` to the address
  /// by which the allow list, the connection limits and handlers are to know the other end.
  virtual int accept(int listener, Address& peer) noexcept = 0;

  /// Returns a socket that is connected, or that turns writable when it is. Throws Error.
  virtual int connect(const Address& peer) = 0;
};

/// Makes `scheme`:// work in every Server and Client, for the life of the process. It may be called
/// from any thread. Throws InvalidArgument if the scheme is taken, or not lower case and valid.
void add_transport(std::string scheme, uint16_t default_port,
                   std::unique_ptr<StreamTransport> transport);

}  // namespace rdmarpc
