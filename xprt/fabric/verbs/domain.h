#pragma once

#include "xprt/fabric/fabric.h"
#include "xprt/fabric/verbs/device.h"

namespace rdmarpc::xprt::fabric::verbs {

class Domain final : public MemoryDomain, public std::enable_shared_from_this<Domain> {
 public:
  /// Every function throws Error.
  explicit Domain(std::shared_ptr<Device> device);

  ibv_pd* get() const { return pd_.get(); }

  std::unique_ptr<Region> register_memory(std::span<std::byte> memory, Use use) override;
  bool survives_fork() const override { return ibv_is_fork_initialized() != IBV_FORK_DISABLED; }
  /// Every queue pair of this domain can use the RemoteRegion's key.
  std::unique_ptr<RemoteRegion> expose(Bytes memory, RemoteRegion::Access access);

 private:
  std::shared_ptr<Device> device_;
  Owned<ibv_pd, ibv_dealloc_pd> pd_;
};

}  // namespace rdmarpc::xprt::fabric::verbs
