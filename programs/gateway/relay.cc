#include "programs/gateway/relay.h"

#include "base/log.h"
#include "svc/shards/peer_state.h"

namespace rdmarpc::gateway {
namespace {

BoundedLog relay_log;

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
      loop_(client.shard().loop()),
      options_(client.shard().options()),
      client_(&client),
      dial_(*upstream_, loop_, options_, ClientProof(peer), std::bind_front(&Relay::dialled, this)),
      advance_([this] { advance(); }),
      deadline_([this] { check_deadline(); }),
      stream_(*this, loop_, advance_, xprt::max_message_size(options_),
              xprt::tcp::RecordStream::WhenPeerCloses::fail),
      callbacks_(peer.state<Backchannel>(), std::bind_front(&Relay::return_callback, this)) {
  loop_.add(*this);
}

void Relay::forward(Call call) {
  if (state_ == State::closed) {
    call.close_connection("its upstream has closed the connection");
    return;
  }
  // One reply answers a call and its retransmissions. Two different calls with one xid could get
  // each other's reply.
  if (pending_.clashes_with(call)) {
    client_->close("it has two different calls in flight with one xid", true);
    call.close_connection({});
    return;
  }
  const PendingCall& pending = pending_.add(std::move(call), loop_.now(), stream_.output());
  upstream_->count(loop_, [](Traffic& traffic) {
    ++traffic.calls;
    ++traffic.pending_calls;
  });
  if (!deadline_.running()) {
    deadline_.start(loop_, time_left(pending));
  }
  advance_.schedule(loop_);
}

void Relay::client_left() {
  client_ = nullptr;
  if (self_) {
    advance_.schedule(loop_);
  }
}

void Relay::shut_down() {
  close();
  advance_.cancel();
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
  if (!socket) {
    fail(error);
    return;
  }
  stream_.adopt(std::move(socket));
  try {
    stream_.start();
  } catch (const Error& refusal) {
    fail(refusal.what());
    return;
  }
  state_ = State::open;
  upstream_->count(loop_, [](Traffic& traffic) { ++traffic.connections; });
  advance_.schedule(loop_);
}

void Relay::advance() {
  if (client_ == nullptr && state_ != State::closed) {
    drop_unwanted_calls();
    if (pending_.oldest_wanted() == nullptr) {
      linger();
    }
  }
  if (state_ == State::fresh && client_ != nullptr) {
    connect();
  }
  if (state_ == State::open) {
    if (const int error = stream_.write(); error != 0) {
      stream_failed(error);
    }
  }
  stream_.resume();
  stream_.update_watch();
  if (state_ == State::closed && callbacks_.with_client() == 0 && self_) {
    advance_.cancel();
    ShutdownHook::unlink();
    loop_.post([last = std::move(self_)] {});
  }
}

void Relay::peer_violated(xprt::tcp::RecordStream::Violation violation) {
  if (violation == xprt::tcp::RecordStream::Violation::not_rpc) {
    fail("it does not speak RPC over TCP; check the port");
  } else {
    fail(fmt::format("it sent a record over the payload limit of {}; raise that, or lower its own",
                     size_text(options_.max_payload)));
  }
}

void Relay::start_record(const rpc::MessageHead& head) {
  if (head.type == rpc::MsgType::reply) {
    // If a call was sent twice, its second reply may match no pending call.
    answered_ = pending_.find(head.xid);
    const bool is_due = answered_ != nullptr && answered_->record.started;
    reading_ = is_due ? Reading::reply : Reading::nothing;
    if (is_due && answered_->call) {
      Call& call = answered_->call;
      stream_.input().place(call.buffer(call.message_room()));
    } else {
      stream_.input().discard();
    }
  } else if (client_ == nullptr) {
    stream_.input().discard();
  } else if (callbacks_.full()) {
    stream_.pause();
  } else {
    reading_ = Reading::callback;
    stream_.input().place(callbacks_.begin(stream_.input().size_bound()));
  }
}

void Relay::end_record() {
  const Reading reading = std::exchange(reading_, Reading::nothing);
  if (reading == Reading::reply) {
    take_reply(*answered_);
  } else if (reading == Reading::callback && client_ != nullptr) {
    if (stream_.input().is_discarding()) {
      report_fault("there is no memory for its callback");
    } else if (stream_.input().record().size() % 4 != 0) {
      report_fault("it sent a malformed callback");
    } else {
      upstream_->count(loop_, [](Traffic& traffic) { ++traffic.callbacks; });
      callbacks_.send(*client_, stream_.input().record());
    }
  }
  stream_.input().next_record();
}

void Relay::take_reply(PendingCall& first) {
  const std::optional<Bytes> reply =
      stream_.input().is_discarding() ? std::nullopt : std::optional(stream_.input().record());
  // Retransmissions go first: they copy the reply out of the first call's memory.
  const bool is_repeated = pending_.release_xid(first);
  for (auto next = pending_.begin(); is_repeated && next != pending_.end();) {
    PendingCall& repeat = *next++;
    if (repeat.xid != first.xid || &repeat == &first) {
      continue;
    }
    if (!first.takes_same_reply(repeat)) {
      repeat.is_reply_optional = true;
    } else if (!answer(repeat, reply)) {
      give_up(first);
      return;
    }
  }
  answer(first, reply);
}

// `reply` is absent if it did not fit. Returns false if the reply is malformed.
bool Relay::answer(PendingCall& pending, std::optional<Bytes> reply) {
  pending_.take_off_output(pending);
  Call& call = pending.call;
  const Walk walk =
      call && reply ? cutter_.cut(call.header(), call.chunks().write.size(), *reply) : Walk::lost;
  if (walk == Walk::malformed) {
    report_fault(fmt::format("it sent a malformed reply to program {} version {} procedure {}",
                             call.header().program, call.header().version,
                             call.header().procedure));
    give_up(pending);
    return false;
  }
  upstream_->answered();
  upstream_->count(loop_,
                   [&](Traffic& traffic) { traffic.latency.add(loop_.now() - pending.since); });
  Call answered = std::move(call);
  remove(pending);
  if (walk == Walk::done) {
    answered.reply_encoded(cutter_.pieces());
  } else if (answered) {
    answered.fail_chunks();
  }
  if (client_ == nullptr) {
    advance_.schedule(loop_);
  }
  return true;
}

void Relay::return_callback(xprt::tcp::Record& record, std::span<const xdr::Piece> reply,
                            bool genuine) {
  if (state_ == State::open && !reply.empty()) {
    stream_.output().push(record, reply);
    upstream_->count(loop_, [&](Traffic& traffic) { traffic.callback_replies += genuine ? 1 : 0; });
  }
  advance_.schedule(loop_);
}

void Relay::remove(PendingCall& pending) {
  pending_.remove(pending);
  upstream_->count(loop_, [](Traffic& traffic) { --traffic.pending_calls; });
}

// The call's reply is discarded, should it still come.
void Relay::give_up(PendingCall& pending) {
  pending_.take_off_output(pending);
  if (reading_ == Reading::reply && answered_ == &pending) {
    stream_.input().discard();
    reading_ = Reading::nothing;
  }
  Call call = std::move(pending.call);
  remove(pending);
  if (call) {
    call.close_connection({});
  }
  advance_.schedule(loop_);
}

// A call that has not been sent is dropped, since it could overtake its own retransmission, and
// calls after that.
void Relay::drop_unwanted_calls() {
  for (auto next = pending_.begin(); next != pending_.end();) {
    PendingCall& pending = *next++;
    const bool sent = pending.record.started;
    if (!pending.call || (sent && pending.call.is_reply_kept())) {
      continue;
    }
    pending_.take_off_output(pending);
    if (reading_ == Reading::reply && answered_ == &pending) {
      stream_.input().discard();
    }
    pending.call.close_connection({});
    if (!sent) {
      remove(pending);
    }
  }
}

// Nobody waits for what is pending. An upstream drops a half-written call with its connection.
void Relay::linger() {
  if (pending_.empty() || pending_.has_unwritten_copy() ||
      (!lingering_ && !upstream_->start_lingering())) {
    close();
  } else if (!std::exchange(lingering_, true)) {
    pending_.free_copy();
    deadline_.start(loop_, options_.stall_timeout);
  }
}

Duration Relay::time_left(const PendingCall& pending) const {
  return pending.since + upstream_->reply_timeout() - loop_.now();
}

void Relay::check_deadline() {
  if (lingering_) {
    close();
    return;
  }
  for (PendingCall* oldest = pending_.oldest_wanted(); oldest != nullptr;
       oldest = pending_.oldest_wanted()) {
    if (const Duration left = time_left(*oldest); left.count() > 0) {
      deadline_.start(loop_, left);
      return;
    }
    if (!oldest->is_reply_optional) {
      report_fault(fmt::format("it has left a call unanswered for {} ms",
                               in_ms(loop_.now() - oldest->since)));
    } else if (client_ != nullptr) {
      // Only closing the connection frees the credit that the unanswered call holds.
      client_->close("a retransmission got no reply of its own", false);
    }
    give_up(*oldest);
    drop_unwanted_calls();
  }
}

// Servers close idle connections. The client must still notice, to bind its backchannel again,
// but first it gets the replies that are on their way.
void Relay::stream_failed(int error) {
  const std::string why = error == 0 ? "it closed the connection" : errno_text(error);
  if (!std::ranges::all_of(pending_, &PendingCall::is_reply_optional) ||
      (error != 0 && error != ECONNRESET)) {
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

// While the upstream's stream can still be parsed, closing the client's connection is enough.
// Closing the upstream's too would lose the replies to changes that have run.
void Relay::report_fault(const std::string& why) {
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
  report_fault(why);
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
  stream_.close();
  dial_.cancel();
  deadline_.cancel();
  while (!pending_.empty()) {
    PendingCall& pending = *pending_.begin();
    pending.record.unlink();
    remove(pending);
    if (pending.call) {
      pending.call.close_connection({});
    }
  }
  advance_.schedule(loop_);
}

}  // namespace rdmarpc::gateway
