#include "xprt/fabric/verbs/queue_pair.h"

#include <algorithm>
#include <bit>

namespace rdmarpc::xprt::fabric::verbs {
namespace {

// More elements would widen every entry of the send queue.
constexpr uint32_t wanted_sge = 16;
// No device tells its inline limit, except by refusing.
constexpr std::array<uint32_t, 7> inline_sizes{256, 128, 96, 80, 64, 48, 0};
// Half of the queue may go to the backchannel, and a Session needs a second credit for its
// heartbeats.
constexpr uint32_t least_depth = 4;
constexpr uint32_t siw_empty_writes = 4;

// This many requests are built on the stack for one doorbell. A longer chain needs a second
// doorbell.
constexpr size_t chain_requests = 128;
constexpr size_t chain_sges = 512;

bool halve_larger(QueueSizes& sizes) {
  uint32_t& larger = sizes.send >= sizes.receive ? sizes.send : sizes.receive;
  if (larger <= least_depth) {
    return false;
  }
  larger = std::max(larger / 2, least_depth);
  return true;
}

ibv_sge to_verbs(const Sge& sge) {
  return {reinterpret_cast<uintptr_t>(sge.data), sge.size, sge.key};
}

ibv_wr_opcode to_verbs(Opcode opcode) {
  switch (opcode) {
    case Opcode::send_invalidate:
      return IBV_WR_SEND_WITH_INV;
    case Opcode::write:
      return IBV_WR_RDMA_WRITE;
    case Opcode::read:
      return IBV_WR_RDMA_READ;
    case Opcode::bind:
      return IBV_WR_BIND_MW;
    case Opcode::invalidate:
      return IBV_WR_LOCAL_INV;
    case Opcode::send:
      break;
  }
  return IBV_WR_SEND;
}

size_t sge_count(const WorkRequest& request) { return request.sges.size(); }
size_t sge_count(const ReceiveRequest& /*request*/) { return 1; }

void fill(ibv_send_wr& wr, MemberId member_id, const WorkRequest& request) {
  const auto kind = request.signalled ? WorkId::Kind::signalled : WorkId::Kind::quiet;
  wr.wr_id = WorkId{member_id, kind, request.id}.pack();
  std::ranges::transform(request.sges, wr.sg_list, [](const Sge& sge) { return to_verbs(sge); });
  wr.opcode = to_verbs(request.opcode);
  wr.send_flags =
      (request.signalled ? IBV_SEND_SIGNALED : 0) | (request.inlined ? IBV_SEND_INLINE : 0);
  // siw takes the key to invalidate from here too.
  wr.wr.rdma = {request.offset, request.rkey};
  if (request.opcode == Opcode::send_invalidate || request.opcode == Opcode::invalidate) {
    wr.invalidate_rkey = request.rkey;
  }
}

void fill(ibv_recv_wr& wr, MemberId member_id, const ReceiveRequest& request) {
  wr.wr_id = WorkId{member_id, WorkId::Kind::receive, request.id}.pack();
  *wr.sg_list = to_verbs(request.sge);
}

// siw breaks two rules of the send queue. It completes a Send or Write without waiting for earlier
// Reads, unless fenced. And it lends the pages of an unsignalled one to TCP, which may still be
// reading them after a later request has completed; a signalled one it copies.
int post_send_on_siw(ibv_qp* qp, ibv_send_wr* chain, ibv_send_wr** refused) {
  for (ibv_send_wr* wr = chain; wr != nullptr; wr = wr->next) {
    if (wr->opcode == IBV_WR_RDMA_READ) {
      continue;
    }
    if ((wr->send_flags & IBV_SEND_SIGNALED) != 0) {
      wr->send_flags |= IBV_SEND_FENCE;
    } else if ((wr->send_flags & IBV_SEND_INLINE) == 0) {
      wr->send_flags |= IBV_SEND_SIGNALED;
    }
  }
  return ibv_post_send(qp, chain, refused);
}

template <class Wr, class Request, class PostChain>
size_t post_chains(MemberId member_id, std::span<const Request> requests, PostChain post_chain) {
  std::array<Wr, chain_requests> chain;
  std::array<ibv_sge, chain_sges> sges;
  size_t posted = 0;
  while (posted < requests.size()) {
    size_t length = 0;
    size_t sges_used = 0;
    for (const Request& request : requests.subspan(posted)) {
      if (length == chain.size() || sge_count(request) > sges.size() - sges_used) {
        break;
      }
      Wr& wr = chain[length++];
      wr = {};
      wr.next = &wr + 1;
      wr.sg_list = sges.data() + sges_used;
      wr.num_sge = static_cast<int>(sge_count(request));
      fill(wr, member_id, request);
      sges_used += sge_count(request);
    }
    if (length == 0) {
      break;
    }
    chain[length - 1].next = nullptr;
    Wr* refused = nullptr;
    if (post_chain(chain.data(), &refused) != 0) {
      // A provider whose doorbell fails may name no request, or the last.
      return posted + (refused != nullptr ? refused - chain.data() : 0);
    }
    posted += length;
  }
  return posted;
}

}  // namespace

// The sizes are mlx5's, for our scatter/gather and inline sizes. Each ring is a power of two.
size_t locked_bytes_of(QueueSizes sizes) {
  constexpr size_t send_entry = 512;
  constexpr size_t receive_entry = 16;
  constexpr size_t completion_entry = 64;
  return std::bit_ceil(size_t{sizes.send}) * send_entry +
         std::bit_ceil(size_t{sizes.receive}) * receive_entry +
         std::bit_ceil(size_t{sizes.send} + sizes.receive) * completion_entry;
}

QueuePair::QueuePair(Device& device, std::shared_ptr<Domain> domain, Loop& loop, unsigned vector,
                     QueueSizes sizes, CompletionQueue::Member& member)
    : domain_(std::move(domain)),
      on_siw_(device.is_siw()),
      empty_writes_left_(on_siw_ ? siw_empty_writes : 0) {
  const ibv_device_attr& most = device.attributes();
  sizes.send = std::min<uint32_t>(sizes.send, most.max_qp_wr);
  sizes.receive = std::min<uint32_t>(sizes.receive, most.max_qp_wr);
  while (sizes.send + sizes.receive > static_cast<uint32_t>(most.max_cqe) && halve_larger(sizes)) {
  }
  // After an error even unsignalled requests complete.
  reservation_.room = std::max(sizes.send + empty_writes_left_ + sizes.receive, 1U);
  reservation_.queue = device.reserve_completions(loop, vector, reservation_.room);

  create_largest(device, sizes, member);
  // Memory may have been freed since the larger sizes were refused, and this size is kept for the
  // life of the connection.
  if (was_short_of_memory_) {
    qp_.reset();
    create_largest(device, sizes, member);
  }
  // An iWARP Read Request names one sink, though irdma and qedr report their RoCE figure.
  limits_.max_read_sge =
      device.is_iwarp() ? 1 : std::clamp<uint32_t>(most.max_sge_rd, 1, limits_.max_sge);
  limits_.can_invalidate = device.can_invalidate();
  limits_.has_windows = device.has_windows(domain_->get());
  limits_.queue_bytes = device.locks_queues() ? locked_bytes_of(limits_.queues) : 0;
}

// The advertised maxima need not hold all at once.
void QueuePair::create_largest(const Device& device, QueueSizes sizes,
                               CompletionQueue::Member& member) {
  uint32_t max_sge = std::clamp<uint32_t>(device.attributes().max_sge, 1, wanted_sge);
  while (!create(sizes, max_sge, member)) {
    const int error = errno;
    if (max_sge > 4) {
      max_sge /= 2;
    } else if (!halve_larger(sizes)) {
      throw_verb_error("make a queue pair on RDMA device " + device.name(), error);
    }
  }
}

bool QueuePair::create(QueueSizes sizes, uint32_t max_sge, CompletionQueue::Member& member) {
  for (const uint32_t max_inline : inline_sizes) {
    ibv_qp_init_attr wish{};
    wish.qp_context = &member;
    wish.send_cq = wish.recv_cq = completions().get();
    wish.cap = {sizes.send + empty_writes_left_, sizes.receive, max_sge, 1, max_inline};
    wish.qp_type = IBV_QPT_RC;
    qp_.reset(ibv_create_qp(domain_->get(), &wish));
    if (qp_) {
      limits_.queues = {std::min(sizes.send, wish.cap.max_send_wr - empty_writes_left_),
                        std::min(sizes.receive, wish.cap.max_recv_wr)};
      limits_.max_sge = std::clamp(wish.cap.max_send_sge, 1U, max_sge);
      limits_.max_inline = std::min(max_inline, wish.cap.max_inline_data);
      return true;
    }
    was_short_of_memory_ |= errno == ENOMEM;
  }
  return false;
}

bool QueuePair::send_empty_write(MemberId member_id) {
  if (empty_writes_left_ == 0) {
    return false;
  }
  --empty_writes_left_;
  const WorkRequest empty = empty_write();
  return post(member_id, {&empty, 1}) == 1;
}

RemoteAddress QueuePair::prepare_bind(Window& window, const Region& region, Bytes memory,
                                      RemoteRegion::Access access) {
  ibv_mw* const handle = handle_of(window);
  const RemoteAddress address{ibv_inc_rkey(handle->rkey),
                              reinterpret_cast<uintptr_t>(memory.data())};
  const unsigned rights = access == RemoteRegion::Access::remote_write ? IBV_ACCESS_REMOTE_WRITE
                                                                       : IBV_ACCESS_REMOTE_READ;
  bindings_.push_back(
      {handle, address.rkey, {handle_of(region), address.offset, memory.size(), rights}});
  return address;
}

// A provider reads the old key from the window as it posts, and leaves storing the new one to us.
int QueuePair::post_with_bindings(ibv_send_wr* chain, ibv_send_wr** refused) {
  for (ibv_send_wr* wr = chain; wr != nullptr; wr = wr->next) {
    if (wr->opcode == IBV_WR_BIND_MW) {
      const auto binding = std::ranges::find(bindings_, wr->wr.rdma.rkey, &Binding::rkey);
      wr->bind_mw = *binding;
      bindings_.erase(binding);
    }
  }
  const int error = ibv_post_send(get(), chain, refused);
  for (const ibv_send_wr* wr = chain; wr != nullptr; wr = wr->next) {
    if (wr->opcode == IBV_WR_BIND_MW) {
      wr->bind_mw.mw->rkey = wr->bind_mw.rkey;
    }
  }
  return error;
}

size_t QueuePair::post(MemberId member_id, std::span<const WorkRequest> requests) {
  return post_chains<ibv_send_wr>(member_id, requests,
                                  [this](ibv_send_wr* chain, ibv_send_wr** refused) {
                                    if (on_siw_) {
                                      return post_send_on_siw(get(), chain, refused);
                                    }
                                    return bindings_.empty() ? ibv_post_send(get(), chain, refused)
                                                             : post_with_bindings(chain, refused);
                                  });
}

size_t QueuePair::post(MemberId member_id, std::span<const ReceiveRequest> requests) {
  return post_chains<ibv_recv_wr>(member_id, requests,
                                  [this](ibv_recv_wr* chain, ibv_recv_wr** refused) {
                                    return ibv_post_recv(get(), chain, refused);
                                  });
}

}  // namespace rdmarpc::xprt::fabric::verbs
