#include "tests/xprt/fabric/memory/memory_fabric.h"

#include <fmt/core.h>

#include "tests/xprt/fabric/memory/domain.h"
#include "tests/xprt/fabric/memory/endpoint.h"
#include "tests/xprt/fabric/memory/listener.h"
#include "xprt/net/socket.h"

namespace rdmarpc::sim {

Device Device::with(MemoryRules rules) {
  const bool iwarp_device = rules == MemoryRules::iwarp_device;
  return {.rules = rules,
          .limits = {.queues = {.send = 32768, .receive = 32768},
                     .max_sge = 6,
                     .max_read_sge = iwarp_device ? 1U : 6U,
                     .max_inline = rules == MemoryRules::unregistered ? 0U : 128U,
                     .read_depth = 16,
                     .can_invalidate = true,
                     .peer_can_invalidate = rules == MemoryRules::unregistered}};
}

Probe& probe(fabric::Endpoint& endpoint) { return dynamic_cast<MemoryEndpoint&>(endpoint); }

MemoryFabric::MemoryFabric(Switch& network, const Device& device)
    : network_(network), device_(device) {}

MemoryFabric::~MemoryFabric() {
  if (counters_.endpoints + counters_.regions + counters_.remote_regions != 0) {
    scheduler().violation(fmt::format("leaked {} endpoints, {} regions and {} remote regions",
                                      counters_.endpoints, counters_.regions,
                                      counters_.remote_regions));
  }
}

std::unique_ptr<fabric::Listener> MemoryFabric::listen(Loop& loop, const Address& address,
                                                       unsigned /*backlog*/,
                                                       const TransportOptions& /*options*/,
                                                       fabric::ListenerEvents& events) {
  if (!plugged_) {
    throw xprt::AddressUnavailable("the device is unplugged");
  }
  const uint16_t port = address.port() != 0 ? address.port() : network_.next_port++;
  if (network_.listeners.contains(port)) {
    xprt::throw_bind_error(EADDRINUSE);
  }
  return std::make_unique<MemoryListener>(*this, loop, address.with_port(port), events);
}

std::unique_ptr<fabric::Endpoint> MemoryFabric::dial(const Address& peer,
                                                     const std::optional<Address>& source,
                                                     const TransportOptions& /*options*/) {
  Address local = source.value_or(peer.with_port(0));
  if (local.port() == 0) {
    local = local.with_port(network_.next_port++);
  }
  return std::make_unique<MemoryEndpoint>(*this, local, peer);
}

void MemoryFabric::set_plugged(bool plugged) {
  plugged_ = plugged;
  if (!plugged) {
    for (const auto& [port, listener] : network_.listeners) {
      listener->lose_if_on(*this);
    }
    for (Probe* endpoint : probes_) {
      endpoint->sever();
    }
  }
}

bool MemoryFabric::strikes(uint32_t fault) {
  const bool struck = scheduler().random().one_in(fault);
  counters_.faults += struck ? 1 : 0;
  return struck;
}

void MemoryFabric::check_may_block(const char* what) const {
  if (scheduler().current_loop() != nullptr) {
    scheduler().violation(fmt::format("{} blocks, and was done on a loop", what));
  }
}

std::shared_ptr<Domain> MemoryFabric::domain_for_endpoint() {
  if (device_.rules == MemoryRules::unregistered) {
    return nullptr;
  }
  std::shared_ptr<Domain> domain = shared_domain_.lock();
  if (!domain) {
    domain = std::make_shared<Domain>(*this);
  }
  if (device_.rules == MemoryRules::roce) {
    shared_domain_ = domain;
  }
  return domain;
}

}  // namespace rdmarpc::sim
