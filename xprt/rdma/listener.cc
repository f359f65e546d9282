#include "xprt/rdma/listener.h"

#include "xprt/rdma/connection.h"

namespace rdmarpc::xprt::rdma {

class RdmaListener::Pending final : public fabric::PendingConnection {
 public:
  Pending(const RdmaListener& listener, Placement placement)
      : owner_(listener.owner_),
        traits_(listener.traits_),
        locks_memory_(listener.locks_memory_),
        placement_(std::move(placement)) {}

  std::string prepare(std::unique_ptr<fabric::Endpoint> endpoint) override {
    connection_ = std::make_unique<RdmaConnection>(std::move(placement_), Connection::Role::server,
                                                   traits_, std::move(endpoint), locks_memory_);
    return connection_->prepare();
  }

  void hand_on() override { owner_.adopt(std::move(connection_)); }

 private:
  ListenerOwner& owner_;
  const TransportTraits& traits_;
  const bool locks_memory_;
  Placement placement_;
  std::unique_ptr<RdmaConnection> connection_;
};

RdmaListener::RdmaListener(fabric::Fabric& fabric, const TransportTraits& traits,
                           const Address& address, ListenerOwner& owner)
    : owner_(owner),
      traits_(traits),
      locks_memory_(fabric.locks_memory()),
      queue_(fabric, owner.loop(), address, owner.backlog(), owner.options(), *this) {
  owner.place_near(queue_.listener().numa_nodes());
  if (locks_memory_) {
    const size_t queues =
        queue_.listener().queue_bytes(RdmaConnection::queue_sizes(owner.options()));
    owner.pool().fit_to_locked_limit(locked_memory_limit(),
                                     queues + RdmaConnection::first_buffers_size(owner.options()));
  }
}

std::unique_ptr<fabric::PendingConnection> RdmaListener::admit(const fabric::Endpoint& request) {
  std::optional<Placement> placement = owner_.admit(request.peer_address());
  return placement ? std::make_unique<Pending>(*this, std::move(*placement)) : nullptr;
}

}  // namespace rdmarpc::xprt::rdma
