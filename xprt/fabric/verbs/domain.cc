#include "xprt/fabric/verbs/domain.h"

#include "base/log.h"

namespace rdmarpc::xprt::fabric::verbs {
namespace {

class MemoryRegion final : public Region, public RemoteRegion {
 public:
  MemoryRegion(std::shared_ptr<Domain> domain, Bytes memory, unsigned access)
      : domain_(std::move(domain)),
        mr_(ibv_reg_mr_iova2(domain_->get(), const_cast<std::byte*>(memory.data()), memory.size(),
                             reinterpret_cast<uintptr_t>(memory.data()), access)) {
    if (!mr_) {
      const int error = errno;
      throw_verb_error(fmt::format("register {} of memory with RDMA device {}",
                                   size_text(memory.size()), domain_->get()->context->device->name),
                       error);
    }
  }

  ibv_mr* get() const { return mr_.get(); }
  uint32_t key() const override { return mr_->lkey; }
  uint32_t rkey() const override { return mr_->rkey; }
  uint64_t offset() const override { return reinterpret_cast<uintptr_t>(mr_->addr); }

 private:
  std::shared_ptr<Domain> domain_;
  Owned<ibv_mr, ibv_dereg_mr> mr_;
};

class MemoryWindow final : public Window {
 public:
  explicit MemoryWindow(std::shared_ptr<Domain> domain)
      : domain_(std::move(domain)), mw_(ibv_alloc_mw(domain_->get(), IBV_MW_TYPE_2)) {
    if (!mw_) {
      const int error = errno;
      throw_verb_error(fmt::format("make a memory window on RDMA device {}",
                                   domain_->get()->context->device->name),
                       error);
    }
  }

  ibv_mw* get() const { return mw_.get(); }

 private:
  std::shared_ptr<Domain> domain_;
  Owned<ibv_mw, ibv_dealloc_mw> mw_;
};

constexpr unsigned remote_write = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

}  // namespace

// Relaxed ordering is safe, since no byte is looked at before the completion that covers it. A
// device or a kernel that lacks it ignores the flag.
Domain::Domain(std::shared_ptr<Device> device, Scope scope, const TransportOptions& options)
    : device_(std::move(device)),
      scope_(scope),
      common_access_(options.relaxed_ordering ? IBV_ACCESS_RELAXED_ORDERING : 0),
      node_(options.numa_placement ? device_->numa_node() : std::nullopt),
      pd_(ibv_alloc_pd(device_->context())) {
  if (!pd_) {
    const int error = errno;
    throw_verb_error("make a protection domain on RDMA device " + device_->name(), error);
  }
}

std::unique_ptr<Region> Domain::register_memory(std::span<std::byte> memory, Use use) {
  // On iWARP a Read Response is a tagged write to the sink. siw does not insist, but NICs do.
  const bool peer_writes = use == Use::bulk && device_->is_iwarp();
  const unsigned rights = (peer_writes ? remote_write : unsigned{IBV_ACCESS_LOCAL_WRITE}) |
                          (use == Use::windows ? unsigned{IBV_ACCESS_MW_BIND} : 0);
  return std::make_unique<MemoryRegion>(shared_from_this(), memory, rights | common_access_);
}

std::unique_ptr<RemoteRegion> Domain::expose(Bytes memory, RemoteRegion::Access access) {
  const bool peer_writes = access == RemoteRegion::Access::remote_write;
  const unsigned rights = peer_writes ? remote_write : unsigned{IBV_ACCESS_REMOTE_READ};
  return std::make_unique<MemoryRegion>(shared_from_this(), memory, rights | common_access_);
}

std::unique_ptr<Window> Domain::make_window() {
  return std::make_unique<MemoryWindow>(shared_from_this());
}

ibv_mr* handle_of(const Region& region) { return static_cast<const MemoryRegion&>(region).get(); }

ibv_mw* handle_of(const Window& window) { return static_cast<const MemoryWindow&>(window).get(); }

}  // namespace rdmarpc::xprt::fabric::verbs
