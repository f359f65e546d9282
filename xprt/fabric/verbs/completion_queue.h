// The connections of one loop share a completion queue, if the driver is known to allow that.
//
// Queue pairs own the queue, so it is made and destroyed off the loop. It is part of the loop only
// while it has Members. A Member may leave, and its owner be destroyed by another thread, during
// any call to it; so the queue keeps a reference to itself until the pass is over, and finds
// Members by MemberId each time.
#pragma once

#include <optional>

#include "base/fd.h"
#include "xprt/fabric/verbs/device.h"

namespace rdmarpc::xprt::fabric::verbs {

/// A MemberId holds a Member's index and generation, and forms the high bits of its work ids.
using MemberId = uint32_t;

struct WorkId {
  /// A failed completion does not say which queue it is from. A quiet request is one whose poster
  /// did not ask for a completion.
  enum class Kind : uint8_t { receive, signalled, quiet };

  MemberId member_id;
  Kind kind;
  uint32_t id;

  uint64_t pack() const {
    return uint64_t{member_id} << 34 | static_cast<uint64_t>(kind) << 32 | id;
  }
  static WorkId unpack(uint64_t bits) {
    return {static_cast<MemberId>(bits >> 34), static_cast<Kind>(bits >> 32 & 3),
            static_cast<uint32_t>(bits)};
  }
};

class CompletionQueue final : public Poller, public std::enable_shared_from_this<CompletionQueue> {
 public:
  class Member {
   public:
    virtual void complete(WorkId work, uint32_t size) = 0;
    /// This comes before complete(), for a Receive. The Member must not leave in it.
    virtual void invalidated(uint32_t rkey) = 0;
    /// The queue pair has stopped. Each flush repeats the call until the Member leaves.
    virtual void end(std::string reason, bool fault) = 0;

   protected:
    ~Member() = default;

   private:
    friend CompletionQueue;
    std::atomic<const char*> fault_{nullptr};
  };

  /// The queue has `size` entries, or fewer if it must, and `room` of them reserved. Throws Error.
  CompletionQueue(std::shared_ptr<Device> device, Loop& loop, unsigned vector, uint32_t size,
                  uint32_t room);
  ~CompletionQueue();

  // Any thread may call the functions of this group.

  ibv_cq* get() const { return cq_.get(); }
  bool serves(const Loop& loop, unsigned vector) const;
  /// Only one thread at a time may reserve.
  bool reserve(uint32_t room);
  /// The room is free once the loop has next emptied the queue: some devices leave the
  /// completions of a destroyed queue pair in it.
  void release(uint32_t room) { retiring_ += entries_for(room); }
  /// Ends one Member, or all. `cause` is a constant.
  void report_fault(Member& member, const char* cause);
  void report_fault(const char* cause);

  // The functions of this group are called on the loop.

  /// Throws Error.
  MemberId join(Member& member);
  void leave(MemberId member_id);
  /// Delivers what has completed so far, and then ends the Member as disconnected.
  void drain(MemberId member_id);

  bool poll() override;
  void arm() override;

 private:
  struct Slot {
    Member* member = nullptr;
    MemberId member_id = 0;
  };

  struct Watches {
    explicit Watches(CompletionQueue& queue);
    Watch completions;
    Watch async_events;
    Watch wake_up;
    DeviceWatch removal;
  };

  class Pass;

  uint32_t entries_for(uint32_t room) const;
  Member* find(MemberId member_id) const;
  int poll_batch();
  void poll_backlog();
  void dispatch(const ibv_wc& completion);
  void end_unexplained(MemberId member_id, bool is_fault);
  const char* fault_of(const Member& member) const;
  void end_faulty();
  bool take_notification();

  std::shared_ptr<Device> device_;
  Loop& loop_;
  unsigned vector_;
  /// The descriptor is a duplicate, since a loop can watch a descriptor only once.
  Fd async_events_;
  Fd wake_up_;
  std::atomic<const char*> fault_{nullptr};
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> channel_;
  Owned<ibv_cq, ibv_destroy_cq> cq_;

  uint32_t size_;
  std::atomic<uint32_t> free_{0};
  std::atomic<uint32_t> retiring_{0};

  std::vector<Slot> slots_;
  size_t members_ = 0;
  std::optional<Watches> watches_;
  std::shared_ptr<CompletionQueue> self_;
  bool in_pass_ = false;
  bool armed_ = false;
  unsigned notifications_ = 0;
};

}  // namespace rdmarpc::xprt::fabric::verbs
