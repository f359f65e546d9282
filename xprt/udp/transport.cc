// Each datagram becomes a connection that carries one call, and so is subject to the allow list and
// the limits as any other does. The listener and those connections share the socket.
#include "xprt/udp/transport.h"

#include <cstring>

#include "base/address.h"
#include "base/log.h"
#include "xprt/net/socket.h"

namespace rdmarpc::xprt::udp {
namespace {

constexpr TransportTraits udp_traits{.scheme = "udp", .netid = "udp"};
constexpr size_t max_datagram = 4096;
constexpr int datagrams_per_pass = 64;

/// Tells or sets the local address of a datagram, which a socket on a wildcard does not fix.
class PacketInfo {
 public:
  void attach_to(msghdr& message) {
    message.msg_control = space_.data();
    message.msg_controllen = space_.size();
  }

  /// Returns nothing for a broadcast or a multicast.
  static std::optional<Address> destination_of(msghdr& message, uint16_t port) {
    const cmsghdr* head = CMSG_FIRSTHDR(&message);
    if (head != nullptr && head->cmsg_level == IPPROTO_IP) {
      in_pktinfo info{};
      std::memcpy(&info, CMSG_DATA(head), sizeof info);
      const sockaddr_in address{AF_INET, htons(port), info.ipi_addr, {}};
      if (info.ipi_addr.s_addr == info.ipi_spec_dst.s_addr) {
        return Address(reinterpret_cast<const sockaddr*>(&address));
      }
    } else if (head != nullptr) {
      in6_pktinfo info{};
      std::memcpy(&info, CMSG_DATA(head), sizeof info);
      const uint32_t zone = IN6_IS_ADDR_LINKLOCAL(&info.ipi6_addr) ? info.ipi6_ifindex : 0;
      const sockaddr_in6 address{AF_INET6, htons(port), 0, info.ipi6_addr, zone};
      if (!IN6_IS_ADDR_MULTICAST(&info.ipi6_addr)) {
        return Address(reinterpret_cast<const sockaddr*>(&address));
      }
    }
    return std::nullopt;
  }

  void set_source(msghdr& message, const Address& source) {
    attach_to(message);
    if (source.family() == AF_INET) {
      const auto* address = reinterpret_cast<const sockaddr_in*>(source.data());
      put(message, IPPROTO_IP, IP_PKTINFO, in_pktinfo{.ipi_spec_dst = address->sin_addr});
    } else {
      const auto* address = reinterpret_cast<const sockaddr_in6*>(source.data());
      put(message, IPPROTO_IPV6, IPV6_PKTINFO,
          in6_pktinfo{address->sin6_addr, address->sin6_scope_id});
    }
  }

 private:
  template <class Info>
  static void put(msghdr& message, int level, int type, const Info& info) {
    cmsghdr* head = CMSG_FIRSTHDR(&message);
    head->cmsg_level = level;
    head->cmsg_type = type;
    head->cmsg_len = CMSG_LEN(sizeof info);
    std::memcpy(CMSG_DATA(head), &info, sizeof info);
    message.msg_controllen = CMSG_SPACE(sizeof info);
  }

  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(in6_pktinfo))> space_{};
};

class UdpConnection final : public Connection {
 public:
  UdpConnection(Placement placement, const Address& peer, const Address& local,
                std::shared_ptr<const Fd> socket, Bytes call)
      : Connection(std::move(placement), Role::server, udp_traits, peer),
        local_(local),
        socket_(std::move(socket)),
        call_(call.begin(), call.end()),
        tear_down_([this] { tear_down(); }) {}

  Address local_address() const override { return local_; }
  void describe(TransportReport& report) const override { report.credits = report.max_credits = 1; }

 private:
  void begin() override {
    use_protection_domain(nullptr);
    established();
    if (!is_open()) {
      return;
    }
    Exchange& exchange = open_exchange(context_);
    exchange.message = call_;
    counters().add(Counter::inline_bytes, call_.size());
    waiting_ = &exchange;
    if (reserve(exchange, call_, 0, reply_space_, reply_space_.size())) {
      reserved(exchange);
    }
  }

  void reserved(Exchange& exchange) override {
    waiting_ = nullptr;
    shard().deliver(exchange);
  }

  // A reply that the socket has no room for is lost like any other, and the client asks again.
  void send_reply(Exchange& exchange) override {
    if (is_open() && exchange.outcome != Exchange::Outcome::no_reply &&
        exchange.outcome != Exchange::Outcome::close) {
      std::vector<std::byte> reply;
      for (const xdr::Piece& piece : exchange.reply_pieces) {
        reply.insert(reply.end(), piece.bytes.begin(), piece.bytes.end());
        reply.resize(xdr::padded(reply.size()));
      }
      iovec data{reply.data(), reply.size()};
      msghdr message{.msg_name = const_cast<sockaddr*>(peer_address().data()),
                     .msg_namelen = peer_address().size(),
                     .msg_iov = &data,
                     .msg_iovlen = 1};
      PacketInfo info;
      info.set_source(message, local_);
      ::sendmsg(socket_->get(), &message, 0);
      counters().add(Counter::inline_bytes, reply.size());
    }
    close("its call has ended", false);
    release(exchange);
  }

  void shut_down() override { tear_down_.schedule(shard().loop()); }

  void tear_down() {
    socket_.reset();
    if (waiting_ != nullptr) {
      release(*std::exchange(waiting_, nullptr));
    }
    stopped();
  }

  // Calls to the peer end with the connection.
  void send_requests() override {}
  bool withdraw(Request& /*request*/) override { return true; }
  bool is_busy() const override { return false; }
  void trim() override {}

  const Address local_;
  std::shared_ptr<const Fd> socket_;
  const std::vector<std::byte> call_;
  std::array<std::byte, max_datagram> reply_space_{};
  TransportContext context_;
  /// This is the exchange while it waits for memory, and null otherwise.
  Exchange* waiting_ = nullptr;
  Deferred tear_down_;
};

Fd bound_socket(const Address& address) {
  Fd socket(::socket(address.family(), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (socket && address.family() == AF_INET6) {
    ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
    ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_RECVPKTINFO, &on, sizeof on);
  } else if (socket) {
    ::setsockopt(socket.get(), IPPROTO_IP, IP_PKTINFO, &on, sizeof on);
  }
  if (socket && ::bind(socket.get(), address.data(), address.size()) == 0) {
    return socket;
  }
  if (errno == EADDRINUSE) {
    throw Error("the port is in use; stop what has it ('ss -lunp' tells) or choose another port",
                EADDRINUSE);
  }
  throw_bind_error(errno);
}

class UdpListener final : public Listener {
 public:
  UdpListener(const Address& address, ListenerOwner& owner)
      : owner_(owner),
        socket_(std::make_shared<const Fd>(bound_socket(address))),
        address_(local_address_of(socket_->get())),
        watch_(owner.loop(), socket_->get(), [this](uint32_t) {
          for (int i = 0; i < datagrams_per_pass && receive(); ++i) {
          }
          return true;
        }) {}

  Address address() const override { return address_; }

 private:
  bool receive() {
    std::array<std::byte, max_datagram> buffer;
    sockaddr_storage source{};
    iovec data{buffer.data(), buffer.size()};
    msghdr message{
        .msg_name = &source, .msg_namelen = sizeof source, .msg_iov = &data, .msg_iovlen = 1};
    PacketInfo info;
    info.attach_to(message);
    const ssize_t size = ::recvmsg(socket_->get(), &message, 0);
    if (size < 0) {
      return false;
    }
    const Address peer(reinterpret_cast<const sockaddr*>(&source));
    const Bytes call(buffer.data(), size);
    const std::optional<Address> local = PacketInfo::destination_of(message, address_.port());
    const std::optional<rpc::MessageHead> head = rpc::peek(call);
    // An answer to anything but a call could go back and forth for ever.
    if (local && head && head->type == rpc::MsgType::call && call.size() >= rpc::call_head_size &&
        (message.msg_flags & MSG_TRUNC) == 0 && owner_.allows(peer)) {
      if (std::optional<Placement> placement = owner_.admit(peer)) {
        owner_.adopt(
            std::make_unique<UdpConnection>(std::move(*placement), peer, *local, socket_, call));
      }
    }
    return true;
  }

  ListenerOwner& owner_;
  const std::shared_ptr<const Fd> socket_;
  const Address address_;
  Watch watch_;
};

class UdpTransport final : public TransportClass {
 public:
  const TransportTraits& traits() const override { return udp_traits; }
  uint16_t default_port() const override { return 0; }

  std::unique_ptr<Listener> listen(const Address& address, ListenerOwner& owner) override {
    return std::make_unique<UdpListener>(address, owner);
  }

  std::unique_ptr<Connection> connect(Placement /*placement*/, const Address& /*peer*/,
                                      const std::optional<Address>& /*source*/) override {
    throw InvalidArgument("calls are not made on UDP; use tcp://");
  }
};

}  // namespace

TransportClass& transport() {
  static UdpTransport instance;
  return instance;
}

}  // namespace rdmarpc::xprt::udp
