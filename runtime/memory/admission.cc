#include "runtime/memory/admission.h"

namespace rdmarpc {

Admission::Admission(ShardPool& memory, Loop& loop, Counters& counters,
                     std::shared_ptr<ClientQuota> quota)
    : memory_(memory),
      loop_(loop),
      counters_(counters),
      quota_(std::move(quota)),
      waiter_(std::make_shared<ClientQuota::Waiter>(ClientQuota::Waiter{loop, &admit_})) {}

void Admission::leave_domain() {
  if (arena_ != nullptr) {
    memory_.close(*std::exchange(arena_, nullptr));
  }
}

bool Admission::reserve(Reservation& reservation) {
  if (over_quota_.empty() && take_quota(reservation)) {
    return memory_.reserve(*arena_, reservation);
  }
  counters_.add(Counter::pool_waits);
  over_quota_.push_back(reservation);
  return false;
}

void Admission::stop() {
  stopped_ = true;
  admit_.cancel();
  quota_->leave(waiter_);
}

bool Admission::take_quota(Reservation& reservation) {
  size_t bytes = 0;
  for (const size_t size : reservation.sizes) {
    bytes += size == 0 ? 0 : block_size(size_class_for(size));
  }
  // Nothing would wake a quota's waiters when a lowered budget is restored.
  const size_t budget = memory_.pool().full_budget();
  const bool taken = admitted_ == 0 ? quota_->take_first(bytes, budget, waiter_)
                                    : quota_->take_more(bytes, budget, waiter_);
  reservation.quota_bytes = taken ? bytes : 0;
  admitted_ += taken ? 1 : 0;
  return taken;
}

void Admission::give_back(Reservation& reservation) {
  quota_->give_back(std::exchange(reservation.quota_bytes, 0));
  --admitted_;
  memory_.release(reservation);
  if (!stopped_ && !over_quota_.empty()) {
    admit_.schedule(loop_);
  }
}

void Admission::admit_waiting() {
  while (!stopped_ && !over_quota_.empty() && take_quota(over_quota_.front())) {
    Reservation& reservation = take_front(over_quota_);
    if (memory_.reserve(*arena_, reservation)) {
      reservation.granted();
    }
  }
}

}  // namespace rdmarpc
