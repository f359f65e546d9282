#include "xprt/rdma/transport.h"

#include "xprt/rdma/connection.h"
#include "xprt/rdma/listener.h"

namespace rdmarpc::xprt::rdma {
namespace {

class RdmaTransport final : public TransportClass {
 public:
  RdmaTransport(std::string scheme, std::shared_ptr<fabric::Fabric> fabric, bool uses_tcp_sockets)
      : scheme_(std::move(scheme)),
        fabric_(std::move(fabric)),
        traits_{scheme_, "rdma", true, uses_tcp_sockets} {}

  const TransportTraits& traits() const override { return traits_; }
  uint16_t default_port() const override { return 20049; }

  std::unique_ptr<Listener> listen(const Address& address, ListenerOwner& owner) override {
    return std::make_unique<RdmaListener>(*fabric_, traits_, address, owner);
  }

  std::unique_ptr<Connection> connect(Placement placement, const Address& peer,
                                      const std::optional<Address>& source) override {
    auto endpoint = fabric_->dial(peer, source, placement.shard->options());
    return std::make_unique<RdmaConnection>(std::move(placement), Connection::Role::client, traits_,
                                            std::move(endpoint), fabric_->locks_memory());
  }

 private:
  std::string scheme_;
  std::shared_ptr<fabric::Fabric> fabric_;
  TransportTraits traits_;
};

}  // namespace

std::unique_ptr<TransportClass> make_transport(std::string scheme,
                                               std::shared_ptr<fabric::Fabric> fabric,
                                               bool uses_tcp_sockets) {
  return std::make_unique<RdmaTransport>(std::move(scheme), std::move(fabric), uses_tcp_sockets);
}

}  // namespace rdmarpc::xprt::rdma
