#include "svc/outgoing/call_cache.h"

#include <mutex>

#include "svc/outgoing/outgoing_call.h"

namespace rdmarpc::svc {

constinit Allowance::Account CallCache::budget{.limit = size_t{256} << 20};

std::unique_ptr<OutgoingCall> CallCache::take() {
  const std::unique_lock lock(lock_, std::try_to_lock);
  if (!lock) {
    return nullptr;
  }
  std::unique_ptr<OutgoingCall> call;
  if (!calls_.empty()) {
    call = std::move(calls_.back());
    calls_.pop_back();
  }
  unneeded_ = std::min(unneeded_, calls_.size());
  if (++takes_ % trim_period == 0) {
    calls_.erase(calls_.begin(), calls_.begin() + static_cast<ptrdiff_t>(unneeded_));
    unneeded_ = calls_.size();
  }
  return call;
}

void CallCache::put(std::unique_ptr<OutgoingCall> call) {
  const size_t bytes = call->footprint();
  if (!call->allowance_.permits(bytes)) {
    return;
  }
  call->allowance_.set(bytes);
  if (const std::unique_lock lock(lock_, std::try_to_lock); lock) {
    calls_.push_back(std::move(call));
  }
}

}  // namespace rdmarpc::svc
