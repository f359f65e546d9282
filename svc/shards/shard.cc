#include "svc/shards/shard.h"

#include "base/log.h"
#include "runtime/executor.h"
#include "svc/calls/dispatch.h"

namespace rdmarpc::svc {
namespace {

// A shard always keeps this many calls for reuse, and any more until they have been spare for a
// while.
constexpr size_t calls_kept = 128;
constexpr std::chrono::seconds spare_call_lifetime{2};
constexpr std::chrono::seconds reply_expiry_period{5};

BoundedLog fault_log;
BoundedLog traffic_log;

std::string name_of(const xprt::Connection& connection) {
  return fmt::format("{}://{}", connection.scheme(), connection.peer_address().to_string());
}

}  // namespace

Shard::Shard(std::shared_ptr<Engine> engine, unsigned index)
    : ShardContext(engine->transport, engine->pool, index, engine->environment),
      engine_(std::move(engine)),
      programs_(std::make_shared<ProgramTable>()),
      stats_(programs_->names().size()),
      reap_([this] { reap(); }),
      session_expiry_([this] { expire_sessions(); }),
      parked_(*this, engine_->heap->parked_reply_copies) {}

std::shared_ptr<Shard> Shard::make(std::shared_ptr<Engine> engine, unsigned index) {
  const std::shared_ptr<Shard> shard(new Shard(std::move(engine), index));
  shard->loop().set_executor(
      detail::ExecutorAccess::make(std::shared_ptr<Loop>(shard, &shard->loop())));
  return shard;
}

Shard::~Shard() {
  loop().close();
  // A Peer may outlive the engine, whose memory account a session's log uses.
  for (ConnectionEntry& entry : connections_) {
    entry.state->replay.reset();
  }
}

void Shard::set_programs(std::shared_ptr<const ProgramTable> programs) {
  // The old handlers are destroyed last: their destructors may answer calls.
  const std::shared_ptr<const ProgramTable> old = std::exchange(programs_, std::move(programs));
  stats_.resize(std::max(stats_.size(), programs_->names().size()));
  for (CallState& call : free_calls_) {
    call.programs = programs_;
  }
}

void Shard::adopt(std::unique_ptr<xprt::Connection> connection, Observer* observer,
                  xprt::PeerOrigin origin, bool denies_all_calls) {
  auto state = std::make_shared<PeerState>();
  state->shard = weak_from_this();
  state->max_payload = options().max_payload;
  state->address = connection->peer_address();
  state->traits = &connection->traits();
  state->origin = origin;
  state->denies_all_calls = denies_all_calls;
  state->open_connection = connection.get();
  if (!connection->traits().is_rdma) {
    state->stream = std::make_shared<StreamStatus>();
    state->stream->port = state->address.port();
  }

  connections_.push_front(
      {{}, std::move(connection), state, PeerState::handle(state), observer, loop().now(), {}});
  ConnectionEntry& entry = connections_.front();
  entry.place = connections_.begin();
  entry.connection->shard_entry = &entry;
  ++active_;
  entry.connection->start();
  if (draining_) {
    entry.connection->drain();
  }
}

void Shard::established(xprt::Connection& connection) {
  const ConnectionEntry& entry = entry_of(connection);
  entry.state->local_address = connection.local_address();
  entry.state->needs_registration = connection.needs_registration();
  traffic_log(LogLevel::debug, "{} connected, on shard {}", name_of(connection), loop().index());
  if (engine_->server) {
    engine_->server->events.add(Event::Kind::connected, entry.state->id(), name_of(connection));
  }
  if (entry.observer != nullptr) {
    entry.observer->established(connection);
  }
}

void Shard::closing(xprt::Connection& connection) {
  ConnectionEntry& entry = entry_of(connection);
  // A client logs no warning, since its failed calls report the reason in their Status.
  if (connection.failed() && connection.role() == xprt::Connection::Role::server) {
    fault_log(LogLevel::warning, "{} closed: {}", name_of(connection), connection.close_reason());
  } else {
    traffic_log(LogLevel::debug, "{} closed: {}", name_of(connection), connection.close_reason());
  }
  if (engine_->server) {
    engine_->server->events.add(connection.failed() ? Event::Kind::failed : Event::Kind::closed,
                                entry.state->id(), name_of(connection), connection.close_reason());
  }
  if (entry.observer != nullptr) {
    entry.observer->closing(connection);
  }
  entry.state->disconnect();
  if (connection.exchange_count() != 0) {
    parked_.drop_late(connection);
    watchdog_.check_soon();
  }
}

void Shard::closed(xprt::Connection& /*connection*/) { --active_; }

void Shard::finished(xprt::Connection& connection) {
  finished_.splice(finished_.end(), connections_, entry_of(connection).place);
  reap_.schedule(loop());
  if (const std::shared_ptr<ReplayPolicy> replay = std::move(state_of(connection).replay)) {
    replay->connection_finished();
  }
}

void Shard::reap() {
  finished_.clear();
  while (!sent_buffers_.empty()) {
    const Buffer last = std::move(sent_buffers_.back());
    sent_buffers_.pop_back();
  }
}

void Shard::expire_sessions() {
  end_sessions(*programs_, engine_->server->sessions.expire(loop().now()));
  if (const TimePoint next = engine_->server->sessions.next_expiry(); next != TimePoint::max()) {
    session_expiry_.start(loop(), next - loop().now());
  }
}

void Shard::schedule_reply_cache_expiry() {
  if (!reply_expiry_.running()) {
    reply_expiry_.start(loop(), reply_expiry_period);
  }
}

void Shard::expire_replies() {
  const ReplyCache::Expiry expiry = engine_->handlers->reply_cache.expire(loop().now());
  heap().freed(expiry.freed_bytes);
  if (expiry.next) {
    reply_expiry_.start(loop(),
                        std::max<Duration>(*expiry.next - loop().now(), reply_expiry_period));
  }
}

void Shard::drain() {
  draining_ = true;
  for_each_connection([](xprt::Connection& connection) { connection.drain(); });
}

void Shard::close_all(const std::string& reason) {
  draining_ = true;
  for_each_connection([&](xprt::Connection& connection) { connection.close(reason, false); });
}

void Shard::finish() {
  loop().run_shutdown_hooks();
  // Handlers may own calls, so they are destroyed after the lock is released.
  std::vector<std::shared_ptr<const ProgramTable>> handlers;
  const std::lock_guard lock(keep_alive_mutex_);
  handlers.push_back(programs_);
  loop().close();
  handlers.push_back(std::move(programs_));
  for (const std::unique_ptr<CallState>& call : calls_) {
    handlers.push_back(std::move(call->programs));
  }
  if (lent_ != 0) {
    keep_alive_ = shared_from_this();
  }
}

[[gnu::noinline]] void Shard::add_call() {
  free_calls_.push_front(*calls_.emplace_back(std::make_unique<CallState>(*this)));
  if (calls_.size() > calls_kept && !spare_calls_.running()) {
    spare_calls_.start(loop(), spare_call_lifetime);
  }
}

// The most recently freed call is reused first, so the calls that the load does not need stay idle
// and expire.
void Shard::free_spare_calls() {
  const TimePoint before = loop().now() - spare_call_lifetime;
  size_t left = calls_.size();
  const size_t freed = std::erase_if(calls_, [&](const std::unique_ptr<CallState>& call) {
    const bool is_spare =
        left > calls_kept && call->stage() == CallState::Stage::free && call->arrived_at <= before;
    left -= is_spare ? 1 : 0;
    return is_spare;
  });
  heap().freed(freed * sizeof(CallState));
  if (calls_.size() > calls_kept) {
    spare_calls_.start(loop(), spare_call_lifetime);
  } else {
    calls_.shrink_to_fit();
  }
}

xprt::Exchange& Shard::make_exchange() {
  ++calls_in_use_;
  if (free_calls_.empty()) {
    add_call();
  }
  CallState& call = take_front(free_calls_);
  call.enter(CallState::Stage::arriving);
  call.arrived_at = loop().now();
  return call;
}

void Shard::recycle(xprt::Exchange& exchange) {
  auto& call = static_cast<CallState&>(exchange);
  --calls_in_use_;
  call.enter(CallState::Stage::free);
  free_calls_.push_front(call);
  if (!call.attached.empty()) {
    release_buffers(call);
  }
  if (call.programs != programs_) {
    renew_programs(call);
  }
}

[[gnu::noinline]] void Shard::release_buffers(CallState& call) {
  std::ranges::move(call.attached, std::back_inserter(sent_buffers_));
  call.attached.clear();
  reap_.schedule(loop());
}

[[gnu::noinline]] void Shard::renew_programs(CallState& call) {
  if (std::shared_ptr<const ProgramTable> old = std::exchange(call.programs, programs_)) {
    // The old table is destroyed later, since one of its handlers or the transport may be running.
    loop().post([old = std::move(old)] {});
  }
}

size_t Shard::reply_bound(Bytes head) { return svc::reply_bound(*programs_, head); }

uint64_t Shard::storage_domain(Bytes head) { return svc::storage_domain(*programs_, head); }

bool Shard::caller_expects_reply(const xprt::Exchange& exchange) {
  const auto& call = static_cast<const CallState&>(exchange);
  const RawProcedure* const procedure = call.is_lent() ? call.procedure
                                        : call.stage() == CallState::Stage::arriving
                                            ? find_procedure(*programs_, call.message)
                                            : nullptr;
  return procedure != nullptr && procedure->caller_expects_reply;
}

bool Shard::is_answered_during_drain(const xprt::Connection& connection, Bytes head) {
  rpc::MessageHead start;
  uint32_t rpc_version = 0;
  uint32_t program = 0;
  const std::shared_ptr<ReplayPolicy>& replay = state_of(connection).replay;
  return replay && xdr::Decoder(head)(start, rpc_version, program) &&
         replay->is_answered_during_drain(program);
}

void Shard::deliver(xprt::Exchange& exchange) {
  auto& call = static_cast<CallState&>(exchange);
  if (backlog_.is_counting() && backlog_.holds_back(entry_of(*call.connection).backlog, call))
      [[unlikely]] {
    return;
  }
  ++lent_;
  call.connection->counters().add(Counter::calls);
  if (call.programs != programs_) {
    renew_programs(call);
  }
  const ConnectionEntry& entry = entry_of(*call.connection);
  call.peer = &entry.peer;
  call.connection_replay_policy = entry.state->replay.get();
  call.result_type = nullptr;
  call.keeps_reply = false;
  call.failed = false;
  call.procedure_index = 0;
  call.enter(CallState::Stage::handler);
  call.worker_domain.store(0, std::memory_order_relaxed);
  call.reset_reply();
  dispatch(call);
  if (lent_ != 0) {
    watch_lent_calls(call);
  }
}

void Shard::deliver_from_backlog(CallState& call) {
  xprt::Connection& connection = *call.connection;
  // A client on a plain stream may close right after calls that it wants no reply to.
  const auto may_be_one_way = [&] {
    return !connection.traits().is_rdma && !state_of(connection).replay && !connection.failed() &&
           connection.close_cause() == 0 && !caller_expects_reply(call);
  };
  if (connection.is_open() || may_be_one_way()) {
    deliver(call);
  } else {
    call.enter(CallState::Stage::replying);
    call.outcome = xprt::Exchange::Outcome::close;
    connection.reply(call);
  }
}

[[gnu::noinline]] void Shard::watch_lent_calls(const CallState& dispatched) {
  if (dispatched.is_lent()) {
    backlog_.count_unanswered(entry_of(*dispatched.connection).backlog, dispatched);
  }
  parked_.watch();
  if (!watchdog_.is_watching()) {
    watchdog_.watch();
  }
}

void Shard::dispatch_again(CallState& call) {
  call.enter(CallState::Stage::handler);
  // Once the shard has finished, it has no programs to look the call up in.
  if (call.connection->is_open()) {
    dispatch(call);
    watch_lent_calls(call);
  } else {
    Call(&call).close_connection({});
  }
}

void Shard::parked_reply_has_memory(xprt::Exchange& exchange) {
  parked_.place(static_cast<CallState&>(exchange));
}

[[gnu::noinline]] void Shard::post_back(CallState& call) {
  if (!loop().post(call)) {
    call.attached.clear();
    std::shared_ptr<Shard> last;
    const std::lock_guard lock(keep_alive_mutex_);
    if (--lent_ == 0) {
      last = std::move(keep_alive_);
    }
  }
}

[[gnu::noinline]] void Shard::count_failure(const CallState& call) {
  // Index 0 means that the program or procedure is not served, or that the catch-all took the call.
  if (call.procedure_index == 0 && call.header.procedure == 0 &&
      programs_->expects_probes_of(call.header.program)) {
    counters().add(Counter::probes);
  } else {
    counters().add(Counter::rpc_errors);
    ++stats_[call.procedure_index].errors;
  }
}

void Shard::send_reply(CallState& call) {
  --lent_;
  if (call.connection->is_open() && call.outcome != xprt::Exchange::Outcome::close) {
    if (call.outcome != xprt::Exchange::Outcome::no_reply) {
      counters().add(Counter::replies);
    }
    ProcedureStats& stats = stats_[call.procedure_index];
    ++stats.calls;
    if (call.failed) {
      count_failure(call);
    }
    stats.latency.add(engine_->now() - call.arrived_at);
  }
  call.enter(CallState::Stage::replying);
  call.ListHook<Parked>::unlink();
  call.may_shard_reclaim_space = false;
  if (call.heap_space) {
    parked_.send_parked_reply(call);
  } else {
    // The usual reply goes straight on, which saves a short call a stack frame.
    call.connection_replay_policy == nullptr ? call.connection->reply(call)
                                             : call.hand_to_connection();
  }
}

}  // namespace rdmarpc::svc
