#include "xprt/net/socket.h"

#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <climits>
#include <random>

#include "base/address.h"
#include "base/log.h"

namespace rdmarpc::xprt {
namespace {

// This is the range that Linux's own RPC client uses, which spares most well-known services.
constexpr unsigned first_reserved_port = 665;
constexpr unsigned reserved_port_count = IPPORT_RESERVED - first_reserved_port;

constexpr int accepts_per_pass = 64;
constexpr std::chrono::milliseconds accept_retry{100};

BoundedLog accept_log;

void set_option(const Fd& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

// Accepted sockets inherit these options from their listener.
Fd open_socket(int family, const TransportOptions& options) {
  Fd socket(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) {
    const int error = errno;
    throw Error(fmt::format("cannot open a socket: {}; {}", errno_text(error),
                            error == EAFNOSUPPORT ? "use an address of the other IP version"
                                                  : "raise the limit on open files (ulimit -n)"),
                error);
  }
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  if (options.type_of_service) {
    const bool v6 = family == AF_INET6;
    set_option(socket, v6 ? IPPROTO_IPV6 : IPPROTO_IP, v6 ? IPV6_TCLASS : IP_TOS,
               *options.type_of_service);
  }
  return socket;
}

Fd listen_socket(const Address& address, unsigned backlog, const TransportOptions& options) {
  Fd socket = open_socket(address.family(), options);
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (address.family() == AF_INET6) {
    set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 1);
  }
  if (bind(socket.get(), address.data(), address.size()) != 0 ||
      listen(socket.get(), static_cast<int>(std::min<unsigned>(backlog, INT_MAX))) != 0) {
    throw_bind_error(errno);
  }
  return socket;
}

Fd connect_from(const Address& peer, const std::optional<Address>& source,
                const TransportOptions& options, int max_segment) {
  Fd socket = open_socket(peer.family(), options);
  if (max_segment != 0) {
    set_option(socket, IPPROTO_TCP, TCP_MAXSEG, max_segment);
  }
  if (source) {
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, source->port() != 0 ? 1 : 0);
    if (bind(socket.get(), source->data(), source->size()) != 0) {
      throw_bind_error(errno);
    }
  }
  if (connect(socket.get(), peer.data(), peer.size()) != 0 && errno != EINPROGRESS) {
    // A port that was bound may be connected to this peer already.
    const bool taken = errno == EADDRNOTAVAIL && source && source->port() != 0;
    const int error = taken ? EADDRINUSE : errno;
    throw Error(connect_error_text(error), error);
  }
  return socket;
}

Fd accept_socket(int listener, Address& peer) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  Fd socket(accept4(listener, reinterpret_cast<sockaddr*>(&address), &size,
                    SOCK_NONBLOCK | SOCK_CLOEXEC));
  peer = Address(reinterpret_cast<sockaddr*>(&address));
  return socket;
}

}  // namespace

void throw_bind_error(int error) {
  switch (error) {
    case EADDRINUSE:
      throw Error(
          "the port is in use; stop what has it ('ss -ltnp' and 'rdma resource show cm_id' "
          "tell) or choose another port",
          error);
    case EADDRNOTAVAIL:
      throw AddressUnavailable("this machine has no such address; use one that 'ip address' shows",
                               error);
    case EACCES:
      throw Error(
          "ports below 1024 need privilege; choose a higher one or grant CAP_NET_BIND_SERVICE",
          error);
    default:
      throw Error(errno_text(error), error);
  }
}

std::string connect_error_text(int error) {
  switch (error) {
    case ECONNREFUSED:
      return "connection refused; check that the server is running and listens on this address, "
             "port and transport";
    case EADDRINUSE:
      return "the source port is in use; see 'ss -tanp' and 'rdma resource show cm_id'";
    case EADDRNOTAVAIL:
      return "this machine has no such source address, or no free port; see 'ip address' and "
             "'sysctl net.ipv4.ip_local_port_range'";
    case ENETUNREACH:
    case EHOSTUNREACH:
    case ETIMEDOUT:
      return errno_text(error) + "; check the address, the route to it and any firewall";
    default:
      return errno_text(error);
  }
}

Fd connect_socket(const Address& peer, const std::optional<Address>& source,
                  const TransportOptions& options, int max_segment) {
  if (options.reserved_port && (!source || source->port() == 0)) {
    const Address host = source.value_or(wildcard(peer.family()));
    if (Fd socket = connect_from_reserved_port(peer, host, options, max_segment)) {
      return socket;
    }
  }
  return connect_from(peer, source, options, max_segment);
}

Fd connect_from_reserved_port(const Address& peer, const Address& host,
                              const TransportOptions& options, int max_segment) {
  // The start is random, so that two processes seldom try the same ports.
  const unsigned start = std::random_device()() % reserved_port_count;
  for (unsigned turn = start; turn < start + reserved_port_count; ++turn) {
    const auto port = static_cast<uint16_t>(first_reserved_port + turn % reserved_port_count);
    try {
      return connect_from(peer, host.with_port(port), options, max_segment);
    } catch (const Error& error) {
      if (error.cause() == EACCES) {
        break;
      }
      if (error.cause() != EADDRINUSE) {
        throw;
      }
    }
  }
  return {};
}

bool may_take_reserved_port() {
  const Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const Address address = wildcard(AF_INET, first_reserved_port);
  return bind(socket.get(), address.data(), address.size()) == 0 || errno != EACCES;
}

Fd hold_free_port(const Address& host) {
  const Address any_port = host.with_port(0);
  Fd socket(::socket(host.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket || bind(socket.get(), any_port.data(), any_port.size()) != 0) {
    return {};
  }
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  return socket;
}

int socket_error(int socket) {
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

bool has_unacknowledged(int socket) {
  int bytes = 0;
  return ioctl(socket, TIOCOUTQ, &bytes) == 0 && bytes != 0;
}

Address local_address_of(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return Address(reinterpret_cast<sockaddr*>(&address));
}

SocketListener::SocketListener(Loop& loop, const Address& address, unsigned backlog,
                               const TransportOptions& options, Handler handler)
    : SocketListener(loop, listen_socket(address, backlog, options), address, accept_socket,
                     std::move(handler)) {
  address_ = local_address_of(socket_.get());
}

SocketListener::SocketListener(Loop& loop, Fd socket, const Address& address, Accept accept,
                               Handler handler)
    : loop_(loop),
      socket_(std::move(socket)),
      address_(address),
      accept_(std::move(accept)),
      handler_(std::move(handler)),
      watch_(loop, socket_.get(), [this](uint32_t) { return accept_some(); }),
      retry_([this] { update_watch(); }) {}

void SocketListener::pause(bool paused) {
  paused_ = paused;
  update_watch();
}

void SocketListener::update_watch() {
  watch_.want(paused_ || retry_.running() ? 0 : uint32_t{EPOLLIN});
}

bool SocketListener::accept_some() {
  for (int i = 0; i < accepts_per_pass && !paused_; ++i) {
    Address peer;
    Fd socket = accept_(socket_.get(), peer);
    const int error = errno;
    if (socket) {
      handler_(std::move(socket), peer);
    } else if (error == EAGAIN) {
      break;
    } else if (error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS) {
      // The connection stays in the backlog, and watching it would spin.
      accept_log(LogLevel::warning, "cannot accept on {}: {}; raise the limit (ulimit -n)",
                 address_.to_string(), errno_text(error));
      retry_.start(loop_, accept_retry);
      update_watch();
      break;
    }
  }
  return true;
}

}  // namespace rdmarpc::xprt
