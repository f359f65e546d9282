#include "xprt/rdma/responder.h"

#include "xprt/rdma/pull.h"
#include "xprt/rdma/push.h"

namespace rdmarpc::xprt::rdma {

uint32_t Responder::grantable_credits() const {
  return channel_.is_server() ? channel_.contexts.credits() : channel_.buffer_sizes.reverse_credits;
}

// The grant grows by one at a time, since the Linux client posts its Receives only after it has
// been given the credits.
uint32_t Responder::next_grant() {
  grant_ = grant_ == 0 ? grantable_credits() : std::min(grant_ + 1, grantable_credits());
  return grant_;
}

[[gnu::flatten]] void Responder::arrived(ReceiveContext& call) {
  if (++unanswered_ > grantable_credits()) {
    close_for_excess();
    return;
  }
  if (channel_.connection.drain_drops_call(call.payload)) {
    // The call keeps its Receive and gets no answer, so the client sends it again elsewhere.
    --unanswered_;
    return;
  }
  ++calls_;
  if (call.is_short_call && arrived_.empty() && ready_to_read_.empty() && ready_to_run_.empty() &&
      channel_.contexts.has_send_context() && may_start()) {
    begin_short(call);
  } else {
    arrived_.push_back(call);
    advance();
  }
}

[[gnu::noinline]] void Responder::close_for_excess() {
  channel_.connection.close("the peer sent more calls than it has credits for", true);
}

bool Responder::may_start() const {
  return channel_.connection.is_open() && !channel_.send_queue.has_backlog();
}

[[gnu::noinline]] void Responder::advance() {
  while (may_start()) {
    if (!ready_to_run_.empty()) {
      deliver(static_cast<SendContext&>(take_front(ready_to_run_)));
    } else if (!ready_to_read_.empty()) {
      pull(static_cast<SendContext&>(take_front(ready_to_read_)));
    } else if (!arrived_.empty() && channel_.contexts.has_send_context()) {
      begin(take_front(arrived_));
    } else {
      return;
    }
  }
}

// This does what begin() does, for a call that has nothing to pull and whose reply must fit its
// send buffer.
void Responder::begin_short(ReceiveContext& call) {
  SendContext& context = channel_.contexts.take_send_context();
  Exchange& exchange = channel_.connection.open_exchange(context);
  context.call = &call;
  context.exchange = &exchange;
  exchange.message = call.payload;
  exchange.reply_space = std::span(context.buffer.data, channel_.terms.send_threshold)
                             .subspan(rpc::min_rdma_header_size);
  exchange.is_space_limited_by_requester = true;
  channel_.counters.add(Counter::inline_bytes, call.payload.size());
  hand_over(context);
}

void Responder::begin(ReceiveContext& call) {
  SendContext& context = channel_.contexts.take_send_context();
  context.call = &call;
  const rpc::RdmaHeader& header = call.header;
  if (call.fault != rpc::RdmaHeaderFault::none) {
    const bool version = call.fault == rpc::RdmaHeaderFault::version;
    refuse(context, version ? rpc::RdmaError::vers : rpc::RdmaError::chunk);
    return;
  }

  const bool is_long = header.proc == rpc::RdmaProc::nomsg;
  const size_t header_size = reply_header_size(header);
  std::optional<size_t> pulled_size = 0;
  if (is_long || !header.read_list.empty()) {
    pulled_size = channel_.limits.read_depth == 0
                      ? std::nullopt
                      : measure_call(call, channel_.connection.shard().options());
  }
  // Chunks are optional on the backchannel (RFC 8167 5.3), and a client here takes none.
  if (!pulled_size || header_size > channel_.terms.send_threshold ||
      (!channel_.is_server() && header.has_chunks()) ||
      (!is_long && !rpc::is_call_with_xid(call.payload, header.xid))) {
    refuse(context, rpc::RdmaError::chunk);
    return;
  }

  Exchange& exchange = channel_.connection.open_exchange(context);
  context.exchange = &exchange;
  exchange.message = call.payload;
  const size_t inline_room = channel_.terms.send_threshold - header_size;
  const size_t offer = note_offer(header, inline_room, exchange);
  // A reply built in the send buffer may be moved within it, which Writes from it would not
  // survive. So with Write chunks it is built in the pool.
  const std::span<std::byte> own_space(context.buffer.data + header_size,
                                       header.write_segments.empty() ? inline_room : 0);
  const Bytes head = is_long ? Bytes{} : call.payload;
  channel_.counters.add(Counter::inline_bytes, head.size());
  context.state = State::awaiting_memory;
  if (channel_.connection.reserve(exchange, head, *pulled_size, own_space, offer)) {
    pull(context);
  }
}

void Responder::reserved(SendContext& context) {
  context.state = State::ready_to_read;
  ready_to_read_.push_back(context);
  advance();
}

void Responder::pull(SendContext& context) {
  if (!context.call->header.read_list.empty()) {
    build_reads(channel_, context, scratch_);
  }
  if (context.steps.empty()) {
    deliver(context);
  } else {
    context.state = State::reading;
    context.must_signal = true;
    channel_.submit(context);
  }
}

[[gnu::flatten]] void Responder::finished(SendContext& context) {
  if (context.state == State::reading && channel_.connection.is_open()) {
    context.state = State::ready_to_run;
    context.clear();
    ready_to_run_.push_back(context);
  } else {
    context.call = nullptr;
    end_exchange(context);
    channel_.contexts.put_back(context);
  }
}

void Responder::deliver(SendContext& context) {
  const rpc::RdmaHeader& header = context.call->header;
  if (header.proc == rpc::RdmaProc::nomsg &&
      !rpc::is_call_with_xid(context.exchange->message, header.xid)) {
    refuse(context, rpc::RdmaError::chunk);
    return;
  }
  hand_over(context);
}

void Responder::hand_over(SendContext& context) {
  // Only now is the message known to be a call, whose credit value is a request (RFC 8167 4.1).
  if (channel_.is_server()) {
    channel_.wanted_credits = context.call->header.credits;
  }
  context.state = State::running;
  channel_.connection.shard().deliver(*context.exchange);
}

[[gnu::flatten]] void Responder::send_reply(SendContext& context) {
  context.state = State::replying;
  if (!channel_.connection.is_open()) {
    end_exchange(context);
    return;
  }
  if (context.exchange->outcome == Exchange::Outcome::close) {
    // Like any call that a drain turns away, this call keeps its Receive.
    --unanswered_;
    finished(context);
    channel_.flush.schedule(channel_.connection.shard().loop());
    return;
  }
  if (context.exchange->outcome == Exchange::Outcome::chunk_error) {
    refuse(context, rpc::RdmaError::chunk);
    return;
  }
  const uint32_t grant = next_grant();
  if (build_short_reply(channel_, context, grant) ||
      build_reply(channel_, context, grant, scratch_)) {
    submit_answer(context);
  } else {
    send_error(context, rpc::RdmaError::chunk, grant);
  }
}

[[gnu::noinline]] void Responder::refuse(SendContext& context, rpc::RdmaError error) {
  send_error(context, error, next_grant());
}

[[gnu::noinline]] void Responder::send_error(SendContext& context, rpc::RdmaError error,
                                             uint32_t grant) {
  channel_.counters.add(Counter::rdma_errors);
  build_error(context, error, grant);
  submit_answer(context);
}

void Responder::submit_answer(SendContext& context) {
  context.state = State::replying;
  if (!context.must_signal) {
    end_exchange(context);
  }
  --unanswered_;
  channel_.repost(*std::exchange(context.call, nullptr));
  channel_.submit(context);
}

void Responder::end_exchange(SendContext& context) {
  if (context.exchange != nullptr) {
    channel_.connection.release(*std::exchange(context.exchange, nullptr));
  }
}

void Responder::abort() {
  channel_.contexts.for_each_send_context([this](SendContext& context) {
    if (context.state != State::running) {
      end_exchange(context);
    }
  });
}

}  // namespace rdmarpc::xprt::rdma
