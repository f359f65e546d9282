#pragma once

#include "xprt/fabric/fabric.h"
#include "xprt/fabric/verbs/device.h"

namespace rdmarpc::xprt::fabric::verbs {

class Domain final : public MemoryDomain, public std::enable_shared_from_this<Domain> {
 public:
  enum class Scope { one_connection, shared };

  /// Every function throws Error.
  Domain(std::shared_ptr<Device> device, Scope scope, const TransportOptions& options);

  ibv_pd* get() const { return pd_.get(); }

  std::unique_ptr<Region> register_memory(std::span<std::byte> memory, Use use) override;
  bool is_shared() const override { return scope_ == Scope::shared; }
  std::optional<unsigned> numa_node() const override { return node_; }
  bool survives_fork() const override { return ibv_is_fork_initialized() != IBV_FORK_DISABLED; }
  /// Every queue pair of this domain can use the RemoteRegion's key.
  std::unique_ptr<RemoteRegion> expose(Bytes memory, RemoteRegion::Access access);
  std::unique_ptr<Window> make_window();

 private:
  std::shared_ptr<Device> device_;
  const Scope scope_;
  /// Every region gets these flags.
  const unsigned common_access_;
  const std::optional<unsigned> node_;
  Owned<ibv_pd, ibv_dealloc_pd> pd_;
};

/// The argument must have been made by a Domain.
ibv_mr* handle_of(const Region& region);
ibv_mw* handle_of(const Window& window);

}  // namespace rdmarpc::xprt::fabric::verbs
