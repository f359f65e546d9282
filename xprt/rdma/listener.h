#pragma once

#include "xprt/fabric/accept_queue.h"
#include "xprt/transport.h"

namespace rdmarpc::xprt::rdma {

/// This makes an RPC-over-RDMA connection of each request that its owner admits.
class RdmaListener final : public Listener, private fabric::AcceptQueue::Protocol {
 public:
  RdmaListener(fabric::Fabric& fabric, const TransportTraits& traits, const Address& address,
               ListenerOwner& owner);

  Address address() const override { return queue_.listener().address(); }

 private:
  class Pending;

  bool allows(const Address& peer) override { return owner_.allows(peer); }
  std::unique_ptr<fabric::PendingConnection> admit(const fabric::Endpoint& request) override;
  void refused(const Address& peer, Counter counter, std::string_view reason) override {
    owner_.refused(peer, counter, reason);
  }
  void lost(std::string reason) override { owner_.lost(std::move(reason)); }

  ListenerOwner& owner_;
  const TransportTraits& traits_;
  const bool locks_memory_;
  fabric::AcceptQueue queue_;
};

}  // namespace rdmarpc::xprt::rdma
