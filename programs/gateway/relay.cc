#include "programs/gateway/relay.h"

#include "base/log.h"
#include "svc/shards/peer_state.h"
#include "xprt/net/socket.h"

namespace rdmarpc::gateway {
namespace {

// Then other connections get their turn.
constexpr int reads_per_turn = 4;

BoundedLog relay_log;

// RPCSEC_GSS signs, and may wrap, each transmission anew.
bool is_retransmission(const Call& first, const Call& second) {
  const size_t size =
      first.header().credential.flavor == AuthFlavor::rpcsec_gss ? rpc::call_head_size : SIZE_MAX;
  const auto start = [size](Bytes message) {
    return message.first(std::min(size, message.size()));
  };
  return std::ranges::equal(start(first.message()), start(second.message()));
}

// An RPCSEC_GSS reply is signed for the sequence number in its call's credential.
bool takes_same_reply(const Call& first, const Call& second) {
  return !first || !second ||
         std::ranges::equal(first.header().credential.body, second.header().credential.body);
}

int64_t in_ms(Duration duration) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
}

}  // namespace

std::shared_ptr<Relay> Relay::open(std::shared_ptr<Upstream> upstream, const Peer& peer) {
  xprt::Connection* const client = svc::PeerState::of(peer)->open_connection;
  if (client == nullptr) {
    return nullptr;
  }
  auto relay = std::make_shared<Relay>(std::move(upstream), *client, peer);
  relay->self_ = relay;
  return relay;
}

Relay::Relay(std::shared_ptr<Upstream> upstream, xprt::Connection& client, const Peer& peer)
    : upstream_(std::move(upstream)),
      loop_(client.host().loop()),
      options_(client.host().options()),
      client_(&client),
      dial_(*upstream_, loop_, options_, ClientProof(peer), std::bind_front(&Relay::dialled, this)),
      tend_([this] { tend(); }),
      deadline_([this] { check_deadline(); }),
      input_(xprt::max_message_size(options_)),
      callbacks_(peer.state<Backchannel>(), std::bind_front(&Relay::return_callback, this)) {
  loop_.add(*this);
}

void Relay::forward(Call call) {
  if (state_ == State::closed) {
    call.close_connection("its upstream has closed the connection");
    return;
  }
  const CallHeader& header = call.header();
  // One reply answers a call and its retransmissions. With two calls, it could be the other's.
  if (const Pending* twin = by_xid_.find(header.xid);
      twin != nullptr && !is_retransmission(twin->call, call)) {
    client_->close("it has two different calls in flight with one xid", true);
    call.close_connection({});
    return;
  }
  Pending& pending = free_.empty() ? entries_.emplace_back() : take_front(free_);
  pending.xid = header.xid;
  pending.since = loop_.now();
  pending.is_spare = false;
  // From the copy that was routed: on an iWARP device the client can still change the message.
  xdr::Encoder encoder(pending.head);
  encoder(header.xid, rpc::MsgType::call, rpc::rpc_version, header.program, header.version,
          header.procedure);
  const std::array pieces{xdr::Piece{pending.head},
                          xdr::Piece{call.message().subspan(pending.head.size())}};
  output_.push(pending.record, pieces);
  pending.call = std::move(call);
  by_xid_.insert(pending);
  by_age_.push_back(pending);
  upstream_->count(loop_, [](Traffic& traffic) {
    ++traffic.calls;
    ++traffic.pending_calls;
  });
  if (!deadline_.running()) {
    deadline_.start(loop_, time_left(pending));
  }
  tend_.schedule(loop_);
}

void Relay::client_left() {
  client_ = nullptr;
  if (self_) {
    tend_.schedule(loop_);
  }
}

void Relay::shut_down() {
  close();
  tend_.cancel();
  const std::shared_ptr<Relay> last = std::move(self_);
}

void Relay::connect() {
  state_ = State::connecting;
  // A route that leads back to this server shows here, when the forwarded call arrives again.
  if (!client_->traits().is_rdma &&
      std::ranges::count(upstream_->addresses(), client_->local_address()) != 0) {
    fail("that is this server's own listener; forward to the upstream's port");
  } else {
    dial_.start();
  }
}

void Relay::dialled(Fd socket, const std::string& error) {
  socket_ = std::move(socket);
  if (!socket_) {
    fail(error);
    return;
  }
  try {
    watch_.emplace(loop_, socket_.get(), std::bind_front(&Relay::on_events, this),
                   Watch::Kind::stream);
  } catch (const Error& refusal) {
    fail(refusal.what());
    return;
  }
  state_ = State::open;
  upstream_->count(loop_, [](Traffic& traffic) { ++traffic.connections; });
  tend_.schedule(loop_);
}

bool Relay::on_events(uint32_t events) {
  if ((events & EPOLLOUT) != 0) {
    tend_.schedule(loop_);
  }
  if (paused_ && (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0) {
    dropped(xprt::socket_error(socket_.get()));
  }
  return (events != EPOLLOUT && read()) || events != EPOLLIN;
}

void Relay::tend() {
  if (client_ == nullptr && state_ != State::closed) {
    drop_unwanted_calls();
    if (oldest_wanted() == nullptr) {
      linger();
    }
  }
  if (state_ == State::fresh && client_ != nullptr) {
    connect();
  }
  if (state_ == State::open) {
    write();
  }
  if (state_ == State::open && std::exchange(paused_, false)) {
    parse();
  }
  update_watch();
  if (state_ == State::closed && callbacks_.with_client() == 0 && self_) {
    tend_.cancel();
    ShutdownHook::unlink();
    loop_.post([last = std::move(self_)] {});
  }
}

void Relay::write() {
  const ssize_t written = output_.write(socket_.get());
  const int error = errno;
  while (output_.take_written() != nullptr) {
  }
  if (written < 0) {
    dropped(error);
  }
}

void Relay::update_watch() {
  if (state_ == State::open) {
    // A tend() that is due will find out whether the socket is full.
    const bool blocked = !output_.empty() && !tend_.is_linked();
    watch_->want((paused_ ? EPOLLRDHUP : EPOLLIN) | (blocked ? uint32_t{EPOLLOUT} : 0));
  }
}

bool Relay::read() {
  for (int round = 0; round < reads_per_turn && state_ == State::open && !paused_; ++round) {
    const xprt::tcp::Input::Received received = input_.receive(socket_.get());
    if (received.size < 0 && (errno == EAGAIN || errno == EINTR)) {
      return round != 0;
    }
    if (received.size <= 0) {
      dropped(received.size == 0 ? 0 : errno);
      break;
    }
    parse();
    update_watch();
    if (!received.filled) {
      break;
    }
  }
  return true;
}

void Relay::parse() {
  using Event = xprt::tcp::Input::Event;
  while (state_ == State::open && !paused_) {
    const Event event = input_.parse();
    if (event == Event::need_more) {
      return;
    }
    if (event == Event::record_started) {
      start_record();
    } else if (event == Event::record_complete) {
      end_record();
    } else {
      fail(
          fmt::format("it sent a record over the payload limit of {}; raise that, or lower its own",
                      size_text(options_.max_payload)));
    }
  }
}

void Relay::start_record() {
  const auto head = rpc::peek(input_.head());
  if (!head || (head->type != rpc::MsgType::call && head->type != rpc::MsgType::reply)) {
    fail("it does not speak RPC over TCP; check the port");
  } else if (head->type == rpc::MsgType::reply) {
    // There is no call for a second reply to one that was sent twice.
    answered_ = by_xid_.find(head->xid);
    const bool is_due = answered_ != nullptr && answered_->record.started;
    reading_ = is_due ? Reading::reply : Reading::nothing;
    if (is_due && answered_->call) {
      Call& call = answered_->call;
      input_.place(call.buffer(call.message_room()));
    } else {
      input_.discard();
    }
  } else if (client_ == nullptr) {
    input_.discard();
  } else if (callbacks_.full()) {
    paused_ = true;
  } else {
    reading_ = Reading::callback;
    input_.place(callbacks_.begin(input_.size_bound()));
  }
}

void Relay::end_record() {
  const Reading reading = std::exchange(reading_, Reading::nothing);
  if (reading == Reading::reply) {
    take_reply(*answered_);
  } else if (reading == Reading::callback && client_ != nullptr) {
    if (input_.is_discarding()) {
      blame("there is no memory for its callback");
    } else if (input_.record().size() % 4 != 0) {
      blame("it sent a malformed callback");
    } else {
      upstream_->count(loop_, [](Traffic& traffic) { ++traffic.callbacks; });
      callbacks_.send(*client_, input_.record());
    }
  }
  input_.next_record();
}

void Relay::take_reply(Pending& first) {
  const std::optional<Bytes> reply =
      input_.is_discarding() ? std::nullopt : std::optional(input_.record());
  // Retransmissions go first: they copy the reply out of the first call's memory.
  xprt::XidTable<Pending>::erase(first);
  const bool has_twins = by_xid_.find(first.xid) != nullptr;
  for (auto next = by_age_.begin(); has_twins && next != by_age_.end();) {
    Pending& twin = *next++;
    if (twin.xid != first.xid || &twin == &first) {
      continue;
    }
    if (!takes_same_reply(first.call, twin.call)) {
      twin.is_spare = true;
    } else if (!answer(twin, reply)) {
      give_up(first);
      return;
    }
  }
  answer(first, reply);
}

// `reply` is absent if it did not fit. It returns false if it is malformed.
bool Relay::answer(Pending& pending, std::optional<Bytes> reply) {
  take_off_output(pending);
  Call& call = pending.call;
  const Walk walk =
      call && reply ? cutter_.cut(call.header(), call.chunks().write.size(), *reply) : Walk::lost;
  if (walk == Walk::malformed) {
    blame(fmt::format("it sent a malformed reply to program {} version {} procedure {}",
                      call.header().program, call.header().version, call.header().procedure));
    give_up(pending);
    return false;
  }
  upstream_->answered();
  upstream_->count(loop_,
                   [&](Traffic& traffic) { traffic.latency.add(loop_.now() - pending.since); });
  Call answered = std::move(call);
  retire(pending);
  if (walk == Walk::done) {
    answered.reply_encoded(cutter_.pieces());
  } else if (answered) {
    answered.fail_chunks();
  }
  if (client_ == nullptr) {
    tend_.schedule(loop_);
  }
  return true;
}

void Relay::return_callback(xprt::tcp::Record& record, std::span<const xdr::Piece> reply,
                            bool genuine) {
  if (state_ == State::open && !reply.empty()) {
    output_.push(record, reply);
    upstream_->count(loop_, [&](Traffic& traffic) { traffic.callback_replies += genuine ? 1 : 0; });
  }
  tend_.schedule(loop_);
}

// A record that has begun must be finished, though its call's memory is about to go. An upstream
// may well refuse a call before it has read all of it.
void Relay::take_off_output(Pending& pending) {
  xprt::tcp::Record& record = pending.record;
  if (record.is_linked() && record.started) {
    remainder_bytes_.clear();
    for (const iovec& part : std::span(record.parts).subspan(record.next_part)) {
      const auto* const bytes = static_cast<const std::byte*>(part.iov_base);
      remainder_bytes_.insert(remainder_bytes_.end(), bytes, bytes + part.iov_len);
    }
    remainder_.parts = {{remainder_bytes_.data(), remainder_bytes_.size()}};
    remainder_.next_part = 0;
    remainder_.swap_nodes(record);
  }
  record.unlink();
}

void Relay::retire(Pending& pending) {
  xprt::XidTable<Pending>::erase(pending);
  pending.ListHook<ByAge>::unlink();
  free_.push_front(pending);
  upstream_->count(loop_, [](Traffic& traffic) { --traffic.pending_calls; });
}

// The call's reply is discarded, should it still come.
void Relay::give_up(Pending& pending) {
  take_off_output(pending);
  if (reading_ == Reading::reply && answered_ == &pending) {
    input_.discard();
    reading_ = Reading::nothing;
  }
  Call call = std::move(pending.call);
  retire(pending);
  if (call) {
    call.close_connection({});
  }
  tend_.schedule(loop_);
}

// A call that has not been sent is dropped, since it could overtake its own retransmission, and
// calls after that.
void Relay::drop_unwanted_calls() {
  for (auto next = by_age_.begin(); next != by_age_.end();) {
    Pending& pending = *next++;
    const bool sent = pending.record.started;
    if (!pending.call || (sent && pending.call.is_reply_kept())) {
      continue;
    }
    take_off_output(pending);
    if (reading_ == Reading::reply && answered_ == &pending) {
      input_.discard();
    }
    pending.call.close_connection({});
    if (!sent) {
      retire(pending);
    }
  }
}

// Nobody waits for what is pending. An upstream drops a half-written call with its connection.
void Relay::linger() {
  if (by_age_.empty() || remainder_.is_linked() || (!lingering_ && !upstream_->start_lingering())) {
    close();
  } else if (!std::exchange(lingering_, true)) {
    remainder_bytes_ = std::vector<std::byte>();
    deadline_.start(loop_, options_.stall_timeout);
  }
}

Relay::Pending* Relay::oldest_wanted() {
  const auto found =
      std::ranges::find_if(by_age_, [](const Pending& each) { return bool(each.call); });
  return found != by_age_.end() ? &*found : nullptr;
}

Duration Relay::time_left(const Pending& pending) const {
  return pending.since + upstream_->reply_timeout() - loop_.now();
}

void Relay::check_deadline() {
  if (lingering_) {
    close();
    return;
  }
  for (Pending* oldest = oldest_wanted(); oldest != nullptr; oldest = oldest_wanted()) {
    if (const Duration left = time_left(*oldest); left.count() > 0) {
      deadline_.start(loop_, left);
      return;
    }
    if (!oldest->is_spare) {
      blame(fmt::format("it has left a call unanswered for {} ms",
                        in_ms(loop_.now() - oldest->since)));
    } else if (client_ != nullptr) {
      // Nothing else gives its credit back.
      client_->close("a retransmission got no reply of its own", false);
    }
    give_up(*oldest);
    drop_unwanted_calls();
  }
}

// Servers close idle connections. The client must still notice, to bind its backchannel again,
// but first it gets the replies that are on their way.
void Relay::dropped(int error) {
  const std::string why = error == 0 ? "it closed the connection" : errno_text(error);
  if (!std::ranges::all_of(by_age_, &Pending::is_spare) || (error != 0 && error != ECONNRESET)) {
    fail(why);
    return;
  }
  upstream_->ended(why, false, loop_.now());
  if (client_ != nullptr) {
    const std::string reason = fmt::format("upstream {}: {}", upstream_->url().to_string(), why);
    relay_log(LogLevel::info, "closing {}://{}: {}", client_->scheme(),
              client_->peer_address().to_string(), reason);
    client_->drain(reason);
  }
  close();
}

// This closes the client's connection but not the upstream's, which is enough while the stream is
// in step. Closing that too would lose the replies to changes that have run.
void Relay::blame(const std::string& why) {
  upstream_->ended(why, true, loop_.now());
  upstream_->count(loop_, [](Traffic& traffic) { ++traffic.failures; });
  const std::string reason = fmt::format("upstream {}: {}", upstream_->url().to_string(), why);
  if (client_ != nullptr) {
    client_->close(reason, true);
  } else {
    relay_log(LogLevel::warning, "{}", reason);
  }
}

void Relay::fail(const std::string& why) {
  blame(why);
  close();
}

void Relay::close() {
  const State old = std::exchange(state_, State::closed);
  if (old == State::closed) {
    return;
  }
  if (old == State::open) {
    upstream_->count(loop_, [](Traffic& traffic) { --traffic.connections; });
  }
  if (std::exchange(lingering_, false)) {
    upstream_->stop_lingering();
  }
  watch_.reset();
  socket_.reset();
  dial_.cancel();
  deadline_.cancel();
  while (!by_age_.empty()) {
    Pending& pending = by_age_.front();
    pending.record.unlink();
    retire(pending);
    if (pending.call) {
      pending.call.close_connection({});
    }
  }
  tend_.schedule(loop_);
}

}  // namespace rdmarpc::gateway
