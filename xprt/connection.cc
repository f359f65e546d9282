#include "xprt/connection.h"

#include "base/log.h"

namespace rdmarpc::xprt {
namespace {

size_t pool_bytes(const Exchange& exchange) {
  size_t bytes = 0;
  for (const size_t size : exchange.sizes) {
    bytes += size == 0 ? 0 : block_size(size_class_for(size));
  }
  return bytes;
}

}  // namespace

void Exchange::granted() {
  if (connection->is_open()) {
    connection->prepare_blocks(*this);
    connection->reserved(*this);
  }
}

void Exchange::denied(const std::string& reason) { connection->close(reason, true); }

Connection::Connection(Placement placement, Role role, std::string_view scheme, const Address& peer)
    : host_(*placement.host),
      quota_(std::move(placement.quota)),
      role_(role),
      scheme_(scheme),
      peer_address_(peer),
      counters_(host_.counters()),
      admit_([this] { admit_over_quota(); }),
      quota_waiter_(std::make_shared<ClientQuota::Waiter>(ClientQuota::Waiter{host_.loop(), &admit_})),
      life_timer_([this] { check_handshake_or_idle(); }),
      stall_timer_([this] { check_stall(); }) {}

void Connection::start() {
  life_timer_.start(host_.loop(), host_.options().handshake_timeout);
  begin();
}

void Connection::established() {
  state_ = State::established;
  was_established_ = true;
  active_at_ = host_.loop().now();
  life_timer_.cancel();
  if (role_ == Role::server && host_.options().idle_timeout.count() != 0) {
    life_timer_.start(host_.loop(), host_.options().idle_timeout);
  }
  host_.counters().add(Counter::connections_opened);
  host_.established(*this);
  if (is_open() && !unsent_.empty()) {
    send_requests();
  }
}

void Connection::drain(std::string reason) {
  draining_ = true;
  drain_reason_ = std::move(reason);
  if (state_ == State::established) {
    finish_sending();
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
  life_timer_.cancel();
  stall_timer_.cancel();
  admit_.cancel();
  quota_->leave(quota_waiter_);
  host_.counters().add(Counter::connections_closed, was_established_ ? 1 : 0);
  host_.counters().add(Counter::connection_faults, fault ? 1 : 0);
  shut_down();
  host_.closing(*this);
}

void Connection::stopped() {
  while (!unsent_.empty()) {
    abort(take_front(unsent_));
  }
  if (arena_ != nullptr) {
    host_.memory().close(*std::exchange(arena_, nullptr));
  }
  state_ = State::closed;
  const bool finished = exchanges_ == 0;
  host_.closed(*this);
  if (finished) {
    host_.finished(*this);
  }
}

void Connection::use_domain(const std::shared_ptr<MemoryDomain>& domain) {
  arena_ = &host_.memory().open(domain);
}

bool Connection::reserve(Exchange& exchange, Bytes head, size_t argument_size,
                         std::span<std::byte> own_space, size_t offer) {
  size_t reply_size = offer;
  if (offer > own_space.size()) {
    reply_size = std::min({offer, host_.reply_bound(head), max_message_size(host_.options())});
  }
  exchange.space_is_offer = reply_size == offer;
  reply_size = std::max(reply_size, rpc::max_error_reply_size);
  exchange.reply_space = own_space;
  exchange.sizes = {argument_size, reply_size > own_space.size() ? reply_size : 0};
  if (argument_size == 0 && exchange.sizes[Reservation::reply] == 0) {
    return true;
  }
  if (over_quota_.empty() && take_quota(exchange)) {
    return claim(exchange);
  }
  host_.counters().add(Counter::pool_waits);
  over_quota_.push_back(exchange);
  return false;
}

bool Connection::take_quota(Exchange& exchange) {
  const size_t bytes = pool_bytes(exchange);
  // Nothing would wake a share's waiters when a lowered budget is restored.
  const size_t budget = host_.memory().pool().full_budget();
  const bool taken = claims_ == 0 ? quota_->take_first(bytes, budget, quota_waiter_)
                                  : quota_->take_more(bytes, budget, quota_waiter_);
  exchange.quota_bytes = taken ? bytes : 0;
  return taken;
}

bool Connection::claim(Exchange& exchange) {
  ++claims_;
  if (!host_.memory().reserve(*arena_, exchange)) {
    return false;
  }
  prepare_blocks(exchange);
  return true;
}

void Connection::prepare_blocks(Exchange& exchange) {
  if (Block* block = exchange.blocks[Reservation::arguments]) {
    block->zero_tail = 0;
  }
  if (Block* block = exchange.blocks[Reservation::reply]) {
    const size_t limit = max_message_size(host_.options());
    exchange.reply_space = block->bytes.last(std::min(block->bytes.size(), limit & ~size_t{3}));
  }
}

void Connection::admit_over_quota() {
  while (is_open() && !over_quota_.empty() &&
         take_quota(static_cast<Exchange&>(over_quota_.front()))) {
    auto& exchange = static_cast<Exchange&>(take_front(over_quota_));
    if (claim(exchange)) {
      reserved(exchange);
    }
  }
}

void Connection::close_for(Exchange& exchange) {
  // A drain closes it anyway, and without losing the other replies.
  if (!is_draining()) {
    close(std::move(exchange.close_reason), false);
  }
}

void Connection::release_blocks(Exchange& exchange) {
  quota_->give_back(std::exchange(exchange.quota_bytes, 0));
  --claims_;
  host_.memory().release(exchange);
  if (is_open() && !over_quota_.empty()) {
    admit_.schedule(host_.loop());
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
  active_at_ = host_.loop().now();
  host_.counters().add(Counter::replies_received, status.ok() ? 1 : 0);
  request.complete(std::move(status));
}

void Connection::abort(Request& request) {
  const auto code = was_established_ ? Status::Code::connection_lost : Status::Code::cannot_connect;
  complete(request, {.code = code, .detail = close_reason_, .cause = close_cause_});
}

void Connection::await_peer(bool waiting) {
  if (waiting && !awaiting_peer_ && is_open()) {
    made_progress();
    if (!stall_timer_.running()) {
      stall_timer_.start(host_.loop(), host_.options().stall_timeout);
    }
  }
  awaiting_peer_ = waiting;
}

void Connection::check_stall() {
  if (!awaiting_peer_) {
    return;
  }
  const auto limit = host_.options().stall_timeout;
  const Duration left = progress_at_ + limit - host_.loop().now();
  if (left > Duration::zero()) {
    stall_timer_.start(host_.loop(), left);
  } else {
    time_out("a transfer made no progress", limit);
  }
}

void Connection::check_handshake_or_idle() {
  if (state_ == State::connecting) {
    time_out("the handshake got no answer", host_.options().handshake_timeout);
    return;
  }
  const auto limit = host_.options().idle_timeout;
  const bool busy = exchanges_ != 0 || requests_ != 0;
  const Duration left = busy ? limit : active_at_ + limit - host_.loop().now();
  if (left > Duration::zero()) {
    life_timer_.start(host_.loop(), left);
  } else {
    close("idle", false);
  }
}

void Connection::time_out(std::string_view what, std::chrono::milliseconds limit) {
  host_.counters().add(Counter::timeouts);
  close(fmt::format("{} for {} ms; check the peer, the route to it and that both ends use {}://",
                    what, limit.count(), scheme_),
        true, ETIMEDOUT);
}

}  // namespace rdmarpc::xprt
