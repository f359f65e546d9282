// These functions make TCP sockets, for the two transports that run on them. All are non-blocking,
// with TCP_NODELAY.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/fd.h"
#include "rdmarpc/address.h"
#include "rdmarpc/error.h"
#include "rdmarpc/options.h"
#include "runtime/loop.h"

namespace rdmarpc::xprt {

/// A listener's address or device is not there, but may yet appear.
class AddressUnavailable : public Error {
 public:
  using Error::Error;
};

/// This throws the Error that names the cause and fix of a failed bind. Like every error of a
/// transport, it leaves the URL for the caller to put in front.
[[noreturn]] void throw_bind_error(int error);

/// This returns the cause and fix of a failed connect.
std::string connect_error_text(int error);
inline constexpr const char* rejected_text =
    "the server rejected the connection; check its allow list, its limits and its log";

/// This starts to connect. The socket turns writable when that is over, and socket_error() tells
/// how it went. `max_segment`, unless 0, bounds TCP's MSS. Throws Error.
Fd connect_socket(const Address& peer, const std::optional<Address>& source,
                  const TransportOptions& options, int max_segment = 0);

/// This works like connect_socket(), from any port of `host` below 1024. It returns nothing if no
/// such port can be had.
Fd connect_from_reserved_port(const Address& peer, const Address& host,
                              const TransportOptions& options, int max_segment = 0);
/// This tells whether this process has the privilege to bind a port below 1024.
bool may_take_reserved_port();

/// This returns a socket bound to a port of this host address that no TCP socket uses, or nothing
/// if there is none. While it is open, only a socket with SO_REUSEADDR can bind that port.
Fd hold_free_port(const Address& host);

int socket_error(int socket);
/// This tells whether bytes that were written have yet to reach the peer's kernel.
bool has_unacknowledged(int socket);
Address local_address_of(int socket);

/// This accepts connections. An IPv6 listener takes IPv6 only, as on an RDMA device.
class SocketListener {
 public:
  using Handler = std::function<void(Fd socket, const Address& peer)>;
  /// This takes one connection and sets `peer`, or returns nothing with errno set.
  using Accept = std::function<Fd(int listener, Address& peer)>;

  /// Throws Error.
  SocketListener(Loop& loop, const Address& address, unsigned backlog,
                 const TransportOptions& options, Handler handler);
  /// This takes a descriptor of any kind that is listening already.
  SocketListener(Loop& loop, Fd socket, const Address& address, Accept accept, Handler handler);

  const Address& address() const { return address_; }
  /// While paused, connections wait in the kernel's backlog.
  void pause(bool paused);

 private:
  bool accept_some();
  void update_watch();

  Loop& loop_;
  Fd socket_;
  Address address_;
  Accept accept_;
  Handler handler_;
  Watch watch_;
  Timer retry_;
  bool paused_ = false;
};

}  // namespace rdmarpc::xprt
