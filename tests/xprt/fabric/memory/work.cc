// The queues of a MemoryEndpoint. A buffer that the device may write is filled with a fresh poison
// when posted, and every posted buffer is checksummed, so any use of it before its completion
// shows.
#include <isa-l/crc.h>

#include <algorithm>
#include <cstring>

#include "tests/xprt/fabric/memory/domain.h"
#include "tests/xprt/fabric/memory/endpoint.h"

namespace rdmarpc::sim {
namespace {

using fabric::Opcode;
using fabric::Sge;
using Access = fabric::RemoteRegion::Access;

uint32_t checksum_of(const auto& sges) {
  uint32_t sum = 0;
  for (const Sge& sge : sges) {
    // ASan does not see into ISA-L, but it does see this.
    [[maybe_unused]] const volatile std::byte last = sge.data[sge.size - 1];
    sum = crc32_iscsi(reinterpret_cast<unsigned char*>(sge.data), static_cast<int>(sge.size), sum);
  }
  return sum;
}

void gather(const auto& sges, std::byte* target) {
  for (const Sge& sge : sges) {
    std::memcpy(target, sge.data, sge.size);
    target += sge.size;
  }
}

bool is_for_window(Opcode opcode) { return opcode == Opcode::bind || opcode == Opcode::invalidate; }

class Posting {
 public:
  explicit Posting(Switch& network) : network_(network) { network_.posting = true; }
  ~Posting() { network_.posting = false; }

 private:
  Switch& network_;
};

}  // namespace

// After a short count the owner must close by itself: closed() may never come.
size_t MemoryEndpoint::postable(size_t count) {
  if (!require(in_service() && on_own_loop(), "post() needs an attached endpoint, on its loop") ||
      !require(count != 0, "an empty chain was posted") || post_failed_) {
    return 0;
  }
  if (!fabric_.strikes(fabric_.device_.faults.post)) {
    return count;
  }
  post_failed_ = true;
  if (scheduler().random().one_in(2)) {
    fail("a post failed", true);
  }
  return scheduler().random().below(count);
}

size_t MemoryEndpoint::post(std::span<const fabric::WorkRequest> requests) {
  const Posting posting(fabric_.network_);
  ++fabric_.counters_.send_doorbells;
  if (!require(told_established_, "send work was posted before established()")) {
    return 0;
  }
  const size_t count = postable(requests.size());
  for (size_t i = 0; i < count; ++i) {
    if (!admit(requests[i])) {
      fail("a bad request was posted", true);
      return i;
    }
  }
  transmitter_.wake();
  return count;
}

bool MemoryEndpoint::admit(const fabric::WorkRequest& request) {
  const bool read = request.opcode == Opcode::read;
  const bool send = request.opcode == Opcode::send || request.opcode == Opcode::send_invalidate;
  Work work{.request = request, .sges = {request.sges.begin(), request.sges.end()}};
  work.request.sges = {};
  for (const Sge& sge : work.sges) {
    work.size += sge.size;
  }
  unsignalled_run_ = request.signalled ? 0 : unsignalled_run_ + 1;
  const bool sound =
      require(send_queue_.size() < limits_.queues.send, "the send queue is overfull") &&
      require(unsignalled_run_ < limits_.queues.send,
              "the send queue is full of unsignalled requests, and can never drain") &&
      require(work.sges.size() <= (read ? limits_.max_read_sge : limits_.max_sge),
              "a request has too many SGEs") &&
      require(!read || reads_ < limits_.read_depth, "too many Reads are outstanding") &&
      require(
          !request.inlined || (request.opcode == Opcode::send && work.size <= limits_.max_inline),
          "an inline request is too long, or no plain Send") &&
      require(request.opcode == Opcode::send || request.rkey != 0, "a request names rkey 0") &&
      require(heard_ || !passive_ || fabric_.device_.rules != MemoryRules::iwarp_device,
              "the passive side spoke first on iWARP") &&
      require(request.opcode != Opcode::send_invalidate || limits_.can_invalidate,
              "the device cannot invalidate") &&
      (!is_for_window(request.opcode) || admit_to_window(request));
  if (!sound) {
    return false;
  }
  if (request.inlined) {
    work.inline_copy.resize(work.size);
    gather(work.sges, work.inline_copy.data());
    work.sges.clear();
  } else if (!lend(work, read, read)) {
    return false;
  }
  if (fabric_.on_post) {
    fabric_.on_post(request);
  }
  FabricCounters& counters = fabric_.counters_;
  if (!is_for_window(request.opcode)) {
    ++(send ? counters.sends : read ? counters.reads : counters.writes);
  }
  counters.signalled += request.signalled ? 1 : 0;
  counters.invalidations += request.opcode == Opcode::send_invalidate ? 1 : 0;
  reads_ += read ? 1 : 0;
  send_queue_.push_back(std::move(work));
  return true;
}

size_t MemoryEndpoint::post(std::span<const fabric::ReceiveRequest> requests) {
  const Posting posting(fabric_.network_);
  ++fabric_.counters_.receive_doorbells;
  const size_t count = postable(requests.size());
  for (size_t i = 0; i < count; ++i) {
    Work work{.request = {.id = requests[i].id}, .sges = {requests[i].sge}};
    if (!require(receives_.size() < limits_.queues.receive, "the receive queue is overfull") ||
        !lend(work, true, false)) {
      fail("a bad Receive was posted", true);
      return i;
    }
    receives_.push_back(std::move(work));
  }
  return count;
}

bool MemoryEndpoint::lend(Work& work, bool sink, bool read) {
  bool sound = true;
  for (const Sge& sge : work.sges) {
    const char* const problem = domain_ ? domain_->acquire(sge, read) : nullptr;
    sound =
        sound && require(problem == nullptr, problem) && require(sge.size != 0, "an SGE is empty");
  }
  for (const Sge& sge : work.sges) {
    if (!sound && domain_) {
      domain_->release(sge);
    } else if (sound && sink) {
      std::memset(sge.data, 0x80 | fabric_.network_.next_poison++, sge.size);
    }
  }
  work.checksum = sound ? checksum_of(work.sges) : 0;
  return sound;
}

void MemoryEndpoint::check_untouched(const Work& work) const {
  require(checksum_of(work.sges) == work.checksum, "a buffer was changed or reused while posted");
}

MemoryEndpoint::Work MemoryEndpoint::take_back(std::deque<Work>& queue) {
  Work work = std::move(queue.front());
  queue.pop_front();
  check_untouched(work);
  if (domain_) {
    for (const Sge& sge : work.sges) {
      domain_->release(sge);
    }
  }
  return work;
}

bool MemoryEndpoint::link_holds() {
  if (fabric_.strikes(fabric_.device_.faults.link)) {
    sever();
  }
  return wire_ != Wire::down;
}

bool MemoryEndpoint::transmit() {
  if (wire_ != Wire::established || news_ || peer_->stalled_ || issued_ == send_queue_.size()) {
    return false;
  }
  const Work& work = send_queue_[issued_];
  const Opcode opcode = work.request.opcode;
  const bool send = opcode == Opcode::send || opcode == Opcode::send_invalidate;
  if (peer_->is_behind() && !send && !is_for_window(opcode)) {
    return false;
  }
  if (!link_holds()) {
    return true;
  }
  check_untouched(work);
  if (opcode == Opcode::bind) {
    open_window(work.request.rkey);
  } else if (opcode == Opcode::invalidate) {
    if (!close_window(work.request.rkey)) {
      require(!in_service(), "a window was invalidated twice");
      fail("an invalidate failed", true);
      return true;
    }
  } else if (peer_->is_behind()) {
    Work& copy = peer_->in_transit_.emplace_back(work);
    copy.inline_copy.resize(work.size);
    gather(std::exchange(copy.sges, {}), copy.inline_copy.data());
  } else if (work.request.opcode == Opcode::read) {
    responses_.wake();
  } else if (send) {
    if (!land(work)) {
      return true;
    }
  } else if (work.size != 0) {
    std::byte* const target = reach(work, Access::remote_write);
    if (target == nullptr) {
      return true;
    }
    gather(work.sges, target);
  }
  ++issued_;
  finish_in_order();
  return true;
}

// Later Sends and Writes go out without waiting for this, as on hardware without a fence.
bool MemoryEndpoint::respond() {
  if (wire_ != Wire::established || news_ || peer_->stalled_ || peer_->ignores_reads_ ||
      is_behind() || finished_ == issued_) {
    return false;
  }
  Work& work = send_queue_[finished_];
  if (const std::byte* source = link_holds() ? reach(work, Access::remote_read) : nullptr) {
    check_untouched(work);
    for (const Sge& sge : work.sges) {
      std::memcpy(sge.data, source, sge.size);
      source += sge.size;
    }
    work.checksum = checksum_of(work.sges);
    ++finished_;
    finish_in_order();
  }
  return true;
}

void MemoryEndpoint::finish_in_order() {
  while (finished_ < issued_ && send_queue_[finished_].request.opcode != Opcode::read) {
    ++finished_;
  }
  send_completions_.wake();
}

bool MemoryEndpoint::land(const Work& send) {
  const char* const problem = peer_->take_in(send);
  if (problem != nullptr) {
    offend(problem);
  }
  return problem == nullptr;
}

const char* MemoryEndpoint::take_in(const Work& send) {
  if (posted_receives() == 0) {
    return "a Send found no Receive";
  }
  Work& receive = receives_[landed_];
  if (send.size > receive.sges[0].size) {
    return "a Send was larger than its Receive";
  }
  if (send.request.opcode == Opcode::send_invalidate) {
    if (close_window(send.request.rkey)) {
      receive.closed_window = send.request.rkey;
    } else if (!limits_.peer_can_invalidate || exposures_.erase(send.request.rkey) == 0) {
      return "a Send named an rkey that it cannot invalidate";
    }
  }
  check_untouched(receive);
  std::ranges::copy(send.inline_copy, receive.sges[0].data);
  gather(send.sges, receive.sges[0].data);
  receive.size = send.size;
  receive.checksum = checksum_of(receive.sges);
  ++landed_;
  heard_ = true;
  become_established();
  receive_completions_.wake();
  return nullptr;
}

std::byte* MemoryEndpoint::reach(const Work& work, Access access) {
  const auto found = peer_->exposures_.find(work.request.rkey);
  if (found == peer_->exposures_.end()) {
    offend("a Read or Write named no remote region of its peer");
    return nullptr;
  }
  const Exposure& region = found->second;
  const uint64_t start = work.request.offset - region.offset;
  if (region.access != access) {
    offend("a Read or Write lacked the right to its remote region");
    return nullptr;
  }
  if (start > region.memory.size() || work.size > region.memory.size() - start) {
    offend("a Read or Write went outside its remote region");
    return nullptr;
  }
  return const_cast<std::byte*>(region.memory.data()) + start;
}

// A peer that is closing, or whose posts fail, no longer keeps its promises. One that misbehaves
// may have named memory that it never exposed.
void MemoryEndpoint::offend(const char* how) {
  const bool excused = fabric_.device_.misbehaves || peer_->fabric_.device_.misbehaves ||
                       !peer_->in_service() || peer_->post_failed_;
  require(excused, how);
  fail(how, true);
}

bool MemoryEndpoint::reveal(size_t& visible, size_t done) {
  if (visible == done || wire_ == Wire::down) {
    return false;
  }
  visible += 1 + scheduler().random().below(done - visible);
  notify();
  return true;
}

void MemoryEndpoint::deliver_receive() {
  const Work work = take_back(receives_);
  --landed_;
  --visible_receives_;
  if (work.closed_window != 0) {
    end_window_use(work.closed_window);
    events_->invalidated(work.closed_window);
  }
  events_->received(work.request.id, work.size);
}

bool MemoryEndpoint::deliver_completion() {
  size_t count = 0;
  while (count < visible_sends_ && !send_queue_[count].request.signalled) {
    ++count;
  }
  if (count++ == visible_sends_) {
    return false;
  }
  issued_ -= count;
  finished_ -= count;
  visible_sends_ -= count;
  uint32_t id = 0;
  while (count-- != 0) {
    const Work work = take_back(send_queue_);
    reads_ -= work.request.opcode == Opcode::read ? 1 : 0;
    if (work.request.opcode == Opcode::invalidate) {
      end_window_use(work.request.rkey);
    }
    id = work.request.id;
  }
  events_->completed(id);
  return true;
}

}  // namespace rdmarpc::sim
