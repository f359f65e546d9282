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

  uint32_t key() const override { return mr_->lkey; }
  uint32_t rkey() const override { return mr_->rkey; }
  uint64_t offset() const override { return reinterpret_cast<uintptr_t>(mr_->addr); }

 private:
  std::shared_ptr<Domain> domain_;
  Owned<ibv_mr, ibv_dereg_mr> mr_;
};

constexpr unsigned remote_write = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

}  // namespace

Domain::Domain(std::shared_ptr<Device> device)
    : device_(std::move(device)), pd_(ibv_alloc_pd(device_->context())) {
  if (!pd_) {
    const int error = errno;
    throw_verb_error("make a protection domain on RDMA device " + device_->name(), error);
  }
}

std::unique_ptr<Region> Domain::register_memory(std::span<std::byte> memory, Use use) {
  // On iWARP a Read Response is a tagged write to the sink. siw does not insist, but NICs do.
  const bool peer_writes = use == Use::bulk && device_->is_iwarp();
  return std::make_unique<MemoryRegion>(
      shared_from_this(), memory, peer_writes ? remote_write : unsigned{IBV_ACCESS_LOCAL_WRITE});
}

std::unique_ptr<RemoteRegion> Domain::expose(Bytes memory, RemoteRegion::Access access) {
  const bool peer_writes = access == RemoteRegion::Access::remote_write;
  return std::make_unique<MemoryRegion>(
      shared_from_this(), memory, peer_writes ? remote_write : unsigned{IBV_ACCESS_REMOTE_READ});
}

}  // namespace rdmarpc::xprt::fabric::verbs
