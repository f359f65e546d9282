#include "xprt/connection.h"

#include "base/log.h"

namespace rdmarpc::xprt {

void Exchange::granted() {
  if (connection->is_open()) {
    connection->prepare_blocks(*this);
    std::exchange(is_late, false) ? connection->shard().parked_reply_has_memory(*this)
                                  : connection->reserved(*this);
  }
}

void Exchange::denied(const std::string& reason) { connection->close(reason, true); }

Connection::Connection(Placement placement, Role role, const TransportTraits& traits,
                       const Address& peer)
    : shard_(*placement.shard),
      role_(role),
      traits_(traits),
      peer_address_(peer),
      counters_(shard_.counters()),
      limit_slot_(std::move(placement.limit_slot)),
      admission_(shard_.memory(), shard_.loop(), shard_.counters(), std::move(placement.account)),
      timeouts_(
          shard_.loop(), shard_.options(), [this] { return exchanges_ != 0 || requests_ != 0; },
          [this](Timeouts::Kind kind) { time_out(kind); }) {}

void Connection::start() {
  timeouts_.start_handshake();
  begin();
}

void Connection::established() {
  state_ = State::established;
  was_established_ = true;
  timeouts_.established(role_ == Role::server);
  shard_.counters().add(Counter::connections_opened);
  shard_.established(*this);
  if (is_open() && !unsent_.empty()) {
    send_requests();
  }
}

void Connection::drain(std::string reason) {
  draining_ = true;
  drain_reason_ = std::move(reason);
  if (state_ == State::established) {
    begin_drain();
  }
  check_drained();
}

void Connection::check_drained() {
  if (draining_ && exchanges_ == 0 && (state_ != State::established || !is_busy())) {
    close(drain_reason_, false);
  }
}

void Connection::close(std::string reason, bool fault, int cause) {
  if (!is_open()) {
    return;
  }
  state_ = State::closing;
  close_reason_ = std::move(reason);
  close_cause_ = cause;
  failed_ = fault;
  timeouts_.stop();
  admission_.stop();
  shard_.counters().add(Counter::connections_closed, was_established_ ? 1 : 0);
  shard_.counters().add(Counter::connection_faults, fault ? 1 : 0);
  shut_down();
  shard_.closing(*this);
}

void Connection::stopped() {
  while (!unsent_.empty()) {
    abort(take_front(unsent_));
  }
  admission_.close_cache();
  limit_slot_.reset();
  state_ = State::closed;
  const bool finished = exchanges_ == 0;
  shard_.closed(*this);
  if (finished) {
    shard_.finished(*this);
  }
}

bool Connection::reserve(Exchange& exchange, Bytes head, size_t argument_size,
                         std::span<std::byte> own_space, size_t offer) {
  size_t reply_size = offer;
  if (offer > own_space.size()) {
    reply_size = std::min({offer, shard_.reply_bound(head), max_message_size(shard_.options())});
  }
  exchange.is_space_limited_by_requester = reply_size == offer;
  reply_size = std::max(reply_size, rpc::max_error_reply_size);
  exchange.reply_space = own_space;
  exchange.sizes = {argument_size, reply_size > own_space.size() ? reply_size : 0};
  if (argument_size == 0 && exchange.sizes[Reservation::reply] == 0) {
    return true;
  }
  exchange.head = head;
  exchange.own_space = own_space;
  exchange.is_late = false;
  if (!admission_.reserve(exchange, shard_.storage_domain(head))) {
    return false;
  }
  prepare_blocks(exchange);
  return true;
}

bool Connection::reserve_for_parked_reply(Exchange& exchange, size_t size) {
  admission_.release(exchange);
  exchange.reply_space = exchange.own_space;
  if (size <= exchange.own_space.size()) {
    return true;
  }
  exchange.sizes = {0, size};
  exchange.is_late = !admission_.reserve(exchange, 0);
  if (!exchange.is_late) {
    prepare_blocks(exchange);
  }
  return !exchange.is_late;
}

void Connection::prepare_blocks(Exchange& exchange) {
  if (Block* block = exchange.blocks[Reservation::arguments]) {
    block->zero_tail = 0;
  }
  if (Block* block = exchange.blocks[Reservation::reply]) {
    const size_t limit = max_message_size(shard_.options());
    exchange.reply_space = block->bytes.last(std::min(block->bytes.size(), limit & ~size_t{3}));
  }
}

void Connection::close_unless_draining(Exchange& exchange) {
  // A drain closes the connection anyway, and without losing the other replies.
  if (!is_draining()) {
    close(std::move(exchange.close_reason), false);
  }
}

void Connection::call(Request& request) {
  request.context = nullptr;
  unsent_.push_back(request);
  ++requests_;
  if (state_ == State::established) {
    send_requests();
  }
}

bool Connection::cancel(Request& request) {
  if (request.context != nullptr && !withdraw(request)) {
    close("a call timed out while the peer had access to its memory", true);
    return false;
  }
  request.unlink();
  --requests_;
  return true;
}

void Connection::complete(Request& request, Status status) {
  --requests_;
  timeouts_.note_activity();
  shard_.counters().add(Counter::replies_received, status.ok() ? 1 : 0);
  request.complete(std::move(status));
}

void Connection::abort(Request& request) {
  const auto code = was_established_ ? Status::Code::connection_lost : Status::Code::cannot_connect;
  complete(request, {.code = code, .detail = close_reason_, .cause = close_cause_});
}

void Connection::time_out(Timeouts::Kind kind) {
  if (kind == Timeouts::Kind::trim) {
    trim();
    return;
  }
  if (kind == Timeouts::Kind::idle) {
    close("idle", false);
    return;
  }
  const bool stalled = kind == Timeouts::Kind::stall;
  const auto limit = stalled ? shard_.options().stall_timeout : shard_.options().handshake_timeout;
  shard_.counters().add(Counter::timeouts);
  close(fmt::format("{} for {} ms; check the peer, the route to it and that both ends use {}://",
                    stalled ? "a transfer made no progress" : "the handshake got no answer",
                    limit.count(), scheme()),
        true, ETIMEDOUT);
}

}  // namespace rdmarpc::xprt
