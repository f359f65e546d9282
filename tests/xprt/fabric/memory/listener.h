#pragma once

#include <deque>
#include <memory>

#include "tests/xprt/fabric/memory/memory_fabric.h"

namespace rdmarpc::sim {

class MemoryListener final : public fabric::Listener, private Poller {
 public:
  MemoryListener(MemoryFabric& fabric, Loop& loop, const Address& address,
                 fabric::ListenerEvents& events);
  ~MemoryListener() override;

  Address address() const override { return address_; }

  /// Makes the passive end of a request from `peer` to `local`, or null if that is not here.
  MemoryEndpoint* take_request(const Address& local, const Address& peer);
  void lose_if_on(const MemoryFabric& fabric);

 private:
  bool poll() override;
  void arm() override {}

  MemoryFabric& fabric_;
  Address address_;
  fabric::ListenerEvents& events_;
  std::deque<std::unique_ptr<MemoryEndpoint>> requests_;
  bool lost_ = false;
};

}  // namespace rdmarpc::sim
