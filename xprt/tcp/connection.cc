#include "xprt/tcp/connection.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/log.h"
#include "xprt/net/socket.h"

namespace rdmarpc::xprt::tcp {

// Then other connections get their turn.
constexpr int reads_per_pass = 4;
constexpr size_t min_input_progress = 4096;
constexpr std::chrono::milliseconds drain_check_period{2};

TcpConnection::TcpConnection(Placement placement, Role role, const TransportTraits& traits,
                             const Address& peer)
    : Connection(std::move(placement), role, traits, peer),
      input_(max_message_size(host().options())),
      flush_([this] { flush(); }),
      tear_down_([this] { tear_down(); }),
      drain_check_([this] { check_drained(); }) {}

TcpConnection::TcpConnection(Placement placement, const TransportTraits& traits,
                             const Address& peer, Fd socket)
    : TcpConnection(std::move(placement), Role::server, traits, peer) {
  socket_ = std::move(socket);
  local_address_ = local_address_of(socket_.get());
}

TcpConnection::TcpConnection(Placement placement, const TransportTraits& traits,
                             const Address& peer, Dial dial)
    : TcpConnection(std::move(placement), Role::client, traits, peer) {
  dial_ = std::move(dial);
}

void TcpConnection::describe(TransportReport& report) const {
  report.credits = report.max_credits = host().options().credits;
  report.parked = static_cast<uint32_t>(output_.size());
}

void TcpConnection::begin() {
  try {
    if (!socket_) {
      socket_ = dial_();
      local_address_ = local_address_of(socket_.get());
    }
    watch_.emplace(
        host().loop(), socket_.get(), [this](uint32_t events) { return on_events(events); },
        Watch::Kind::stream);
  } catch (const Error& error) {
    close(error.what(), true, error.cause());
    return;
  }
  use_domain(nullptr);
  if (role() == Role::server) {
    connected();
  } else {
    watch_->want(EPOLLOUT);
  }
}

void TcpConnection::connected() {
  watch_->want(EPOLLIN);
  established();
}

bool TcpConnection::on_events(uint32_t events) {
  if (state() == State::connecting) {
    if (const int error = socket_error(socket_.get()); error != 0) {
      close(connect_error_text(error), true, error);
    } else {
      connected();
    }
    return true;
  }
  if ((events & EPOLLOUT) != 0) {
    flush_.schedule(host().loop());
  }
  if (paused_ && (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0) {
    if (role() == Role::server && (events & (EPOLLHUP | EPOLLERR)) == 0) {
      // A client may close right after one-way calls, which have yet to be read.
      peer_closed_ = true;
      update_watch();
    } else {
      fail(socket_error(socket_.get()));
    }
  }
  return (is_open() && !paused_ && events != EPOLLOUT && read()) || events != EPOLLIN;
}

void TcpConnection::fail(int error) {
  const bool ordinary = error == 0 || error == ECONNRESET || error == EPIPE;
  close(ordinary ? "closed by the peer" : errno_text(error), !ordinary, error);
}

bool TcpConnection::read() {
  for (int round = 0; round < reads_per_pass && is_open() && !paused_; ++round) {
    const Input::Received received = input_.receive(socket_.get());
    if (received.size < 0 && (errno == EAGAIN || errno == EINTR)) {
      return round != 0;
    }
    if (received.size <= 0) {
      received.size == 0 ? end_input() : fail(errno);
      break;
    }
    note_input(received.size);
    parse();
    if (!received.filled) {
      break;
    }
  }
  return true;
}

void TcpConnection::end_input() {
  const auto awaits_memory = [this](const std::unique_ptr<Context>& context) {
    return context->exchange != nullptr && !context->has_memory && context.get() != reading_;
  };
  if (role() == Role::server && std::ranges::any_of(contexts_, awaits_memory)) {
    // Closing would drop those calls. A later flush resumes reading, and finds the end again.
    paused_ = peer_closed_ = true;
    update_watch();
  } else {
    // A socket that is closed with data unread sends a reset, so it does not come here.
    const bool unacknowledged = has_unacknowledged(socket_.get());
    peer_read_all_ = calls_in_ == 0 && !unacknowledged;
    // A peer that closed without taking the end of our stream may have missed calls.
    fail(half_closed_ && unacknowledged ? EPIPE : 0);
  }
}

// A trickle is no progress, and nor is any input while replies are stuck: either would let a peer
// hold memory for ever.
void TcpConnection::note_input(size_t size) {
  input_since_progress_ += size;
  if (input_since_progress_ >= min_input_progress && output_.empty()) {
    input_since_progress_ = 0;
    made_progress();
  }
}

void TcpConnection::parse() {
  while (is_open() && !paused_) {
    const Input::Event event = input_.parse();
    if (event == Input::Event::need_more) {
      break;
    }
    if (event == Input::Event::record_started) {
      start_record();
    } else if (event == Input::Event::record_complete) {
      end_record();
    } else {
      close(fmt::format("the peer sent a record over the payload limit of {}",
                        size_text(host().options().max_payload)),
            true);
    }
  }
  update_watch();
}

void TcpConnection::start_record() {
  const auto head = rpc::peek(input_.head());
  if (!head || (head->type != rpc::MsgType::call && head->type != rpc::MsgType::reply)) {
    close("the peer does not speak RPC over TCP; check that both ends use tcp://", true);
    return;
  }
  if (head->type == rpc::MsgType::call) {
    start_call();
    return;
  }
  reading_ = pending_.find(head->xid);
  if (reading_ == nullptr || !reading_->started) {
    reading_ = nullptr;
    input_.discard();
    return;
  }
  const std::span<std::byte> target = reading_->request->reply_buffer.ensure(input_.size_bound());
  if (target.empty()) {
    close("there is no memory for a reply", true);
  } else {
    input_.place(target.data());
  }
}

void TcpConnection::start_call() {
  const TransportOptions& options = host().options();
  if (turns_away(input_.head())) {
    input_.discard();
    return;
  }
  if (calls_in_ == options.credits) {
    paused_ = true;
    return;
  }
  ++calls_in_;
  reading_ = &take_context();
  if (!reading_->buffers) {
    reading_->buffers = std::make_unique_for_overwrite<std::byte[]>(2 * small_message);
  }
  reading_->exchange = &open_exchange(*reading_);
  const size_t size = input_.size_bound();
  // A small call is read first, since its arguments may bound its reply.
  const bool is_small = size <= small_message;
  reading_->has_memory = !is_small && reserve_for(*reading_, input_.head(), size);
  if (reading_->has_memory || is_small) {
    place_call();
  } else {
    paused_ = awaiting_memory_ = true;
  }
}

bool TcpConnection::reserve_for(Context& context, Bytes head, size_t argument_size) {
  return reserve(*context.exchange, head, argument_size,
                 {&context.buffers[small_message], small_message}, SIZE_MAX);
}

void TcpConnection::place_call() {
  const Block* block = reading_->exchange->blocks[Reservation::arguments];
  input_.place(block != nullptr ? block->bytes.data() : reading_->buffers.get());
}

void TcpConnection::reserved(Exchange& exchange) {
  Context& context = *static_cast<Context*>(exchange.context);
  context.has_memory = true;
  if (peer_closed_) {
    flush_.schedule(host().loop());
  }
  if (&context != reading_) {
    deliver(context);
  } else if (std::exchange(awaiting_memory_, false)) {
    place_call();
    flush_.schedule(host().loop());
  }
}

void TcpConnection::deliver(Context& context) {
  context.delivered = true;
  host().deliver(*context.exchange);
}

void TcpConnection::end_record() {
  Context* const context = std::exchange(reading_, nullptr);
  const Bytes record = context != nullptr ? input_.record() : Bytes{};
  input_.next_record();
  note_input(min_input_progress);
  counters().add(Counter::inline_bytes, record.size());
  if (context == nullptr) {
    host().counters().add(Counter::dropped_messages);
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
  const std::span<const iovec> parts = std::span(context.parts).subspan(context.next_part);
  size_t size = 0;
  for (const iovec& part : parts) {
    size += part.iov_len;
  }
  const std::span<std::byte> copy = context.remainder.ensure(size);
  if (copy.size() != size) {
    return false;
  }
  std::byte* out = copy.data();
  for (const iovec& part : parts) {
    out = std::copy_n(static_cast<const std::byte*>(part.iov_base), part.iov_len, out);
  }
  context.parts.assign(1, {copy.data(), size});
  context.next_part = 0;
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
    counters().add(Counter::inline_bytes, output_.push(context, exchange.reply_pieces));
  }
  flush_.schedule(host().loop());
}

void TcpConnection::send_requests() {
  while (!unsent().empty() && calls_out_ < host().options().credits) {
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
    host().counters().add(Counter::calls_sent);
    counters().add(Counter::inline_bytes, output_.push(context, context.request->pieces));
    flush_.schedule(host().loop());
  }
}

bool TcpConnection::withdraw(Request& request) {
  Context& context = *static_cast<Context*>(request.context);
  if (context.started && context.Record::is_linked()) {
    return false;
  }
  if (reading_ == &context) {
    reading_ = nullptr;
    input_.discard();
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
  const ssize_t size = output_.write(socket_.get());
  const int error = errno;
  if (size > 0) {
    made_progress();
  }
  while (Record* record = output_.take_written()) {
    written(static_cast<Context&>(*record));
  }
  if (size < 0) {
    // A peer may have answered before it closed.
    while (calls_out_ != 0 && is_open() && !paused_ && read()) {
    }
    fail(error);
    return;
  }
  if (paused_ && !awaiting_memory_) {
    paused_ = false;
    parse();
  }
  update_watch();
  check_drained();
}

void TcpConnection::written(Context& context) {
  if (context.exchange != nullptr) {
    end_exchange(context);
  } else if (context.request == nullptr) {
    context.remainder = {};
    end_call_out(context);
  } else if (context.request->one_way) {
    take_reply(context, {});
  }
}

void TcpConnection::update_watch() {
  if (is_open()) {
    // A flush that is due will find out whether the socket is full.
    const bool blocked = !output_.empty() && !flush_.is_linked();
    const uint32_t while_paused = peer_closed_ ? 0 : uint32_t{EPOLLRDHUP};
    watch_->want((paused_ ? while_paused : EPOLLIN) | (blocked ? uint32_t{EPOLLOUT} : 0));
    // While paused, the replies to our own calls are stuck behind the peer's.
    await_peer(!output_.empty() || (paused_ ? calls_out_ != 0 : input_.in_record()));
  }
}

TcpConnection::Context& TcpConnection::take_context() {
  if (free_contexts_.empty()) {
    return *contexts_.emplace_back(std::make_unique<Context>());
  }
  return static_cast<Context&>(take_front(free_contexts_));
}

void TcpConnection::end_exchange(Context& context) {
  --calls_in_;
  context.Record::unlink();
  free_contexts_.push_front(context);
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
    flush_.schedule(host().loop());
  }
}

// No reply confirms a one-way call, but a peer closes only after it has read to the end. Closing
// first would also answer any late reply with a reset, and the peer would drop what it has not
// read.
void TcpConnection::finish_sending() {
  if (!sent_one_way_ || !output_.empty()) {
    return;
  }
  if (pollfd closed{socket_.get(), POLLRDHUP, 0}; poll(&closed, 1, 0) > 0) {
    fail(EPIPE);
  } else {
    half_closed_ = true;
    shutdown(socket_.get(), SHUT_WR);
  }
}

// A call that met the closed socket would cause a reset, and that would discard unsent replies.
bool TcpConnection::is_busy() const {
  if (half_closed_) {
    return true;
  }
  if (output_.empty() && has_unacknowledged(socket_.get())) {
    drain_check_.start(host().loop(), drain_check_period);
    return true;
  }
  return !output_.empty();
}

void TcpConnection::shut_down() { tear_down_.schedule(host().loop()); }

void TcpConnection::tear_down() {
  watch_.reset();
  socket_.reset();
  for (const std::unique_ptr<Context>& context : contexts_) {
    if (context->request != nullptr) {
      abort(end_request(*context));
    } else if (context->exchange != nullptr && !context->delivered) {
      end_exchange(*context);
    }
  }
  stopped();
}

}  // namespace rdmarpc::xprt::tcp
