#include "xprt/fabric/fabric.h"

#include "xprt/fabric/verbs/endpoint.h"
#include "xprt/fabric/verbs/listener.h"

namespace rdmarpc::xprt::fabric {
namespace {

class VerbsFabric final : public Fabric {
 public:
  bool locks_memory() const override { return true; }

  std::unique_ptr<Listener> listen(Loop& loop, const Address& address, unsigned backlog,
                                   const TransportOptions& options,
                                   ListenerEvents& events) override {
    return std::make_unique<verbs::VerbsListener>(loop, address, backlog, options, events);
  }

  std::unique_ptr<Endpoint> dial(const Address& peer, const std::optional<Address>& source,
                                 const TransportOptions& options) override {
    return std::make_unique<verbs::VerbsEndpoint>(peer, source, options);
  }
};

}  // namespace

std::shared_ptr<Fabric> make_verbs_fabric() { return std::make_shared<VerbsFabric>(); }

}  // namespace rdmarpc::xprt::fabric
