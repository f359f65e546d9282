#include "xprt/tcp/connection.h"

#include <poll.h>
#include <sys/socket.h>

#include <set>

#include "base/log.h"
#include "xprt/net/socket.h"

namespace rdmarpc::xprt::tcp {

constexpr size_t min_input_progress = 4096;
constexpr std::chrono::milliseconds drain_check_period{2};
constexpr size_t assured_contexts = 8;
constexpr std::chrono::milliseconds context_retry{100};

TcpConnection::TcpConnection(Placement placement, Role role, const TransportTraits& traits,
                             const Address& peer)
    : Connection(std::move(placement), role, traits, peer),
      flush_([this] { flush(); }),
      stream_(*this, shard().loop(), flush_, max_message_size(shard().options()),
              role == Role::server ? RecordStream::WhenPeerCloses::keep_input
                                   : RecordStream::WhenPeerCloses::fail),
      tear_down_([this] { tear_down(); }),
      drain_check_([this] { check_drained(); }),
      extra_contexts_(shard().stream_buffers(), &client().stream_buffers) {}

TcpConnection::TcpConnection(Placement placement, const TransportTraits& traits,
                             const Address& peer, Fd socket)
    : TcpConnection(std::move(placement), Role::server, traits, peer) {
  stream_.adopt(std::move(socket));
  local_address_ = local_address_of(stream_.socket());
}

TcpConnection::TcpConnection(Placement placement, const TransportTraits& traits,
                             const Address& peer, Dial dial)
    : TcpConnection(std::move(placement), Role::client, traits, peer) {
  dial_ = std::move(dial);
}

void TcpConnection::describe(TransportReport& report) const {
  report.credits = report.max_credits = shard().options().credits;
  report.waiting_to_send = static_cast<uint32_t>(stream_.output().size());
}

void TcpConnection::begin() {
  try {
    if (dial_) {
      stream_.adopt(dial_());
      local_address_ = local_address_of(stream_.socket());
    }
    stream_.start();
  } catch (const Error& error) {
    close(error.what(), true, error.cause());
    return;
  }
  use_protection_domain(nullptr);
  if (role() == Role::server) {
    established();
  } else {
    stream_.await_connect();
  }
}

void TcpConnection::connect_ended(int error) {
  if (error == 0) {
    established();
  } else {
    close(connect_error_text(error), true, error);
  }
}

void TcpConnection::stream_failed(int error) {
  const bool ordinary = error == 0 || error == ECONNRESET || error == EPIPE;
  close(ordinary ? "closed by the peer" : errno_text(error), !ordinary, error);
}

void TcpConnection::peer_violated(RecordStream::Violation violation) {
  if (violation == RecordStream::Violation::not_rpc) {
    close("the peer does not speak RPC over TCP; check that both ends use tcp://", true);
  } else {
    close(fmt::format("the peer sent a record over the payload limit of {}",
                      size_text(shard().options().max_payload)),
          true);
  }
}

void TcpConnection::input_ended() {
  const auto awaits_memory = [this](const std::unique_ptr<Context>& context) {
    return context->exchange != nullptr && !context->has_memory && context.get() != reading_;
  };
  if (role() == Role::server && std::ranges::any_of(contexts_, awaits_memory)) {
    // Closing would drop the calls that wait for memory. A later flush resumes reading, and finds
    // the end again.
    stream_.pause_before_end();
  } else {
    // A socket that is closed with data unread sends a reset, which does not lead here.
    const bool unacknowledged = has_unacknowledged(stream_.socket());
    peer_read_all_ = calls_in_ == 0 && !unacknowledged;
    // A peer that closed without taking the end of our stream may have missed calls.
    stream_failed(half_closed_ && unacknowledged ? EPIPE : 0);
  }
}

// A few bytes do not count as progress, nor does any input while replies are stuck: either would
// let a peer hold memory for ever.
void TcpConnection::bytes_received(size_t size) {
  input_since_progress_ += size;
  if (input_since_progress_ >= min_input_progress && stream_.output().empty()) {
    input_since_progress_ = 0;
    made_progress();
  }
}

void TcpConnection::start_record(const rpc::MessageHead& head) {
  if (head.type == rpc::MsgType::call) {
    start_call();
    return;
  }
  reading_ = pending_.find(head.xid);
  if (reading_ == nullptr || !reading_->started) {
    reading_ = nullptr;
    stream_.input().discard();
    return;
  }
  const std::span<std::byte> target =
      reading_->request->reply_buffer.ensure(stream_.input().size_bound());
  if (target.empty()) {
    close("there is no memory for a reply", true);
  } else {
    stream_.input().place(target.data());
  }
}

void TcpConnection::start_call() {
  if (drain_drops_call(stream_.input().head())) {
    stream_.input().discard();
    return;
  }
  const size_t size = stream_.input().size_bound();
  // A small call is read first, since its arguments may bound its reply. Of a large one, enough is
  // read to tell its storage domain.
  const bool is_small = size <= small_message;
  if (!is_small && stream_.input().lengthen_head()) {
    return;
  }
  if (!may_start_call()) {
    stream_.pause();
    return;
  }
  ++calls_in_;
  reading_ = &take_context();
  if (!reading_->buffers) {
    reading_->buffers = std::make_unique_for_overwrite<std::byte[]>(2 * small_message);
  }
  reading_->exchange = &open_exchange(*reading_);
  reading_->has_memory = !is_small && reserve_for(*reading_, stream_.input().head(), size);
  if (reading_->has_memory || is_small) {
    place_call();
  } else {
    awaiting_memory_ = true;
    stream_.pause();
  }
}

bool TcpConnection::may_start_call() {
  if (calls_in_ == shard().options().credits) {
    return false;
  }
  if (!free_contexts_.empty() || calls_in_ < assured_contexts ||
      extra_contexts_.permits((contexts_.size() + 1 - assured_contexts) * 2 * small_message)) {
    return true;
  }
  // Reading also resumes when one of this connection's calls ends, but they may all wait
  // indefinitely.
  retry_call_.start(shard().loop(), context_retry);
  return false;
}

bool TcpConnection::reserve_for(Context& context, Bytes head, size_t argument_size) {
  return reserve(*context.exchange, head, argument_size,
                 {&context.buffers[small_message], small_message}, SIZE_MAX);
}

void TcpConnection::place_call() {
  const Block* block = reading_->exchange->blocks[Reservation::arguments];
  stream_.input().place(block != nullptr ? block->bytes.data() : reading_->buffers.get());
}

void TcpConnection::reserved(Exchange& exchange) {
  Context& context = *static_cast<Context*>(exchange.context);
  context.has_memory = true;
  if (stream_.has_peer_closed()) {
    flush_.schedule(shard().loop());
  }
  if (&context != reading_) {
    deliver(context);
  } else if (std::exchange(awaiting_memory_, false)) {
    place_call();
    flush_.schedule(shard().loop());
  }
}

void TcpConnection::deliver(Context& context) {
  context.delivered = true;
  shard().deliver(*context.exchange);
}

void TcpConnection::end_record() {
  Context* const context = std::exchange(reading_, nullptr);
  const Bytes record = context != nullptr ? stream_.input().record() : Bytes{};
  stream_.input().next_record();
  bytes_received(min_input_progress);
  counters().add(Counter::inline_bytes, record.size());
  if (context == nullptr) {
    shard().counters().add(Counter::dropped_messages);
  } else if (context->exchange != nullptr) {
    context->exchange->message = record;
    context->has_memory = context->has_memory || reserve_for(*context, record, 0);
    if (context->has_memory) {
      deliver(*context);
    }
  } else {
    take_reply(*context, record);
  }
}

// A server may answer from the header alone, while the call is still being written.
void TcpConnection::take_reply(Context& context, Bytes reply) {
  Request& request = *context.request;
  if (!context.Record::is_linked()) {
    end_request(context);
  } else if (copy_remainder(context)) {
    pending_.erase(context);
    context.request = nullptr;
  } else {
    close("there is no memory for the rest of a call", true);
    return;
  }
  request.reply = reply;
  request.write_chunks.clear();
  complete(request, {});
}

// The caller gets its memory back, and the stream must still carry the whole record.
bool TcpConnection::copy_remainder(Context& context) {
  const size_t size = context.unwritten_size();
  const std::span<std::byte> copy = context.remainder.ensure(size);
  if (copy.size() != size) {
    return false;
  }
  context.move_unwritten_to(copy);
  return true;
}

void TcpConnection::send_reply(Exchange& exchange) {
  Context& context = *static_cast<Context*>(exchange.context);
  context.delivered = false;
  if (!is_open()) {
    end_exchange(context);
    return;
  }
  if (exchange.outcome == Exchange::Outcome::close ||
      exchange.outcome == Exchange::Outcome::no_reply) {
    end_exchange(context);
  } else {
    counters().add(Counter::inline_bytes, stream_.output().push(context, exchange.reply_pieces,
                                                                exchange.file_pages.get()));
  }
  flush_.schedule(shard().loop());
}

void TcpConnection::send_requests() {
  while (!unsent().empty() && calls_out_ < shard().options().credits) {
    ++calls_out_;
    Context& context = take_context();
    context.request = &take_front(unsent());
    context.request->context = &context;
    context.xid = context.request->xid;
    if (context.request->one_way) {
      sent_one_way_ = true;
    } else {
      pending_.insert(context);
    }
    shard().counters().add(Counter::calls_sent);
    counters().add(Counter::inline_bytes, stream_.output().push(context, context.request->pieces));
    flush_.schedule(shard().loop());
  }
}

bool TcpConnection::withdraw(Request& request) {
  Context& context = *static_cast<Context*>(request.context);
  if (context.started && context.Record::is_linked()) {
    return false;
  }
  if (reading_ == &context) {
    reading_ = nullptr;
    stream_.input().discard();
  }
  end_request(context);
  return true;
}

void TcpConnection::flush() {
  if (state() != State::established) {
    return;
  }
  send_requests();
  flush_.cancel();
  if (const int error = stream_.write(); error != 0) {
    // A peer may have answered before it closed.
    while (calls_out_ != 0 && stream_.is_reading() && stream_.read()) {
    }
    stream_failed(error);
    return;
  }
  if (!awaiting_memory_) {
    stream_.resume();
  }
  stream_.update_watch();
  check_drained();
}

void TcpConnection::record_written(Record& record) {
  auto& context = static_cast<Context&>(record);
  if (context.exchange != nullptr) {
    end_exchange(context);
  } else if (context.request == nullptr) {
    context.remainder = {};
    end_call_out(context);
  } else if (context.request->one_way) {
    take_reply(context, {});
  }
}

void TcpConnection::watch_updated() {
  // While paused, the replies to our own calls are stuck behind the peer's.
  await_peer(!stream_.output().empty() ||
             (stream_.is_paused() ? calls_out_ != 0 || has_only_abandoned_calls()
                                  : stream_.input().in_record()));
}

// The rest of the input may hold one-way calls, so a peer's close does not end a paused stream at
// once. But long polls that the peer has abandoned would keep the stream paused for ever.
bool TcpConnection::has_only_abandoned_calls() const {
  const auto may_be_one_way = [this](const std::unique_ptr<Context>& context) {
    return context->exchange != nullptr &&
           !(context->delivered && shard().caller_expects_reply(*context->exchange));
  };
  return stream_.has_peer_closed() && std::ranges::none_of(contexts_, may_be_one_way);
}

TcpConnection::Context& TcpConnection::take_context() {
  peak_contexts_ = std::max<size_t>(peak_contexts_, calls_in_ + calls_out_);
  if (!free_contexts_.empty()) {
    return static_cast<Context&>(take_front(free_contexts_));
  }
  contexts_.push_back(std::make_unique<Context>());
  charge_contexts();
  schedule_trim();
  return *contexts_.back();
}

void TcpConnection::charge_contexts() {
  const size_t extra = contexts_.size() - std::min(contexts_.size(), assured_contexts);
  extra_contexts_.set(extra * 2 * small_message);
}

void TcpConnection::free_spare_memory(size_t contexts_kept) {
  std::set<const Record*> spare;
  while (!free_contexts_.empty() && contexts_.size() - spare.size() > contexts_kept) {
    spare.insert(&free_contexts_.back());
    free_contexts_.pop_back();
  }
  std::erase_if(contexts_, [&](const auto& context) { return spare.contains(context.get()); });
  contexts_.shrink_to_fit();
  charge_contexts();
  shard().heap().freed(spare.size() * 2 * small_message + stream_.input().free_buffer());
}

void TcpConnection::trim() {
  const size_t needed = std::max<size_t>(std::exchange(peak_contexts_, calls_in_ + calls_out_), 1);
  if (contexts_.size() > needed) {
    free_spare_memory(needed);
  }
  if (contexts_.size() > std::max<size_t>(peak_contexts_, 1)) {
    schedule_trim();
  }
}

void TcpConnection::end_exchange(Context& context) {
  --calls_in_;
  context.Record::unlink();
  free_contexts_.push_front(context);
  if (contexts_.size() > 1) {
    schedule_trim();
  }
  context.exchange->file_pages.reset();
  release(*std::exchange(context.exchange, nullptr));
}

Request& TcpConnection::end_request(Context& context) {
  end_call_out(context);
  return *std::exchange(context.request, nullptr);
}

void TcpConnection::end_call_out(Context& context) {
  --calls_out_;
  pending_.erase(context);
  context.Record::unlink();
  free_contexts_.push_front(context);
  if (!unsent().empty()) {
    flush_.schedule(shard().loop());
  }
}

// No reply confirms a one-way call, but a peer closes only after it has read to the end. Closing
// first would also answer any late reply with a reset, and the peer would drop what it has not
// read.
void TcpConnection::begin_drain() {
  if (!sent_one_way_ || !stream_.output().empty()) {
    return;
  }
  if (pollfd closed{stream_.socket(), POLLRDHUP, 0}; poll(&closed, 1, 0) > 0) {
    stream_failed(EPIPE);
  } else {
    half_closed_ = true;
    shutdown(stream_.socket(), SHUT_WR);
  }
}

// The connection stays busy until the peer has acknowledged every reply. A call that arrived after
// the socket closed would cause a reset, which discards the replies that are still in the socket.
bool TcpConnection::is_busy() const {
  if (half_closed_) {
    return true;
  }
  if (stream_.output().empty() && has_unacknowledged(stream_.socket())) {
    drain_check_.start(shard().loop(), drain_check_period);
    return true;
  }
  return !stream_.output().empty();
}

void TcpConnection::shut_down() {
  stream_.stop();
  tear_down_.schedule(shard().loop());
}

void TcpConnection::tear_down() {
  stream_.close();
  for (const std::unique_ptr<Context>& context : contexts_) {
    if (context->request != nullptr) {
      abort(end_request(*context));
    } else if (context->exchange != nullptr && !context->delivered) {
      end_exchange(*context);
    }
  }
  // One unanswered call can keep this object alive for long, so its spare memory goes now.
  free_spare_memory(0);
  stopped();
}

}  // namespace rdmarpc::xprt::tcp
