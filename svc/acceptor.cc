#include "svc/acceptor.h"

#include <algorithm>

#include "base/address.h"
#include "xprt/net/socket.h"
#include "xprt/udp/transport.h"

namespace rdmarpc::svc {
namespace {

using PeerAccess = AccessList::PeerAccess;

constexpr std::chrono::seconds retry_period{1};

bool is_udp(const xprt::TransportClass& transport) { return &transport == &xprt::udp::transport(); }

}  // namespace

/// One address to listen on, and its listener while the address is available.
class Acceptor::Listening final : public xprt::ListenerOwner {
 public:
  Listening(Acceptor& acceptor, xprt::TransportClass& transport, const Address& address,
            const ListenOptions& options)
      : acceptor_(acceptor), transport_(transport), address_(address), retry_([this] { retry(); }) {
    try {
      open();
    } catch (const xprt::AddressUnavailable& error) {
      if (!options.wait_for_address) {
        throw Error(cannot_listen(error), error.cause());
      }
      if (address.port() == 0) {
        throw InvalidArgument(cannot_listen(Error("waiting for an address needs a fixed port")));
      }
      wait(error);
    } catch (const Error& error) {
      throw Error(cannot_listen(error), error.cause());
    }
  }

  ~Listening() {
    if (listener_) {
      note(Event::Kind::listener_gone, "removed");
    }
    if (!held_.empty()) {
      loop().offload([unused = std::move(held_)] {});
    }
  }

  void release() {
    for (std::unique_ptr<xprt::Connection>& connection : std::exchange(held_, {})) {
      adopt(std::move(connection));
    }
  }

  const Address& address() const { return address_; }
  bool is_on(std::string_view scheme, const Address& address) const {
    return transport_.scheme() == scheme && address_ == address;
  }
  ListenerReport report() const {
    return {{std::string(transport_.scheme()), address_.host(), address_.port(), {}}, last_error_};
  }

 private:
  std::string url() const {
    return fmt::format("{}://{}", transport_.scheme(), address_.to_string());
  }

  std::string cannot_listen(const Error& error) const {
    return fmt::format("cannot listen on {}: {}", url(), error.what());
  }

  void note(Event::Kind kind, std::string reason) const {
    acceptor_.engine_->server->events.add(kind, 0, url(), std::move(reason));
  }

  void open() {
    listener_ = transport_.listen(address_, *this);
    address_ = listener_->address();
    note(Event::Kind::listening, {});
  }

  void wait(const Error& error) {
    if (std::exchange(last_error_, error.what()) != error.what()) {
      log(LogLevel::warning, "waiting to listen on {}: {}", url(), error.what());
    }
    retry_.start(loop(), retry_period);
  }

  void retry() {
    listener_.reset();
    try {
      open();
      last_error_.clear();
      log(LogLevel::info, "listening on {}", url());
    } catch (const Error& error) {
      wait(error);
    }
  }

  Loop& loop() override { return acceptor_.loop_; }
  const TransportOptions& options() const override {
    return acceptor_.engine_->server->options.transport;
  }
  unsigned backlog() const override { return acceptor_.engine_->server->options.accept_backlog; }
  Pool& pool() override { return *acceptor_.engine_->pool; }

  void place_near(std::span<const unsigned> nodes) override {
    if (acceptor_.on_device_nodes && !nodes.empty()) {
      acceptor_.on_device_nodes(nodes);
    }
  }

  bool allows(const Address& peer) override {
    const AccessList& access = acceptor_.access_;
    const bool may_connect = access.access_of(peer) != PeerAccess::refused &&
                             (!access.filter || access.filter(peer, is_udp(transport_)));
    if (!may_connect) {
      note_not_allowed(peer);
    }
    return may_connect;
  }

  void note_not_allowed(const Address& peer) {
    refused(
        peer, Counter::rejected_not_allowed,
        is_among(peer, acceptor_.access_.denied) ? "it is denied" : "it is not on the allow list");
  }

  std::optional<xprt::Placement> admit(const Address& peer) override {
    xprt::ConnectionLimiter::Verdict verdict = acceptor_.limiter_->admit(peer);
    if (!verdict.account) {
      refused(peer, Counter::rejected_too_many, verdict.refusal);
      return std::nullopt;
    }
    return xprt::Placement{acceptor_.shards_[verdict.shard].get(), std::move(verdict.account),
                           std::move(verdict.limit_slot)};
  }

  void refused(const Address& peer, Counter counter, std::string_view reason) override {
    acceptor_.counters_.add(counter);
    acceptor_.engine_->server->events.add(
        Event::Kind::refused, 0, fmt::format("{}://{}", transport_.scheme(), peer.to_string()),
        std::string(reason));
    acceptor_.refusal_log_(LogLevel::warning, "{} refused {}: {}", url(), peer.to_string(), reason);
  }

  void adopt(std::unique_ptr<xprt::Connection> connection) override {
    if (acceptor_.holding_) {
      held_.push_back(std::move(connection));
      return;
    }
    // The access list may have changed while the connection was being set up.
    if (!allows(connection->peer_address())) {
      loop().offload([unused = std::move(connection)] {});
      return;
    }
    const bool denies_all_calls =
        acceptor_.access_.access_of(connection->peer_address()) != PeerAccess::allowed;
    if (denies_all_calls) {
      note_not_allowed(connection->peer_address());
    }
    xprt::PeerOrigin origin;
    if (transport_.traits().uses_tcp_sockets) {
      origin = acceptor_.origins_->find(connection->local_address(), connection->peer_address());
    } else if (is_udp(transport_)) {
      origin =
          acceptor_.origins_->find_by_port(connection->local_address(), connection->peer_address());
    }
    auto& shard = static_cast<Shard&>(connection->shard());
    shard.loop().post(
        [&shard, origin, denies_all_calls, connection = std::move(connection)]() mutable {
          shard.adopt(std::move(connection), nullptr, origin, denies_all_calls);
        });
  }

  void lost(std::string reason) override {
    log(LogLevel::warning, "lost the listener on {}: {}", url(), reason);
    note(Event::Kind::listener_gone, std::move(reason));
    retry_.start(loop(), {});
  }

  Acceptor& acceptor_;
  xprt::TransportClass& transport_;
  Address address_;
  std::string last_error_;
  Timer retry_;
  std::unique_ptr<xprt::Listener> listener_;
  std::vector<std::unique_ptr<xprt::Connection>> held_;
};

Acceptor::Acceptor(std::shared_ptr<Engine> engine, std::vector<std::shared_ptr<Shard>> shards)
    : engine_(std::move(engine)),
      shards_(std::move(shards)),
      limiter_(std::make_shared<xprt::ConnectionLimiter>(
          shards_.size(), engine_->server->options.max_connections,
          engine_->server->options.max_connections_per_address)),
      access_{engine_->server->options.allow},
      loop_({.environment = engine_->environment}) {}

Acceptor::~Acceptor() = default;

Address Acceptor::listen(xprt::TransportClass& transport, const Address& address,
                         const ListenOptions& options) {
  // A listener that still waits for its address holds no port, so the system would not detect the
  // duplicate.
  for (const Listening& listening : listeners_) {
    if (listening.is_on(transport.scheme(), address)) {
      throw Error(fmt::format(
          "cannot listen on {}://{}: the port is in use by this server; choose another port",
          transport.scheme(), address.to_string()));
    }
  }
  if ((transport.traits().uses_tcp_sockets || is_udp(transport)) && !origins_) {
    origins_.emplace();
  }
  return listeners_.emplace_back(*this, transport, address, options).address();
}

bool Acceptor::stop_listening(std::string_view scheme, const Address& address) {
  return listeners_.remove_if([&](const Listening& each) { return each.is_on(scheme, address); }) !=
         0;
}

std::vector<ListenerReport> Acceptor::listeners() const {
  std::vector<ListenerReport> reports;
  reports.reserve(listeners_.size());
  for (const Listening& listening : listeners_) {
    reports.push_back(listening.report());
  }
  return reports;
}

void Acceptor::set_access_list(AccessList access) {
  access_ = std::move(access);
  for (const std::shared_ptr<Shard>& shard : shards_) {
    shard->loop().post([&shard = *shard, access = access_] {
      shard.for_each_connection([&](xprt::Connection& connection) {
        const PeerAccess now = access.access_of(connection.peer_address());
        const bool was_refused = PeerState::of(Shard::peer_of(connection))->denies_all_calls;
        if (now != (was_refused ? PeerAccess::refused_by_reply : PeerAccess::allowed)) {
          connection.close(now == PeerAccess::allowed ? "it was put on the allow list"
                                                      : "it was taken off the allow list",
                           false);
        }
      });
    });
  }
}

void Acceptor::hold(bool on) {
  holding_ = on;
  if (!on) {
    std::ranges::for_each(listeners_, &Listening::release);
  }
}

void Acceptor::close() { listeners_.clear(); }

}  // namespace rdmarpc::svc
