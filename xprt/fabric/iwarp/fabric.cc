// The iWARP fabric and its listener, which holds a socket until a valid MPA Request has come.
#include "xprt/fabric/fabric.h"

#include <atomic>
#include <list>
#include <map>

#include "base/descriptors.h"
#include "xprt/fabric/iwarp/endpoint.h"
#include "xprt/net/socket.h"

namespace rdmarpc::xprt::fabric {
namespace iwarp {
namespace {

/// Connections start at different STags, so that one used on the wrong connection is most likely
/// refused. Safety does not depend on this: each connection knows only its own STags.
class StagSpreader {
 public:
  uint32_t next() { return ++count_ * 0x9e3779b1U; }

 private:
  std::atomic<uint32_t> count_{0};
};

constexpr unsigned min_handshakes_per_address = 4;

class MpaListener final : public Listener {
 public:
  MpaListener(Loop& loop, const Address& address, unsigned backlog, const TransportOptions& options,
              ListenerEvents& events, std::shared_ptr<StagSpreader> stags)
      : loop_(loop),
        backlog_(std::max(backlog, 1U)),
        options_(options),
        events_(events),
        stags_(std::move(stags)),
        socket_(loop, address, backlog, options,
                [this](Fd socket, const Address& peer) { greet(std::move(socket), peer); }) {}

  Address address() const override { return socket_.address(); }

 private:
  struct Handshake;
  using Position = std::list<Handshake>::iterator;

  struct Handshake {
    Fd socket;
    Address peer;
    StartFrameReader reader{StartFrame::Kind::request};
    std::optional<Watch> watch;
    std::optional<Timer> timer;
  };

  void greet(Fd socket, const Address& peer) {
    if (!events_.allows(peer)) {
      return;
    }
    if (is_reserved_descriptor(socket.get())) {
      events_.refused(peer, descriptors_reserved_text);
      return;
    }
    // Unfinished handshakes count against no connection limit yet, and one address must not fill
    // the backlog.
    unsigned& unfinished = unfinished_[peer.host_bytes()];
    if (unfinished >= std::max(backlog_ / 4, min_handshakes_per_address)) {
      events_.refused(peer, "its address has too many unfinished handshakes");
      return;
    }
    ++unfinished;
    const auto handshake = handshakes_.emplace(handshakes_.end());
    handshake->socket = std::move(socket);
    handshake->peer = peer;
    if (read(handshake)) {
      return;
    }
    try {
      handshake->watch.emplace(loop_, handshake->socket.get(), [this, handshake](uint32_t) {
        read(handshake);
        return true;
      });
    } catch (const Error& error) {
      refuse(handshake, error.what());
      return;
    }
    handshake->timer.emplace(
        [this, handshake] { refuse(handshake, "the peer sent no MPA Request in time"); });
    handshake->timer->start(loop_, options_.handshake_timeout);
    socket_.pause(handshakes_.size() >= backlog_);
  }

  // Returns whether the handshake is over.
  bool read(Position handshake) {
    const StartFrameReader::Result result = handshake->reader.read(handshake->socket.get());
    StartFrame& request = handshake->reader.frame();
    if (result == StartFrameReader::Result::incomplete) {
      return false;
    }
    if (result == StartFrameReader::Result::failed) {
      refuse(handshake, handshake->reader.error());
    } else if (const char* const problem = request.incompatibility()) {
      make_rejection(request, {}).send(handshake->socket.get());
      refuse(handshake, problem);
    } else {
      auto endpoint = make_responder(std::move(handshake->socket), handshake->peer,
                                     std::move(request), options_, stags_->next());
      forget(handshake);
      events_.requested(std::move(endpoint));
    }
    return true;
  }

  void refuse(Position handshake, std::string_view reason) {
    events_.refused(handshake->peer, reason);
    forget(handshake);
  }

  void forget(Position handshake) {
    const auto unfinished = unfinished_.find(handshake->peer.host_bytes());
    if (--unfinished->second == 0) {
      unfinished_.erase(unfinished);
    }
    handshakes_.erase(handshake);
    socket_.pause(false);
  }

  Loop& loop_;
  unsigned backlog_;
  TransportOptions options_;
  ListenerEvents& events_;
  std::shared_ptr<StagSpreader> stags_;
  std::list<Handshake> handshakes_;
  std::map<std::array<uint8_t, 16>, unsigned> unfinished_;
  SocketListener socket_;
};

class IwarpFabric final : public Fabric {
 public:
  bool locks_memory() const override { return false; }

  std::unique_ptr<Listener> listen(Loop& loop, const Address& address, unsigned backlog,
                                   const TransportOptions& options,
                                   ListenerEvents& events) override {
    return std::make_unique<MpaListener>(loop, address, backlog, options, events, stags_);
  }

  std::unique_ptr<Endpoint> dial(const Address& peer, const std::optional<Address>& source,
                                 const TransportOptions& options) override {
    return make_initiator(peer, source, options, stags_->next());
  }

 private:
  std::shared_ptr<StagSpreader> stags_ = std::make_shared<StagSpreader>();
};

}  // namespace
}  // namespace iwarp

std::shared_ptr<Fabric> make_iwarp_fabric() { return std::make_shared<iwarp::IwarpFabric>(); }

}  // namespace rdmarpc::xprt::fabric
