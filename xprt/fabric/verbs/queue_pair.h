#pragma once

#include <vector>

#include "xprt/fabric/fabric.h"
#include "xprt/fabric/verbs/completion_queue.h"
#include "xprt/fabric/verbs/domain.h"

namespace rdmarpc::xprt::fabric::verbs {

/// Estimates the most that a NIC's library locks for a queue pair of these sizes.
size_t locked_bytes_of(QueueSizes sizes);

/// A QueuePair owns a reliable queue pair, and its room in a completion queue.
class QueuePair {
 public:
  /// The queues are as large as `sizes`, or as the device allows. `member` gets the queue pair's
  /// asynchronous faults and must outlive it. Throws Error.
  QueuePair(Device& device, std::shared_ptr<Domain> domain, Loop& loop, unsigned vector,
            QueueSizes sizes, CompletionQueue::Member& member);

  ibv_qp* get() const { return qp_.get(); }
  const std::shared_ptr<Domain>& domain() const { return domain_; }
  CompletionQueue& completions() const { return *reservation_.queue; }
  /// The limits lack the Read depth, which is for the peers to agree.
  const Limits& limits() const { return limits_; }

  size_t post(MemberId member_id, std::span<const WorkRequest> requests);
  size_t post(MemberId member_id, std::span<const ReceiveRequest> requests);

  RemoteAddress prepare_bind(Window& window, const Region& region, Bytes memory,
                             RemoteRegion::Access access);

  /// On siw, posts an empty Write in a slot of its own, while any such slot is left. Returns
  /// whether it did.
  bool send_empty_write(MemberId member_id);

 private:
  struct Reservation {
    ~Reservation() {
      if (queue) {
        queue->release(room);
      }
    }
    std::shared_ptr<CompletionQueue> queue;
    uint32_t room = 0;
  };

  using Binding = decltype(ibv_send_wr::bind_mw);

  int post_with_bindings(ibv_send_wr* chain, ibv_send_wr** refused);
  void create_largest(const Device& device, QueueSizes sizes, CompletionQueue::Member& member);
  bool create(QueueSizes sizes, uint32_t max_sge, CompletionQueue::Member& member);

  std::shared_ptr<Domain> domain_;
  bool on_siw_;
  bool was_short_of_memory_ = false;
  uint32_t empty_writes_left_;
  Reservation reservation_;
  Owned<ibv_qp, ibv_destroy_qp> qp_;
  Limits limits_;
  /// prepare_bind() has made these bindings, which have not been posted yet.
  std::vector<Binding> bindings_;
};

}  // namespace rdmarpc::xprt::fabric::verbs
