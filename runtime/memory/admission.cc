#include "runtime/memory/admission.h"

namespace rdmarpc {
namespace {

// Up to this many idle queues are kept, so that calls allocate nothing in the steady state.
constexpr size_t max_idle_queues = 16;

size_t bytes_of(const Reservation& reservation) {
  size_t bytes = 0;
  for (const size_t size : reservation.sizes) {
    bytes += size == 0 ? 0 : block_size(size_class_for(size));
  }
  return bytes;
}

}  // namespace

Admission::Admission(ShardPool& memory, Loop& loop, Counters& counters,
                     std::shared_ptr<ClientAccount> client)
    : memory_(memory), loop_(loop), counters_(counters), client_(std::move(client)) {}

void Admission::close_cache() {
  if (cache_ != nullptr) {
    memory_.close(*std::exchange(cache_, nullptr));
  }
}

AdmissionQueue& Admission::queue_for(uint64_t storage_domain) {
  for (const std::shared_ptr<AdmissionQueue>& queue : queues_) {
    if (queue->storage_domain == storage_domain) {
      return *queue;
    }
  }
  if (queues_.size() >= max_idle_queues) {
    std::erase_if(queues_,
                  [](const auto& each) { return each->calls == 0 && each->waiting.empty(); });
  }
  AdmissionQueue& queue = *queues_.emplace_back(std::make_shared<AdmissionQueue>());
  queue.storage_domain = storage_domain;
  queue.client = client_;
  queue.notify = [this, &queue] {
    loop_.post([this, kept = queue.shared_from_this()] {
      if (!kept->is_stopped) {
        admit_waiting(*kept);
      }
    });
  };
  memory_.shares().enrol(queue, storage_domain);
  return queue;
}

bool Admission::reserve(Reservation& reservation, uint64_t storage_domain) {
  AdmissionQueue& queue = queue_for(storage_domain);
  if (queue.waiting.empty()) {
    if (const std::optional<Share> share = memory_.shares().take(queue, bytes_of(reservation))) {
      return take_blocks(queue, reservation, *share);
    }
  }
  counters_.add(Counter::pool_waits);
  queue.waiting.push_back(reservation);
  return false;
}

bool Admission::take_blocks(AdmissionQueue& queue, Reservation& reservation, const Share& share) {
  reservation.share = share;
  reservation.claimant = &queue;
  return memory_.reserve(*cache_, reservation, queue.calls == 1);
}

// Only a queue's first reservation waits in Shares. The next one asks for its share before any
// granted() runs, since a handler may reserve again.
void Admission::admit_waiting(AdmissionQueue& queue) {
  std::optional<Share> share = memory_.shares().collect(queue);
  List<Reservation> admitted;
  while (share) {
    Reservation& reservation = take_front(queue.waiting);
    if (take_blocks(queue, reservation, *share)) {
      admitted.push_back(reservation);
    }
    share = queue.waiting.empty() ? std::nullopt
                                  : memory_.shares().take(queue, bytes_of(queue.waiting.front()));
  }
  while (!admitted.empty()) {
    take_front(admitted).granted();
  }
}

void Admission::stop() {
  for (const std::shared_ptr<AdmissionQueue>& queue : queues_) {
    if (!std::exchange(queue->is_stopped, true) && !queue->waiting.empty()) {
      memory_.shares().leave(*queue);
    }
  }
}

void Admission::answered(Reservation& reservation) {
  if (memory_.shares().end_in_domain(*reservation.claimant, reservation.share)) {
    memory_.serve_shares_soon();
  }
}

void Admission::release_reply(Reservation& reservation) {
  const size_t bytes = reservation.blocks[Reservation::reply]->bytes.size();
  if (bytes == reservation.share.bytes) {
    give_back(reservation);
    return;
  }
  memory_.release(reservation, Reservation::reply);
  if (memory_.shares().give_back_part(*reservation.claimant, reservation.share, bytes)) {
    memory_.serve_shares_soon();
  }
}

void Admission::give_back(Reservation& reservation) {
  memory_.release(reservation);
  if (memory_.shares().give_back(*reservation.claimant, reservation.share)) {
    memory_.serve_shares_soon();
  }
}

}  // namespace rdmarpc
