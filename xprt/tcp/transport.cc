#include "xprt/tcp/transport.h"

#include <fcntl.h>

#include "base/descriptors.h"
#include "base/guarded.h"
#include "xprt/net/socket.h"
#include "xprt/tcp/connection.h"

namespace rdmarpc::xprt::tcp {
namespace {

constexpr TransportTraits tcp_traits{.scheme = "tcp", .netid = "tcp", .uses_tcp_sockets = true};

class TcpListener final : public Listener {
 public:
  TcpListener(const Address& address, ListenerOwner& owner)
      : owner_(owner),
        socket_(owner.loop(), address, owner.backlog(), owner.options(),
                [this](Fd socket, const Address& peer) { accept(std::move(socket), peer); }) {}

  TcpListener(const TransportTraits& traits, Fd listening, const Address& address,
              SocketListener::Accept take, ListenerOwner& owner)
      : owner_(owner),
        traits_(traits),
        socket_(owner.loop(), std::move(listening), address, std::move(take),
                [this](Fd socket, const Address& peer) { accept(std::move(socket), peer); }) {}

  Address address() const override { return socket_.address(); }

 private:
  void accept(Fd socket, const Address& peer) {
    if (!owner_.allows(peer)) {
      return;
    }
    if (is_reserved_descriptor(socket.get())) {
      owner_.refused(peer, Counter::rejected_no_resources, descriptors_reserved_text);
    } else if (std::optional<Placement> placement = owner_.admit(peer)) {
      owner_.adopt(
          std::make_unique<TcpConnection>(std::move(*placement), traits_, peer, std::move(socket)));
    }
  }

  ListenerOwner& owner_;
  const TransportTraits& traits_ = tcp_traits;
  SocketListener socket_;
};

class TcpTransport final : public TransportClass {
 public:
  const TransportTraits& traits() const override { return tcp_traits; }
  uint16_t default_port() const override { return 2049; }

  std::unique_ptr<Listener> listen(const Address& address, ListenerOwner& owner) override {
    return std::make_unique<TcpListener>(address, owner);
  }

  std::unique_ptr<Connection> connect(Placement placement, const Address& peer,
                                      const std::optional<Address>& source) override {
    const TransportOptions& options = placement.shard->options();
    return std::make_unique<TcpConnection>(
        std::move(placement), tcp_traits, peer,
        [peer, source, &options] { return connect_socket(peer, source, options); });
  }
};

Fd adopt_socket(int descriptor) {
  if (descriptor >= 0) {
    fcntl(descriptor, F_SETFL, fcntl(descriptor, F_GETFL) | O_NONBLOCK);
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  }
  return Fd(descriptor);
}

// The library's threads expect Error, and nothing else.
template <class Open>
Fd open_external_socket(Open open) {
  const int descriptor = guarded(open, [](const Error& error) -> int { throw Error(error); });
  if (descriptor < 0) {
    const int error = errno;
    throw Error(connect_error_text(error), error);
  }
  return adopt_socket(descriptor);
}

class ApplicationTransport final : public TransportClass {
 public:
  ApplicationTransport(std::string scheme, uint16_t default_port,
                       std::unique_ptr<StreamTransport> sockets)
      : scheme_(std::move(scheme)), default_port_(default_port), sockets_(std::move(sockets)) {}

  const TransportTraits& traits() const override { return traits_; }
  uint16_t default_port() const override { return default_port_; }

  std::unique_ptr<Listener> listen(const Address& address, ListenerOwner& owner) override {
    Address bound = address;
    Fd socket = open_external_socket([&] { return sockets_->listen(bound, owner.backlog()); });
    return std::make_unique<TcpListener>(
        traits_, std::move(socket), bound,
        [this](int listener, Address& peer) {
          return adopt_socket(sockets_->accept(listener, peer));
        },
        owner);
  }

  std::unique_ptr<Connection> connect(Placement placement, const Address& peer,
                                      const std::optional<Address>& source) override {
    return std::make_unique<TcpConnection>(
        std::move(placement), traits_, peer, [this, peer, source] {
          if (source) {
            throw Error("this transport takes no source address; leave it out");
          }
          return open_external_socket([&] { return sockets_->connect(peer); });
        });
  }

 private:
  const std::string scheme_;
  const TransportTraits traits_{.scheme = scheme_, .netid = scheme_};
  const uint16_t default_port_;
  const std::unique_ptr<StreamTransport> sockets_;
};

}  // namespace

std::unique_ptr<TransportClass> make_transport(std::string scheme, uint16_t default_port,
                                               std::unique_ptr<StreamTransport> sockets) {
  return std::make_unique<ApplicationTransport>(std::move(scheme), default_port,
                                                std::move(sockets));
}

std::unique_ptr<TransportClass> make_transport() { return std::make_unique<TcpTransport>(); }

}  // namespace rdmarpc::xprt::tcp
