#include "xprt/tcp/transport.h"

#include "xprt/socket.h"
#include "xprt/tcp/connection.h"

namespace rdmarpc::xprt::tcp {
namespace {

class TcpListener final : public Listener {
 public:
  TcpListener(const Address& address, ListenerHost& host)
      : host_(host),
        socket_(host.loop(), address, host.backlog(), host.options(),
                [this](Fd socket, const Address& peer) { accept(std::move(socket), peer); }) {}

  Address address() const override { return socket_.address(); }

 private:
  void accept(Fd socket, const Address& peer) {
    if (!host_.allows(peer)) {
      return;
    }
    if (std::optional<Placement> placement = host_.admit(peer)) {
      host_.adopt(std::make_unique<TcpConnection>(std::move(*placement), tcp_scheme, peer,
                                                  std::move(socket)));
    }
  }

  ListenerHost& host_;
  SocketListener socket_;
};

class TcpTransport final : public TransportClass {
 public:
  std::string_view scheme() const override { return tcp_scheme; }
  uint16_t default_port() const override { return 2049; }

  std::unique_ptr<Listener> listen(const Address& address, ListenerHost& host) override {
    return std::make_unique<TcpListener>(address, host);
  }

  std::unique_ptr<Connection> connect(Placement placement, const Address& peer,
                                      const std::optional<Address>& source) override {
    const TransportOptions& options = placement.host->options();
    return std::make_unique<TcpConnection>(
        std::move(placement), tcp_scheme, peer,
        [peer, source, &options] { return connect_socket(peer, source, options); });
  }
};

}  // namespace

std::unique_ptr<TransportClass> make_transport() { return std::make_unique<TcpTransport>(); }

}  // namespace rdmarpc::xprt::tcp
