#include "tests/xprt/rdma/stepped.h"

#include <algorithm>

#include "clnt/connector.h"
#include "clnt/multipath.h"
#include "svc/acceptor.h"
#include "xprt/rdma/connection.h"
#include "xprt/rdma/transport.h"

namespace rdmarpc::sim {
namespace {

/// What a server and a client have in common.
struct Node {
  Node(Scheduler& its_scheduler, MemoryFabric& its_fabric, const ServerOptions& options,
       std::vector<Program> served)
      : scheduler(its_scheduler),
        fabric(its_fabric),
        transport(xprt::rdma::make_transport("rdma", {&fabric, [](MemoryFabric*) {}})),
        engine(svc::Engine::for_server(options, &scheduler)) {
    const auto programs = std::make_shared<svc::ProgramTable>();
    for (Program& program : served) {
      programs->add(std::move(program));
    }
    for (unsigned index = 0; index < std::max(options.shards, 1U); ++index) {
      svc::Shard& shard = *shards.emplace_back(svc::Shard::make(engine, index));
      shard.set_programs(programs);
      actors.push_back(&scheduler.add(shard.loop()));
    }
  }

  template <class Function>
  size_t sum(Function function) const {
    size_t total = 0;
    for (const auto& shard : shards) {
      total += function(*shard);
    }
    return total;
  }

  template <class Function>
  void on_each_shard(Function function) {
    size_t left = shards.size();
    for (size_t i = 0; i < shards.size(); ++i) {
      actors[i]->hold(false);
      shards[i]->loop().post([&, i] {
        function(*shards[i]);
        --left;
      });
    }
    scheduler.run_until([&] { return left == 0; });
  }

  bool is_inactive() const {
    return sum([](svc::Shard& shard) { return !shard.is_inactive(); }) == 0;
  }

  void expect(const char* what, size_t found, size_t expected) const {
    if (found != expected) {
      scheduler.violation(fmt::format("{}: {} in place of {}", what, found, expected));
    }
  }

  void audit() const {
    expect("calls in use", sum([](svc::Shard& shard) { return shard.calls_in_use(); }), 0);
    expect("blocks in use", sum([](svc::Shard& shard) { return shard.memory().blocks_in_use(); }),
           0);
    expect("bytes shared out", engine->pool->shares().bytes(), 0);
    expect("connections", sum([](svc::Shard& shard) { return shard.connection_count(); }),
           fabric.counters().endpoints);
    expect("remote_regions", fabric.counters().remote_regions, 0);
    size_t receives = 0;
    size_t slots = 0;
    for (const auto& shard : shards) {
      shard->for_each_connection([&](xprt::Connection& connection) {
        const auto counts = static_cast<xprt::rdma::RdmaConnection&>(connection).context_counts();
        expect("spare send contexts", counts.spare_send_contexts, counts.send_contexts);
        receives += counts.receive_contexts;
        xprt::TransportReport report;
        connection.describe(report);
        expect("Receives said to be posted", report.receives_posted, counts.receive_contexts);
        slots += report.send_queue_used;
      });
    }
    size_t posted = 0;
    size_t queued = 0;
    for (const Probe* end : fabric.probes()) {
      posted += end->posted_receives();
      queued += end->slots_in_use();
    }
    expect("posted Receives", posted, receives);
    expect("send slots in use", slots, queued);
  }

  void start(svc::Route& route, const detail::CallSpec& spec, const CallOptions& options,
             svc::OutgoingCall::Completion done) {
    svc::Shard& shard = *shards[0];
    svc::OutgoingCall::start(
        svc::OutgoingCall::make(route, shard.options().max_payload, spec, options, {}),
        &shard.loop(), route, std::move(done));
  }

  detail::CallPointer run(svc::Route& route, const detail::CallSpec& spec,
                          const CallOptions& options) {
    detail::CallPointer ended;
    start(route, spec, options, [&](detail::CallPointer call) { ended = std::move(call); });
    if (!scheduler.run_until([&] { return ended != nullptr; }, options.timeout * 2)) {
      throw Error("a call outlived its timeout");
    }
    return ended;
  }

  void finish() {
    on_each_shard([](svc::Shard& shard) { shard.close_all("the test is over"); });
    if (!scheduler.run_until([&] { return is_inactive(); })) {
      scheduler.violation("a shard never closed its connections");
    }
    engine->handlers->workers.stop();
    for (const auto& shard : shards) {
      shard->finish();
      scheduler.remove(shard->loop());
    }
    // A real loop waits for its helper threads, whose last jobs give memory back to the pool.
    scheduler.settle();
  }

  Scheduler& scheduler;
  MemoryFabric& fabric;
  std::unique_ptr<xprt::TransportClass> transport;
  std::shared_ptr<svc::Engine> engine;
  std::vector<std::shared_ptr<svc::Shard>> shards;
  std::vector<Actor*> actors;
};

}  // namespace

struct SteppedServer::State : Node {
  using Node::Node;

  void stop_listening() {
    bool closed = false;
    scheduler.helpers().hold(false);
    acceptor.loop().post([&] {
      acceptor.close();
      closed = true;
    });
    scheduler.run_until([&] { return closed && !acceptor.loop().offloading(); });
  }

  svc::Acceptor acceptor{engine, shards};
};

SteppedServer::SteppedServer(Scheduler& scheduler, MemoryFabric& fabric,
                             const ServerOptions& options, Program program)
    : state_(
          std::make_unique<State>(scheduler, fabric, options,
                                  std::vector{std::move(program), svc::make_session_program()})) {
  scheduler.add(state_->acceptor.loop());
}

SteppedServer::~SteppedServer() {
  state_->stop_listening();
  state_->scheduler.remove(state_->acceptor.loop());
  state_->finish();
}

Address SteppedServer::listen(uint16_t port, const ListenOptions& options) {
  return state_->acceptor.listen(*state_->transport, *Address::parse("127.0.0.1", port), options);
}

void SteppedServer::drain() {
  state_->stop_listening();
  state_->on_each_shard([](svc::Shard& shard) { shard.drain(); });
}

bool SteppedServer::stop() {
  drain();
  const bool drained = state_->scheduler.run_until(
      [&] { return state_->is_inactive(); }, state_->engine->server->options.shutdown_timeout);
  state_->on_each_shard([](svc::Shard& shard) { shard.close_all("the shutdown timeout ran out"); });
  return drained;
}

uint64_t SteppedServer::counter(const std::string& name) const {
  std::map<std::string, uint64_t> totals{
      {"pool_bytes", state_->engine->pool->used()},
      {"reply_cache_bytes", state_->engine->handlers->reply_cache.bytes()},
      {"stuck_domains", state_->engine->server->stuck_domains.list().size()}};
  state_->acceptor.counters().add_to(totals);
  for (const auto& shard : state_->shards) {
    shard->counters().add_to(totals);
  }
  return totals.at(name);
}

size_t SteppedServer::blocks_in_use() const {
  return state_->sum([](svc::Shard& shard) { return shard.memory().blocks_in_use(); });
}

std::vector<size_t> SteppedServer::connections_by_shard() const {
  std::vector<size_t> counts(state_->shards.size());
  std::ranges::transform(state_->shards, counts.begin(), &svc::Shard::connection_count);
  return counts;
}

svc::Sessions& SteppedServer::sessions() const { return state_->engine->server->sessions; }

Actor& SteppedServer::shard(size_t index) { return *state_->actors.at(index); }

bool SteppedServer::is_running_a_shard() const {
  return state_->sum([](svc::Shard& shard) { return shard.loop().is_current(); }) != 0;
}

void SteppedServer::audit() const { state_->audit(); }

struct SteppedClient::State : Node {
  State(Scheduler& its_scheduler, MemoryFabric& its_fabric, const ClientOptions& options,
        Program program)
      : Node(its_scheduler, its_fabric, {.transport = options.transport}, {std::move(program)}),
        connector(*shards[0], *transport, options.source) {}

  clnt::Connector connector;
};

SteppedClient::SteppedClient(Scheduler& scheduler, MemoryFabric& fabric, const Address& server,
                             const ClientOptions& options, Program program)
    : state_(std::make_unique<State>(scheduler, fabric, options, std::move(program))) {
  state_->shards[0]->loop().post([this, server] { state_->connector.connect(server, {}); });
}

SteppedClient::~SteppedClient() {
  close();
  state_->finish();
}

void SteppedClient::close() {
  state_->shards[0]->loop().post([this] { state_->connector.close(); });
}

void SteppedClient::audit() const { state_->audit(); }

detail::CallPointer SteppedClient::run(const detail::CallSpec& spec,
                                       const CallOptions& options) const {
  return state_->run(state_->connector, spec, options);
}

void SteppedClient::start(const detail::CallSpec& spec, const CallOptions& options,
                          Completion done) const {
  state_->start(state_->connector, spec, options, std::move(done));
}

struct SteppedSession::State : Node {
  State(Scheduler& its_scheduler, MemoryFabric& its_fabric, const SessionOptions& options)
      : Node(its_scheduler, its_fabric, {.transport = options.transport}, {}),
        multipath(*shards[0], options, scheduler.random().next()) {}

  clnt::Multipath multipath;
};

SteppedSession::SteppedSession(Scheduler& scheduler, MemoryFabric& fabric, const Address& server,
                               const std::vector<Path>& paths, const SessionOptions& options)
    : state_(std::make_unique<State>(scheduler, fabric, options)) {
  state_->on_each_shard([&](svc::Shard&) {
    for (const Path& path : paths) {
      state_->multipath.add_path(path, {*state_->transport, {server}});
    }
  });
}

SteppedSession::~SteppedSession() {
  bool closed = false;
  state_->on_each_shard([&](svc::Shard&) { state_->multipath.close([&] { closed = true; }); });
  if (!state_->scheduler.run_until([&] { return closed; }, std::chrono::seconds(1))) {
    state_->scheduler.violation("a session never closed");
  }
  state_->finish();
}

std::vector<PathStatus> SteppedSession::paths() const { return state_->multipath.paths(); }

bool SteppedSession::is_whole() const {
  return std::ranges::all_of(paths(), [](const PathStatus& status) {
    return status.connections_up == status.path.connections;
  });
}

void SteppedSession::audit() const { state_->audit(); }

detail::CallPointer SteppedSession::run(const detail::CallSpec& spec,
                                        const CallOptions& options) const {
  return state_->run(state_->multipath, spec, options);
}

void SteppedSession::start(const detail::CallSpec& spec, const CallOptions& options,
                           Completion done) const {
  state_->start(state_->multipath, spec, options, std::move(done));
}

}  // namespace rdmarpc::sim
