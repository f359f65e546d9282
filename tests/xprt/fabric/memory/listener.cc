#include "tests/xprt/fabric/memory/listener.h"

#include "tests/xprt/fabric/memory/endpoint.h"

namespace rdmarpc::sim {

MemoryListener::MemoryListener(MemoryFabric& fabric, Loop& loop, const Address& address,
                               fabric::ListenerEvents& events)
    : fabric_(fabric), address_(address), events_(events) {
  fabric_.network_.listeners[address_.port()] = this;
  loop.add(*this);
}

MemoryListener::~MemoryListener() { fabric_.network_.listeners.erase(address_.port()); }

MemoryEndpoint* MemoryListener::take_request(const Address& local, const Address& peer) {
  if (lost_ || (!address_.is_wildcard() && local != address_)) {
    return nullptr;
  }
  return requests_.emplace_back(std::make_unique<MemoryEndpoint>(fabric_, local, peer)).get();
}

void MemoryListener::lose_if_on(const MemoryFabric& fabric) { lost_ |= &fabric == &fabric_; }

bool MemoryListener::poll() {
  if (lost_) {
    unlink();
    requests_.clear();
    events_.lost("the device was unplugged");
    return true;
  }
  const bool any = !requests_.empty();
  while (!requests_.empty()) {
    std::unique_ptr<MemoryEndpoint> request = std::move(requests_.front());
    requests_.pop_front();
    if (events_.allows(request->peer_address())) {
      events_.requested(std::move(request));
    }
  }
  return any;
}

}  // namespace rdmarpc::sim
