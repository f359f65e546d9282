// Connection requests from the fabric wait in an accept queue. A few at a time get their queues
// and buffers made, off the loop, and then go to their shards.
#pragma once

#include <deque>

#include "xprt/fabric/fabric.h"
#include "xprt/transport.h"

namespace rdmarpc::xprt::rdma {

class RdmaListener final : public Listener, private fabric::ListenerEvents {
 public:
  RdmaListener(fabric::Fabric& fabric, std::string_view scheme, const Address& address,
               ListenerHost& host);
  ~RdmaListener() override;

  Address address() const override { return listener_->address(); }

 private:
  struct Waiting {
    std::unique_ptr<fabric::Endpoint> endpoint;
    Placement placement;
    TimePoint deadline;
  };
  struct Setup;

  bool allows(const Address& peer) override { return host_.allows(peer); }
  void requested(std::unique_ptr<fabric::Endpoint> endpoint) override;
  void refused(const Address& peer, std::string_view reason) override;
  void lost(std::string reason) override { host_.lost(std::move(reason)); }

  void set_up_next();
  void finish(Setup& setup);

  ListenerHost& host_;
  std::string_view scheme_;
  bool locks_memory_;
  std::deque<Waiting> accept_queue_;
  unsigned setting_up_ = 0;
  /// Lets a set-up that outlasts the listener find out.
  std::shared_ptr<RdmaListener*> self_;
  std::unique_ptr<fabric::Listener> listener_;
};

}  // namespace rdmarpc::xprt::rdma
