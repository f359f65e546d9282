// Contexts are a connection's registered message buffers, each with the state of the message in it.
//
// A receive context is posted, or holds a message that is being looked at, or a call that has not
// been answered. It is posted again before the reply is, so every credit that a reply grants has a
// Receive behind it. A send context is held from the start of a call until its Send is finished.
// Contexts are added a Batch at a time, and none is destroyed before the connection is.
#pragma once

#include <memory>
#include <vector>

#include "rpc/rdma_header.h"
#include "runtime/memory/mapping.h"
#include "xprt/exchange.h"
#include "xprt/fabric/chain.h"

namespace rdmarpc::xprt::rdma {

using fabric::Chain;
using fabric::Opcode;
using fabric::Sge;

struct ReceiveContext : ListHook<> {
  uint32_t id = 0;
  Sge buffer{};
  rpc::RdmaHeaderFault fault = rpc::RdmaHeaderFault::none;
  rpc::RdmaHeader header;
  Bytes payload;
  /// The RPC-over-RDMA header is valid and has no chunks, and the payload is an RPC call with the
  /// same xid.
  bool is_short_call = false;
};

/// A SendContext carries one incoming call, from its start until its reply has been sent.
struct SendContext : Chain, TransportContext {
  /// A call goes through these in order, and skips those that it does not need.
  enum class State : uint8_t {
    free,
    awaiting_memory,
    ready_to_read,  ///< It has its memory, and waits for earlier chains to get their slots.
    reading,        ///< Its chain holds the Reads of its chunks.
    ready_to_run,   ///< Its Reads are done, and it waits as in ready_to_read.
    running,        ///< The dispatcher has its exchange.
    replying,       ///< Its chain holds the reply.
    invalidating,   ///< A requester's context, with no buffer, is closing a call's windows.
  };

  /// This makes an empty chain one Send, of the start of the buffer.
  void add_send(uint32_t size) {
    steps.push_back({Opcode::send, 0, 0, 0, 1});
    sges.push_back({buffer.data, size, buffer.key});
  }

  Sge buffer{};
  State state = State::free;
  /// This is set until the call is answered.
  ReceiveContext* call = nullptr;
  /// This is set until neither the handler nor the chain needs its memory.
  Exchange* exchange = nullptr;
};

class Contexts {
 public:
  struct BufferSizes {
    uint32_t receive_size = 0;
    uint32_t send_size = 0;
    /// The backchannel has these credits on top of the forward ones.
    uint32_t reverse_credits = 0;
  };

  /// A Batch holds the contexts that raise the credits from one figure to another.
  struct Batch {
    /// This blocks, and may throw Error.
    Batch(const BufferSizes& buffer_sizes, uint32_t from, uint32_t to, MemoryDomain* domain,
          Pool::Charge cost);
    static size_t bytes(const BufferSizes& buffer_sizes, uint32_t from, uint32_t to);

    Pool::Charge charge;
    Mapping mapping;
    uint32_t credits;
    std::vector<ReceiveContext> receives;
    std::vector<SendContext> sends;
  };

  /// This many send contexts exist beyond those that calls can hold, so that some Sends can go
  /// unsignalled.
  static uint32_t spare_sends(uint32_t credits) { return (credits + 3) / 4; }

  void add(std::unique_ptr<Batch> batch);
  /// This counts the forward credits that have their buffers.
  uint32_t credits() const { return batches_.empty() ? 0 : batches_.back()->credits; }
  /// This returns registered zeros, for padding.
  Sge zeros(uint32_t size) const;

  ReceiveContext& receive_context(uint32_t id) { return *receives_[id]; }
  void repost(const ReceiveContext& context) { to_post_.push_back({context.id, context.buffer}); }
  /// This returns false if the connection is broken.
  bool post_receives(fabric::Endpoint& endpoint);

  bool has_send_context() const { return !free_sends_.empty(); }
  SendContext& take_send_context() {
    auto& context = static_cast<SendContext&>(take_front(free_sends_));
    context.clear();
    return context;
  }
  void put_back(SendContext& context) {
    context.state = SendContext::State::free;
    free_sends_.push_front(context);
  }

  size_t receive_contexts() const { return receives_.size(); }
  size_t send_contexts() const { return receives_.size() + spare_sends(credits()); }
  size_t free_send_contexts() const { return free_sends_.size(); }

  /// Frees the heap memory of the contexts' vectors. No call may be in progress. With
  /// `discard_buffers`, it also returns the pages of the message buffers to the kernel.
  void shrink(bool discard_buffers);

  template <class Visitor>
  void for_each_send_context(Visitor visitor) {
    for (const std::unique_ptr<Batch>& batch : batches_) {
      for (SendContext& context : batch->sends) {
        visitor(context);
      }
    }
  }

  /// This detaches the registrations, so that the device can close while handlers still hold the
  /// memory. The caller destroys the regions off the loop.
  std::vector<std::unique_ptr<Region>> take_regions();

 private:
  std::vector<std::unique_ptr<Batch>> batches_;
  std::vector<ReceiveContext*> receives_;
  std::vector<fabric::ReceiveRequest> to_post_;
  List<Chain> free_sends_;
};

}  // namespace rdmarpc::xprt::rdma
