#include "svc/inspection/inspector.h"

#include <algorithm>

#include "rpc/auth_sys.h"
#include "svc/calls/dispatch.h"
#include "svc/resolve.h"
#include "svc/server_state.h"
#include "xprt/udp/transport.h"

namespace rdmarpc::svc {
namespace {

using xprt::Connection;

// `look` may run after this function has timed out, so it must own what it uses.
template <class Look>
auto ask_shards(const ServerState& server, const Look& look) {
  using Answer = decltype(look(std::declval<Shard&>()));
  std::vector<std::future<Answer>> pending;
  pending.reserve(server.shards.size());
  for (const std::shared_ptr<Shard>& shard : server.shards) {
    pending.push_back(start_on(shard->loop(), [look, &shard = *shard] { return look(shard); }));
  }
  const auto deadline = Clock::now() + Inspector::patience;
  std::vector<Answer> answers;
  for (std::future<Answer>& answer : pending) {
    if (answer.wait_until(deadline) != std::future_status::ready) {
      throw Error(fmt::format(
          "shard {} does not answer; a handler is blocking it, or it gets no CPU", answers.size()));
    }
    answers.push_back(answer.get());
  }
  return answers;
}

template <class T>
std::vector<T> joined(std::vector<std::vector<T>> parts) {
  std::vector<T> all;
  for (std::vector<T>& part : parts) {
    std::ranges::move(part, std::back_inserter(all));
  }
  return all;
}

std::string_view state_of(const Connection& connection) {
  switch (connection.state()) {
    case Connection::State::connecting:
      return "connecting";
    case Connection::State::established:
      return connection.is_draining() ? "draining" : "established";
    case Connection::State::closing:
      return "closing";
    case Connection::State::closed:
      break;
  }
  return "closed";
}

ConnectionReport report_on(Shard& shard, const Connection& connection) {
  const Peer& peer = Shard::peer_of(connection);
  const TimePoint now = shard.loop().now();
  const TimePoint adopted_at = Shard::adopted_at(connection);
  ConnectionReport report{
      .id = peer.id(),
      .scheme = std::string(peer.scheme()),
      .peer = peer.address(),
      .local = peer.local_address(),
      .state = state_of(connection),
      .shard = shard.loop().index(),
      .age = now - adopted_at,
      .calls_in_flight = connection.exchange_count(),
      .calls = connection.counters()[Counter::calls],
      .inline_bytes = connection.counters()[Counter::inline_bytes],
      .read_chunk_bytes = connection.counters()[Counter::read_chunk_bytes],
      .write_chunk_bytes = connection.counters()[Counter::write_chunk_bytes],
      .reply_chunk_bytes = connection.counters()[Counter::reply_chunk_bytes],
  };
  if (report.calls_in_flight == 0) {
    report.idle = now - std::max(connection.active_at(), adopted_at);
  }
  connection.describe(report.transport);
  return report;
}

std::string_view wait_of(const CallState& call) {
  switch (call.stage()) {
    case CallState::Stage::arriving:
      return call.is_waiting_for_memory() ? "pool memory" : "its arguments";
    case CallState::Stage::handler:
      return "the handler";
    case CallState::Stage::worker_queue:
      return "a free worker";
    case CallState::Stage::worker:
      return "the handler, on a worker";
    case CallState::Stage::waiting:
      return "a lock or another call";
    case CallState::Stage::duplicate:
      return "the call that it repeats";
    default:
      return call.is_waiting_for_memory() ? "pool memory" : "its reply to be sent";
  }
}

std::string user_of(const Principal& who) {
  return who.name.empty() && who.has_ids ? std::to_string(who.ids.uid) : who.name;
}

// A call that is still arriving has not been dispatched, so its start is read here.
void describe_arriving_call(Shard& shard, const CallState& call, CallReport& report) {
  xdr::Decoder decoder(call.head);
  CallHeader header;
  if ((!call.is_waiting_for_memory() && call.share.bytes == 0) ||
      rpc::decode_call(decoder, header) != rpc::CallFault::none) {
    return;
  }
  const ProgramTable::Match match =
      shard.programs()->find(header.program, header.version, header.procedure);
  report.xid = header.xid;
  report.procedure = shard.programs()->names()[match.procedure_index];
  if (AuthSys ids; header.credential.flavor == AuthFlavor::sys &&
                   rpc::decode_auth_sys(header.credential.body, ids)) {
    report.user = std::to_string(ids.uid);
  }
  if (match.procedure != nullptr) {
    report.description = describe(*match.procedure, header, decoder.rest());
  }
}

void describe_dispatched_call(Shard& shard, const CallState& call, CallReport& report) {
  report.xid = call.header.xid;
  report.procedure = shard.programs()->names()[call.procedure_index];
  report.user = user_of(call.principal);
  // An answered call's arguments may be gone.
  if (call.is_lent() && call.procedure != nullptr) {
    report.description = describe(*call.procedure, call.header, call.argument_bytes);
  }
}

std::vector<CallReport> oldest_calls(Shard& shard, size_t limit) {
  std::vector<const CallState*> calls;
  for (const std::unique_ptr<CallState>& call : shard.calls()) {
    if (call->stage() != CallState::Stage::free) {
      calls.push_back(call.get());
    }
  }
  const auto end = calls.begin() + static_cast<ptrdiff_t>(std::min(limit, calls.size()));
  std::ranges::partial_sort(calls, end, {}, &CallState::arrived_at);
  std::vector<CallReport> reports;
  for (const CallState* call : std::span(calls.begin(), end)) {
    const Peer& peer = Shard::peer_of(*call->connection);
    CallReport& report =
        reports.emplace_back(CallReport{.connection = peer.id(),
                                        .peer = peer.address(),
                                        .age = shard.loop().now() - call->arrived_at,
                                        .waiting_for = wait_of(*call)});
    call->stage() == CallState::Stage::arriving ? describe_arriving_call(shard, *call, report)
                                                : describe_dispatched_call(shard, *call, report);
  }
  return reports;
}

}  // namespace

size_t Inspector::shard_count() const { return server_.state_->shards.size(); }

EventLog& Inspector::events() const { return server_.state_->engine->server->events; }

std::vector<SessionReport> Inspector::sessions() const {
  Engine& engine = *server_.state_->engine;
  return engine.server->sessions.report(engine.now());
}

std::vector<StuckDomain> Inspector::stuck_domains() const {
  return server_.state_->engine->server->stuck_domains.list();
}

AccessList Inspector::access_list() const {
  Acceptor& acceptor = server_.state_->acceptor;
  return run_on(acceptor.loop(), [&] { return acceptor.access_list(); });
}

void Inspector::set_access_list(const AccessList& access) const {
  Acceptor& acceptor = server_.state_->acceptor;
  run_on(acceptor.loop(), [&] { acceptor.set_access_list(access); });
}

std::vector<ListenerReport> Inspector::listeners() const {
  Acceptor& acceptor = server_.state_->acceptor;
  return run_on(acceptor.loop(), [&] { return acceptor.listeners(); });
}

void Inspector::stop_listening(std::string_view url) const {
  const Resolved resolved = resolve(url);
  Acceptor& acceptor = server_.state_->acceptor;
  if (!run_on(acceptor.loop(), [&] {
        return acceptor.stop_listening(resolved.transport.scheme(), resolved.addresses.front());
      })) {
    throw InvalidArgument(
        fmt::format("there is no listener on {}; give its URL as listed, with the port", url));
  }
}

Address Inspector::listen_on_udp(const Address& address, const ListenOptions& options) const {
  Acceptor& acceptor = server_.state_->acceptor;
  return run_on(acceptor.loop(),
                [&] { return acceptor.listen(xprt::udp::transport(), address, options); });
}

void Inspector::hold_new_connections(bool on) const {
  // There is no need to wait, since this thread's later requests to the acceptor run after this
  // one.
  Acceptor& acceptor = server_.state_->acceptor;
  acceptor.loop().post([&acceptor, on] { acceptor.hold(on); });
}

bool Inspector::is_stopping() const {
  return !server_.state_->acceptor.loop().post([] {});
}

std::vector<ConnectionReport> Inspector::connections() const {
  std::vector<ConnectionReport> reports = joined(ask_shards(*server_.state_, [](Shard& shard) {
    std::vector<ConnectionReport> part;
    shard.for_each_connection([&](Connection& each) { part.push_back(report_on(shard, each)); });
    return part;
  }));
  std::ranges::sort(reports, {}, &ConnectionReport::id);
  return reports;
}

bool Inspector::close_connection(uint64_t id, const std::string& reason) const {
  const std::vector<int> found = ask_shards(*server_.state_, [id, reason](Shard& shard) {
    int closed = 0;
    shard.for_each_connection([&](Connection& connection) {
      if (Shard::peer_of(connection).id() == id) {
        connection.close(reason, false);
        closed = 1;
      }
    });
    return closed;
  });
  return std::ranges::count(found, 1) != 0;
}

void Inspector::drain() const {
  Acceptor& acceptor = server_.state_->acceptor;
  run_on(acceptor.loop(), [&] { acceptor.close(); });
  for (const std::shared_ptr<Shard>& shard : server_.state_->shards) {
    shard->loop().post([&shard = *shard] {
      shard.for_each_connection([](Connection& connection) { connection.drain(); });
    });
  }
}

std::vector<CallReport> Inspector::calls(size_t limit) const {
  std::vector<CallReport> reports = joined(
      ask_shards(*server_.state_, [limit](Shard& shard) { return oldest_calls(shard, limit); }));
  std::ranges::sort(reports, std::greater(), &CallReport::age);
  reports.resize(std::min(limit, reports.size()));
  return reports;
}

std::vector<ProcedureReport> Inspector::procedures() const {
  std::vector<ProcedureReport> reports;
  for (const auto& [table, stats] : ask_shards(*server_.state_, [](Shard& shard) {
         return std::pair(shard.programs(), shard.stats());
       })) {
    const std::vector<const RawProcedure*> served = table->procedures();
    reports.resize(std::max(reports.size(), served.size()));
    for (size_t index = 0; index < served.size(); ++index) {
      ProcedureReport& report = reports[index];
      report.name = table->names()[index];
      report.served = served[index] != nullptr;
      report.blocking = report.served && served[index]->blocking;
      report.idempotent = !report.served || served[index]->idempotent;
      report.calls += stats[index].calls;
      report.errors += stats[index].errors;
      report.latency += stats[index].latency;
    }
  }
  return reports;
}

}  // namespace rdmarpc::svc
