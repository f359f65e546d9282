#include "xprt/fabric/send_queue.h"

namespace rdmarpc::xprt::fabric {
namespace {

constexpr uint32_t max_unsignalled_run = 32;

bool fits_inline(const Chain& chain, uint32_t max_inline) {
  return chain.steps.size() == 1 && chain.steps[0].opcode == Opcode::send &&
         chain.sges.size() == 1 && chain.sges[0].size <= max_inline;
}

}  // namespace

void SendQueue::set_limits(const Limits& limits) {
  depth_ = limits.queues.send;
  read_depth_ = limits.read_depth;
  max_inline_ = limits.max_inline;
}

void SendQueue::signal_all() {
  signal_all_ = true;
  if (taken_.slots == last_signalled_.slots) {
    return;
  }
  // A slot is free, since a request that takes the last one is signalled.
  if (unposted_.empty()) {
    ++taken_.slots;
    unposted_.push_back(empty_write(taken_.id()));
  }
  signal_last();
}

[[gnu::flatten]] void SendQueue::submit(Chain& chain) {
  chain.inlined = fits_inline(chain, max_inline_);
  if (chain.steps.size() == 1 && !has_backlog() && has_room_for(chain.steps[0])) {
    take_slot(chain, chain.steps[0]);
    all_slots_taken(chain);
    return;
  }
  chain.next_step = 0;
  if (has_backlog() || !take_slots(chain)) {
    counters_.add(Counter::send_queue_waits);
    backlog_.push_back(chain);
  }
}

bool SendQueue::has_room_for(const Chain::Step& step) const {
  return free_slots() != 0 && (step.opcode != Opcode::read ||
                               static_cast<uint16_t>(taken_.reads - done_.reads) < read_depth_);
}

// Gives slots to as many of the chain's remaining steps as fit, and appends them to `unposted_`.
// Returns whether every step now has a slot.
[[gnu::noinline]] bool SendQueue::take_slots(Chain& chain) {
  const size_t first = chain.next_step;
  for (; chain.next_step < chain.steps.size(); ++chain.next_step) {
    const Chain::Step& step = chain.steps[chain.next_step];
    if (!has_room_for(step)) {
      if (chain.next_step != first) {
        signal_last();
      }
      return false;
    }
    take_slot(chain, step);
  }
  chain.unlink();
  all_slots_taken(chain);
  return true;
}

void SendQueue::take_slot(const Chain& chain, const Chain::Step& step) {
  ++taken_.slots;
  if (step.opcode == Opcode::read) {
    ++taken_.reads;
  }
  unposted_.push_back({.opcode = step.opcode,
                       .inlined = chain.inlined,
                       .id = taken_.id(),
                       .sges = std::span(chain.sges).subspan(step.first_sge, step.sge_count),
                       .rkey = step.rkey,
                       .offset = step.offset});
}

void SendQueue::all_slots_taken(Chain& chain) {
  chain.total_slots_at_end = taken_.slots;
  (chain.inlined ? inlined_ : outstanding_).push_back(chain);
  unsignalled_chains_ += chain.inlined ? 0 : 1;
  const uint32_t run = static_cast<uint16_t>(taken_.slots - last_signalled_.slots);
  if (chain.must_signal || signal_all_ || free_slots() == 0 ||
      run >= std::min(depth_ / 2, max_unsignalled_run) ||
      unsignalled_chains_ > max_unsignalled_chains_) {
    signal_last();
  }
}

void SendQueue::signal_last() {
  unposted_.back().signalled = true;
  last_signalled_ = taken_;
  unsignalled_chains_ = 0;
}

bool SendQueue::flush(Endpoint& endpoint) {
  if (unposted_.empty()) {
    return true;
  }
  counters_.add(Counter::doorbells);
  // After a partial post nothing is finished: the posted part is the device's until the endpoint is
  // destroyed.
  if (endpoint.post(unposted_) != unposted_.size()) {
    return false;
  }
  unposted_.clear();
  finished_.splice(finished_.end(), inlined_);
  return true;
}

void SendQueue::completed(uint32_t id) {
  const Totals before =
      std::exchange(done_, {static_cast<uint16_t>(id), static_cast<uint16_t>(id >> 16)});
  const auto since_before = [&](uint16_t slot) { return uint16_t(slot - before.slots); };
  while (!outstanding_.empty() &&
         since_before(outstanding_.front().total_slots_at_end) <= since_before(done_.slots)) {
    finished_.push_back(take_front(outstanding_));
  }
  while (has_backlog() && take_slots(backlog_.front())) {
  }
}

void SendQueue::abandon() {
  unposted_.clear();
  for (List<Chain>* list : {&outstanding_, &inlined_, &backlog_}) {
    finished_.splice(finished_.end(), *list);
  }
}

}  // namespace rdmarpc::xprt::fabric
