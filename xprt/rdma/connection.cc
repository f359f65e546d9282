#include "xprt/rdma/connection.h"

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::xprt::rdma {
namespace {

constexpr uint32_t first_credits = 4;
constexpr std::chrono::seconds growth_retry{1};
// The vectors that hold one call's decoded chunk lists, work requests and scatter/gather elements
// take about this many bytes of heap, which trim() frees.
constexpr size_t heap_for_each_call = 512;
// Linux sends this much inline whatever was agreed, so negotiation never makes Receive buffers
// smaller. Only the option inline_receive does.
constexpr uint32_t linux_inline_size = 4096;

}  // namespace

RdmaConnection::RdmaConnection(Placement placement, Role role, const TransportTraits& traits,
                               std::unique_ptr<fabric::Endpoint> endpoint, bool locks_memory)
    : Connection(std::move(placement), role, traits, endpoint->peer_address()),
      channel_(*this, std::move(endpoint), *this, [this] { flush(); }),
      responder_(channel_),
      requester_(channel_),
      locks_memory_(locks_memory) {}

size_t RdmaConnection::first_buffers_size(const TransportOptions& options) {
  return Contexts::Batch::bytes(
      {options.inline_receive, options.inline_send, options.backchannel_credits}, 0,
      std::min(first_credits, options.credits));
}

fabric::QueueSizes RdmaConnection::queue_sizes(const TransportOptions& options) {
  return {.send = options.send_queue_depth,
          .receive = options.credits + options.backchannel_credits};
}

std::string RdmaConnection::prepare() {
  try {
    open_endpoint();
    new_batch_ = make_batch(0, std::min(first_credits, max_credits_));
    return {};
  } catch (const Error& error) {
    setup_cause_ = error.cause();
    return error.what();
  } catch (const std::exception& error) {
    return error.what();
  }
}

void RdmaConnection::open_endpoint() {
  const TransportOptions& options = shard().options();
  fabric::Endpoint& endpoint = *channel_.endpoint;
  endpoint.open(shard().loop(), queue_sizes(options));
  local_address_ = endpoint.local_address();
  const fabric::Limits& limits = endpoint.limits();
  const uint32_t receives = limits.queues.receive;
  if (receives < 2 || limits.queues.send == 0) {
    throw Error("the device granted queues too small to use; free some of its resources");
  }
  // If a queue is smaller than requested, the backchannel gets half at the most.
  const uint32_t reverse =
      std::min(options.backchannel_credits,
               std::max(receives / 2, receives - std::min(receives, options.credits)));
  max_credits_ = std::min(options.credits, receives - reverse);

  // With memory windows, a call's Result points into registered memory, and a forked child must be
  // able to read it. So windows are used only if registered memory survives fork().
  channel_.uses_windows = !channel_.is_server() && options.memory_windows && limits.has_windows &&
                          endpoint.domain()->survives_fork();
  const bool can_invalidate = channel_.is_server()
                                  ? limits.can_invalidate
                                  : limits.peer_can_invalidate || channel_.uses_windows;
  offer_ = {options.remote_invalidation && can_invalidate, options.inline_send,
            options.inline_receive};
  if (channel_.is_server()) {
    const rpc::PrivateData client = rpc::find_private_data(endpoint.private_data());
    offer_.send_size = std::min(offer_.send_size, client.receive_size);
    offer_.receive_size =
        std::min(offer_.receive_size, std::max(client.send_size, linux_inline_size));
  }
  channel_.buffer_sizes = {offer_.receive_size, offer_.send_size, reverse};
}

std::unique_ptr<Contexts::Batch> RdmaConnection::make_batch(uint32_t old_credits,
                                                            uint32_t new_credits) {
  Pool::Charge charge;
  if (locks_memory_) {
    // The queues count against RLIMIT_MEMLOCK too. Their bytes are charged with the first batch of
    // buffers, which lasts as long as they do.
    const size_t bytes = Contexts::Batch::bytes(channel_.buffer_sizes, old_credits, new_credits) +
                         (old_credits == 0 ? channel_.endpoint->limits().queue_bytes : 0);
    charge = shard().memory().pool().charge_connection(bytes, old_credits != 0);
    if (!charge) {
      throw Error(fmt::format(
          "RLIMIT_MEMLOCK leaves no room for another {} of buffers; raise it (ulimit -l)",
          size_text(bytes)));
    }
  }
  return std::make_unique<Contexts::Batch>(channel_.buffer_sizes, old_credits, new_credits,
                                           channel_.endpoint->domain().get(), std::move(charge));
}

void RdmaConnection::add_batch(std::unique_ptr<Contexts::Batch> batch) {
  channel_.contexts.add(std::move(batch));
  channel_.send_queue.set_max_unsignalled(Contexts::spare_sends(channel_.contexts.credits()));
  grow_at_call_count_ = responder_.calls() + channel_.contexts.credits();
}

void RdmaConnection::describe(TransportReport& report) const {
  if (state() != State::established) {
    return;
  }
  const auto [device, port] = channel_.endpoint->device_port();
  const uint32_t receives = channel_.contexts.credits() + channel_.buffer_sizes.reverse_credits;
  report = {.device = device,
            .device_port = port,
            .send_threshold = channel_.terms.send_threshold,
            .receive_threshold = channel_.terms.receive_threshold,
            .remote_invalidation = channel_.terms.remote_invalidation,
            .credits = responder_.grant(),
            .max_credits = max_credits_,
            .send_queue_depth = channel_.limits.queues.send,
            .send_queue_used = channel_.send_queue.used_slots(),
            .receive_queue_depth = channel_.limits.queues.receive,
            .receives_posted = receives - responder_.unanswered(),
            .waiting_to_send = static_cast<uint32_t>(channel_.send_queue.backlog_size())};
}

RdmaConnection::ContextCounts RdmaConnection::context_counts() const {
  const Contexts& contexts = channel_.contexts;
  return {contexts.receive_contexts(), contexts.send_contexts(),
          contexts.free_send_contexts() + channel_.send_queue.posted_count()};
}

void RdmaConnection::begin() {
  if (new_batch_) {
    handshake();
  } else {
    channel_.endpoint.run_off_loop([this] { setup_error_ = prepare(); }, [this] { handshake(); });
  }
}

void RdmaConnection::handshake() {
  if (!new_batch_) {
    close(setup_error_, true, setup_cause_);
    return;
  }
  fabric::Endpoint& endpoint = *channel_.endpoint;
  add_batch(std::move(new_batch_));
  use_protection_domain(endpoint.domain());
  try {
    channel_.endpoint.attach(*this);
  } catch (const Error& error) {
    close(error.what(), true, error.cause());
    return;
  }
  if (channel_.contexts.post_receives(endpoint)) {
    endpoint.start(rpc::encode_private_data(offer_));
  } else {
    close("the device refused the first Receives", true);
  }
}

void RdmaConnection::established() {
  const rpc::PrivateData peer = rpc::find_private_data(channel_.endpoint->private_data());
  channel_.terms = {.send_threshold = std::min(offer_.send_size, peer.receive_size),
                    .receive_threshold = std::min(offer_.receive_size, peer.send_size),
                    .remote_invalidation = offer_.remote_invalidation && peer.remote_invalidation};
  channel_.limits = channel_.endpoint->limits();
  channel_.send_queue.set_limits(channel_.limits);
  Connection::established();
}

// The RPC message's type tells the direction (RFC 8167 5.1). Without an inline RPC header, a server
// assumes a call. A client assumes a reply, unless the message has a Read list.
[[gnu::noinline]] bool RdmaConnection::is_call(const ReceiveContext& message) const {
  const rpc::RdmaHeader& header = message.header;
  if (message.fault == rpc::RdmaHeaderFault::version) {
    return channel_.is_server();
  }
  if (message.fault == rpc::RdmaHeaderFault::too_short || header.proc == rpc::RdmaProc::error ||
      header.proc == rpc::RdmaProc::done) {
    return false;
  }
  if (message.fault == rpc::RdmaHeaderFault::malformed) {
    return channel_.is_server();
  }
  const auto head = header.proc == rpc::RdmaProc::msg ? rpc::peek(message.payload) : std::nullopt;
  if (head) {
    return head->type == rpc::MsgType::call ||
           (head->type != rpc::MsgType::reply && channel_.is_server());
  }
  return channel_.is_server() || !header.read_list.empty();
}

[[gnu::flatten]] void RdmaConnection::received(uint32_t id, uint32_t size) {
  shard().count_completion();
  ReceiveContext& message = channel_.contexts.receive_context(id);
  const Bytes bytes(message.buffer.data, size);
  if (rpc::decode_short_header(bytes, message.header)) {
    message.fault = rpc::RdmaHeaderFault::none;
    message.payload = bytes.subspan(rpc::min_rdma_header_size);
    message.is_short_call = rpc::is_call_with_xid(message.payload, message.header.xid);
  } else {
    const TransportOptions& options = shard().options();
    xdr::Decoder decoder(bytes);
    message.fault = rpc::decode_rdma_header(decoder, {options.max_chunks, options.max_segments},
                                            message.header);
    message.payload = decoder.rest();
    message.is_short_call = false;
  }
  if (message.is_short_call || is_call(message)) {
    responder_.arrived(message);
  } else {
    take_reply(message);
  }
}

[[gnu::noinline]] void RdmaConnection::take_reply(const ReceiveContext& message) {
  // repost() only queues the Receive until the end of this pass of the event loop, so its buffer
  // can still be read below.
  channel_.repost(message);
  if (message.fault != rpc::RdmaHeaderFault::none || message.header.proc == rpc::RdmaProc::done ||
      !requester_.received(message)) {
    channel_.counters.add(Counter::dropped_messages);
  }
}

void RdmaConnection::completed(uint32_t id) {
  shard().count_completion();
  made_progress();
  channel_.send_queue.completed(id);
  channel_.uses_windows ? collect_finished_with_invalidations() : collect_finished();
  channel_.flush.schedule(shard().loop());
}

void RdmaConnection::closed(std::string reason, bool fault) {
  close(std::move(reason), fault, channel_.endpoint->close_cause());
}

[[gnu::flatten]] void RdmaConnection::collect_finished() {
  while (Chain* chain = channel_.send_queue.take_finished()) {
    responder_.finished(static_cast<SendContext&>(*chain));
  }
}

// A chain that invalidates a window is never inlined, so it finishes only in completed() or
// endpoint_destroyed(). That is why flush() can use collect_finished(), which does not look for
// such chains.
[[gnu::noinline]] void RdmaConnection::collect_finished_with_invalidations() {
  while (Chain* chain = channel_.send_queue.take_finished()) {
    auto& context = static_cast<SendContext&>(*chain);
    context.state == SendContext::State::invalidating ? requester_.finished(context)
                                                      : responder_.finished(context);
  }
}

void RdmaConnection::flush() {
  if (state() != State::established) {
    return;
  }
  responder_.advance();
  requester_.advance();
  if (!is_open()) {
    return;
  }
  channel_.flush.cancel();
  const bool had_no_context = !channel_.contexts.has_send_context();
  fabric::Endpoint& endpoint = *channel_.endpoint;
  if (!channel_.contexts.post_receives(endpoint) || !channel_.send_queue.flush(endpoint)) {
    close("the device refused a work request", true);
    return;
  }
  collect_finished();
  if (had_no_context && channel_.contexts.has_send_context()) {
    channel_.flush.schedule(shard().loop());
  }
  await_peer(channel_.send_queue.expects_completion());
  grow_credits();
  schedule_trim();
  check_drained();
}

void RdmaConnection::trim() {
  const uint64_t calls_since_trim =
      responder_.calls() - std::exchange(calls_at_trim_, responder_.calls());
  const uint64_t calls = responder_.calls() - calls_at_shrink_;
  // After only a few calls, shrinking frees too little to be worth the next call's page faults.
  if (!channel_.is_server() || calls <= first_credits || exchange_count() != 0 ||
      request_count() != 0) {
    return;
  }
  // Up to first_credits calls since the last trim() still count as idle, so that a session's
  // heartbeats do not prevent trimming.
  if (calls_since_trim > first_credits || is_busy()) {
    schedule_trim();
    return;
  }
  calls_at_shrink_ = responder_.calls();
  channel_.send_queue.shrink();
  channel_.contexts.shrink(channel_.endpoint->trim());
  shard().heap().freed(std::min<uint64_t>(calls, channel_.contexts.credits()) * heap_for_each_call);
}

// At both ends, credits double whenever the client wants more, but a server first waits until the
// current credits have been used.
void RdmaConnection::grow_credits() {
  const uint32_t credits = channel_.contexts.credits();
  if (credits >= std::min(channel_.wanted_credits, max_credits_) ||
      channel_.endpoint.is_running_job() ||
      (channel_.is_server() && responder_.calls() < grow_at_call_count_) ||
      shard().loop().now() < growth_retry_at_) {
    return;
  }
  channel_.endpoint.run_off_loop(
      [this, credits] {
        try {
          new_batch_ = make_batch(credits, std::min(credits * 2, max_credits_));
        } catch (const std::exception& error) {
          log(LogLevel::debug, "{} stays at {} credits: {}", peer_address().to_string(), credits,
              error.what());
        }
      },
      [this] {
        if (new_batch_) {
          add_batch(std::move(new_batch_));
        } else {
          growth_retry_at_ = shard().loop().now() + growth_retry;
        }
        channel_.flush.schedule(shard().loop());
      });
}

void RdmaConnection::shut_down() {
  requester_.release_regions();
  channel_.endpoint.close(failed());
}

Job RdmaConnection::make_teardown_job() {
  return [regions = channel_.contexts.take_regions(), batch = std::move(new_batch_),
          free_windows = requester_.make_teardown_job()]() mutable { free_windows(); };
}

void RdmaConnection::endpoint_destroyed() {
  channel_.send_queue.abandon();
  collect_finished_with_invalidations();
  responder_.abort();
  requester_.abort();
  stopped();
}

void RdmaConnection::reserved(Exchange& exchange) {
  responder_.reserved(*static_cast<SendContext*>(exchange.context));
}

[[gnu::flatten]] void RdmaConnection::send_reply(Exchange& exchange) {
  responder_.send_reply(*static_cast<SendContext*>(exchange.context));
}

void RdmaConnection::send_requests() { channel_.flush.schedule(shard().loop()); }

bool RdmaConnection::withdraw(Request& request) { return requester_.withdraw(request); }

void RdmaConnection::begin_drain() {
  channel_.send_queue.signal_all();
  channel_.flush.schedule(shard().loop());
}

bool RdmaConnection::is_busy() const {
  return responder_.is_busy() || channel_.send_queue.has_unposted() ||
         channel_.send_queue.expects_completion();
}

}  // namespace rdmarpc::xprt::rdma
