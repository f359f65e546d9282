#include "programs/nfs4/server/core.h"

#include "rpc/message.h"

namespace rdmarpc::nfs4 {

Core::Core(Settings given)
    : settings(std::move(given)),
      clients(settings.limits, settings.lease,
              settings.transfer_size + static_cast<uint32_t>(rpc::header_allowance)),
      owners(settings.id_domain, settings.named_owners),
      descriptors_(fs::posix::ResourceLimits::of_process(0, 0).held) {}

void Core::set_durable(std::unique_ptr<DurableState> opened) {
  exports().delegations().awaits_reclaims = opened->records.has_earlier_clients();
  owned_durable_ = std::move(opened);
  durable_ = owned_durable_.get();
}

std::shared_ptr<const PseudoTree> Core::pseudo_tree() {
  {
    const std::shared_lock lock(tree_mutex_);
    if (tree_ && tree_->is_current()) {
      return tree_;
    }
  }
  const std::lock_guard lock(tree_mutex_);
  if (!tree_ || !tree_->is_current()) {
    tree_ = std::make_shared<const PseudoTree>(exports());
  }
  return tree_;
}

void Core::wake_keeper() {
  const std::lock_guard lock(work_mutex_);
  has_work_ = true;
  work_.notify_one();
}

void Core::await_work(Clock::duration longest) {
  std::unique_lock lock(work_mutex_);
  work_.wait_for(lock, longest, [this] { return has_work_; });
  has_work_ = false;
}

}  // namespace rdmarpc::nfs4
