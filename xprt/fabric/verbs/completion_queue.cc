#include "xprt/fabric/verbs/completion_queue.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <span>

#include "base/log.h"

namespace rdmarpc::xprt::fabric::verbs {
namespace {

constexpr int batch_size = 32;

// Of a MemberId's 30 bits, the low 11 are the index and the rest the generation.
constexpr uint32_t max_members = 1 << 11;
constexpr MemberId member_id_mask = (MemberId{1} << 30) - 1;

}  // namespace

/// A Pass spans the calls to Members. Nothing of the queue may be touched after it ends.
class CompletionQueue::Pass {
 public:
  explicit Pass(CompletionQueue& queue) : queue_(queue) { queue_.in_pass_ = true; }
  ~Pass() {
    queue_.in_pass_ = false;
    if (queue_.members_ == 0) {
      queue_.loop_.offload([last = std::move(queue_.self_)] {});
    }
  }

 private:
  CompletionQueue& queue_;
};

CompletionQueue::Watches::Watches(CompletionQueue& queue)
    : completions(queue.loop_, queue.channel_->fd,
                  [&queue](uint32_t) { return queue.take_notification(); }),
      async_events(queue.loop_, queue.async_events_.get(),
                   [&queue](uint32_t) {
                     queue.device_->route_async_events();
                     return false;
                   }),
      wake_up(queue.loop_, queue.wake_up_.get(),
              [&queue](uint32_t) {
                queue.end_faulty();
                return true;
              }),
      removal(queue.loop_, [&queue] {
        if (!is_present(queue.device_->context()->device)) {
          queue.report_fault("it was removed");
        }
      }) {}

CompletionQueue::CompletionQueue(std::shared_ptr<Device> device, Loop& loop, unsigned vector,
                                 uint32_t size, uint32_t room)
    : device_(std::move(device)), loop_(loop), vector_(vector), size_(size) {
  const auto check = [this](bool made) {
    if (!made) {
      const int error = errno;
      throw_verb_error("make a completion queue on RDMA device " + device_->name(), error);
    }
  };
  ibv_context* const context = device_->context();
  async_events_.reset(fcntl(context->async_fd, F_DUPFD_CLOEXEC, 0));
  check(bool{async_events_});
  wake_up_.reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  check(bool{wake_up_});
  channel_.reset(ibv_create_comp_channel(context));
  check(channel_ != nullptr);
  make_nonblocking(channel_->fd);
  for (;; size_ = std::max(size_ / 2, room)) {
    cq_.reset(ibv_create_cq(context, static_cast<int>(size_), this, channel_.get(),
                            static_cast<int>(vector)));
    if (cq_ || size_ == room) {
      break;
    }
  }
  check(cq_ != nullptr);
  free_ = size_ - entries_for(room);
}

// Acknowledging takes a lock, and matters only to destruction.
CompletionQueue::~CompletionQueue() { ibv_ack_cq_events(get(), notifications_); }

bool CompletionQueue::serves(const Loop& loop, unsigned vector) const {
  return &loop == &loop_ && vector == vector_ && fault_.load() == nullptr;
}

// A minimum for each Member keeps the number of Members within what a MemberId can name.
uint32_t CompletionQueue::entries_for(uint32_t room) const {
  return std::max(room, (size_ + max_members - 1) / max_members);
}

bool CompletionQueue::reserve(uint32_t room) {
  if (free_ < entries_for(room)) {
    return false;
  }
  free_ -= entries_for(room);
  return true;
}

void CompletionQueue::report_fault(Member& member, const char* cause) {
  member.fault_ = cause;
  eventfd_write(wake_up_.get(), 1);
}

void CompletionQueue::report_fault(const char* cause) {
  fault_ = cause;
  eventfd_write(wake_up_.get(), 1);
}

MemberId CompletionQueue::join(Member& member) {
  auto slot = std::ranges::find(slots_, nullptr, &Slot::member);
  if (slot == slots_.end()) {
    slot = slots_.insert(slot, {nullptr, static_cast<MemberId>(slots_.size())});
  }
  if (members_ == 0) {
    watches_.emplace(*this);
    loop_.add(*this);
    self_ = shared_from_this();
  }
  ++members_;
  slot->member = &member;
  if (fault_of(member) != nullptr) {
    eventfd_write(wake_up_.get(), 1);
  }
  return slot->member_id;
}

void CompletionQueue::leave(MemberId member_id) {
  slots_[member_id % max_members] = {nullptr, (member_id + max_members) & member_id_mask};
  if (--members_ == 0) {
    watches_.reset();
    unlink();
    if (!in_pass_) {
      self_.reset();
    }
  }
}

CompletionQueue::Member* CompletionQueue::find(MemberId member_id) const {
  const size_t index = member_id % max_members;
  return index < slots_.size() && slots_[index].member_id == member_id ? slots_[index].member
                                                                       : nullptr;
}

bool CompletionQueue::poll() {
  const Pass pass(*this);
  return poll_batch() > 0;
}

int CompletionQueue::poll_batch() {
  const uint32_t retired = retiring_.load(std::memory_order_acquire);
  std::array<ibv_wc, batch_size> batch;
  const int count = ibv_poll_cq(get(), batch_size, batch.data());
  if (count < 0) {
    report_fault("its completion queue cannot be polled");
    return 0;
  }
  if (retired != 0 && count < batch_size) {
    retiring_ -= retired;
    free_ += retired;
  }
  for (const ibv_wc& completion : std::span(batch).first(count)) {
    dispatch(completion);
  }
  return count;
}

void CompletionQueue::dispatch(const ibv_wc& completion) {
  const WorkId work = WorkId::unpack(completion.wr_id);
  Member* const member = find(work.member_id);
  if (member == nullptr) {
    return;
  }
  if (completion.status == IBV_WC_SUCCESS) [[likely]] {
    if (work.kind == WorkId::Kind::receive &&
        (completion.wc_flags & device_->invalidation_flags()) != 0) {
      member->invalidated(completion.invalidated_rkey);
    }
    if (work.kind != WorkId::Kind::quiet) {
      member->complete(work, completion.byte_len);
    }
  } else if (completion.status == IBV_WC_WR_FLUSH_ERR) {
    // Only on iWARP does a peer's leaving flush the queues. Linux 6.12's rxe reports a request
    // that failed locally with nothing but a flush.
    end_unexplained(work.member_id, !device_->is_iwarp());
  } else if (completion.status == IBV_WC_LOC_QP_OP_ERR && work.kind != WorkId::Kind::receive &&
             device_->is_siw()) {
    // siw reports this status whenever its socket closes under a request, even one that has arrived
    // whole.
    member->end("the peer disconnected", false);
  } else {
    member->end(
        fmt::format("{} failed on RDMA device {}: {} (vendor error {:#x})",
                    work.kind == WorkId::Kind::receive ? "a Receive" : "a Send, Read or Write",
                    device_->name(), ibv_wc_status_str(completion.status), completion.vendor_err),
        true);
  }
}

void CompletionQueue::poll_backlog() {
  // Other connections may keep the queue from ever being empty. Once the last Member has left,
  // another thread may be destroying its queue pair, and not every driver allows a poll meanwhile.
  for (uint32_t polled = 0; polled < size_ && members_ != 0 && poll_batch() == batch_size;) {
    polled += batch_size;
  }
}

void CompletionQueue::drain(MemberId member_id) {
  const Pass pass(*this);
  poll_backlog();
  end_unexplained(member_id, false);
}

// A flush or a disconnect may be the result of a fault that only an asynchronous event names. That
// event has signalled the queue, which ends the Member.
void CompletionQueue::end_unexplained(MemberId member_id, bool is_fault) {
  if (Member* const member = find(member_id)) {
    device_->route_async_events();
    if (fault_of(*member) == nullptr) {
      member->end(is_fault ? fmt::format("RDMA device {} broke the connection and gave no cause",
                                         device_->name())
                           : "the peer disconnected",
                  is_fault);
    }
  }
}

const char* CompletionQueue::fault_of(const Member& member) const {
  const char* const own = member.fault_;
  return own != nullptr ? own : fault_.load();
}

void CompletionQueue::end_faulty() {
  const Pass pass(*this);
  eventfd_t count = 0;
  eventfd_read(wake_up_.get(), &count);
  // A failed completion says more than its event does.
  if (fault_.load() == nullptr) {
    poll_backlog();
  }
  // Members may join meanwhile, which moves the slots.
  for (size_t left = slots_.size(); left != 0; --left) {
    Member* const member = slots_[left - 1].member;
    if (const char* const cause = member != nullptr ? fault_of(*member) : nullptr) {
      member->end(fmt::format("RDMA device {} broke the connection: {}", device_->name(), cause),
                  true);
    }
  }
}

void CompletionQueue::arm() {
  if (!armed_) {
    armed_ = true;
    if (ibv_req_notify_cq(get(), 0) != 0) {
      report_fault("its completion queue cannot be armed");
    }
  }
}

bool CompletionQueue::take_notification() {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &cq, &context) == 0) {
    ++notifications_;
    armed_ = false;
  } else if (errno != EAGAIN && errno != EINTR) {
    report_fault("its completion channel has closed");
  }
  return poll();
}

}  // namespace rdmarpc::xprt::fabric::verbs
