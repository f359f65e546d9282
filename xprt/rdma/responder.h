// A Responder answers calls: the forward direction on a server, the backchannel on a client.
//
// A call that has arrived waits for a send context, and then goes through SendContext::State.
// Nothing starts while any chain waits for send slots.
#pragma once

#include "xprt/rdma/channel.h"

namespace rdmarpc::xprt::rdma {

/// The responder role of RFC 8166 on one connection: it pulls a call's Read chunks and sends its
/// reply. It is unrelated to the public rdmarpc::Responder<T>.
class Responder {
 public:
  explicit Responder(Channel& channel) : channel_(channel) {}

  /// This takes a call, or a message that must be answered with RDMA_ERROR.
  void arrived(ReceiveContext& call);
  /// This moves waiting calls on, as far as there is room.
  void advance();
  void reserved(SendContext& context);
  /// The context's chain has left the send queue.
  void finished(SendContext& context);
  void send_reply(SendContext& context);
  /// This ends the exchanges that no handler has. The send queue must have been abandoned.
  void abort();

  bool is_busy() const { return unanswered_ != 0; }
  uint32_t unanswered() const { return unanswered_; }
  /// This returns the latest grant, or the one credit that a connection starts with.
  uint32_t grant() const { return std::max(grant_, 1U); }
  /// This returns how many calls have arrived. The connection uses it to decide when to add credits
  /// and when to trim.
  uint64_t calls() const { return calls_; }

 private:
  using State = SendContext::State;

  uint32_t grantable_credits() const;
  uint32_t next_grant();
  void close_for_excess();
  bool may_start() const;
  void begin_short(ReceiveContext& call);
  void begin(ReceiveContext& call);
  void pull(SendContext& context);
  void deliver(SendContext& context);
  void hand_over(SendContext& context);
  void refuse(SendContext& context, rpc::RdmaError error);
  void send_error(SendContext& context, rpc::RdmaError error, uint32_t grant);
  void submit_answer(SendContext& context);
  void end_exchange(SendContext& context);

  Channel& channel_;
  List<ReceiveContext> arrived_;
  List<Chain> ready_to_read_;
  List<Chain> ready_to_run_;
  std::vector<Sge> scratch_;
  uint32_t unanswered_ = 0;
  uint32_t grant_ = 0;
  uint64_t calls_ = 0;
};

}  // namespace rdmarpc::xprt::rdma
