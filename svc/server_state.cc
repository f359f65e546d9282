#include "svc/server_state.h"

#include "svc/options.h"

namespace rdmarpc::svc {
namespace {

std::vector<std::shared_ptr<Shard>> make_shards(const std::shared_ptr<Engine>& engine) {
  const ServerOptions& options = engine->server->options;
  size_t count = options.shards != 0 ? options.shards : options.cpus.size();
  count = count != 0 ? count : default_sizes(Machine::read()).shards;
  std::vector<std::shared_ptr<Shard>> shards;
  shards.reserve(count);
  for (unsigned index = 0; index < count; ++index) {
    shards.push_back(Shard::make(engine, index));
  }
  return shards;
}

}  // namespace

ServerState::ServerState(const ServerOptions& options)
    : engine(Engine::for_server(options)), shards(make_shards(engine)), acceptor(engine, shards) {
  acceptor.on_device_nodes = [this](std::span<const unsigned> nodes) { place_near(nodes); };
}

ServerState::~ServerState() {
  stop();
  engine->handlers->workers.join();
}

void ServerState::start_threads() {
  const std::vector<unsigned>& cpus = engine->server->options.cpus;
  try {
    for (const std::shared_ptr<Shard>& shard : shards) {
      ShardThread& thread = shard_threads_.emplace_back(*shard);
      if (!cpus.empty()) {
        thread.pin(cpus[shard->loop().index() % cpus.size()]);
      }
    }
    acceptor_thread_ = start_thread("rpc-acceptor", [this] { run_acceptor(); });
  } catch (const std::system_error& error) {
    throw Error(fmt::format("cannot start a thread: {}; raise the limit on processes (ulimit -u)",
                            error.code().message()));
  }
}

// A shard spins, so at most one shard for every two of the nodes' CPUs is moved there. The other
// shards may run on any CPU.
void ServerState::place_near(std::span<const unsigned> nodes) {
  const ServerOptions& options = engine->server->options;
  device_nodes_.insert(nodes.begin(), nodes.end());
  const std::vector<unsigned> all(device_nodes_.begin(), device_nodes_.end());
  const cpu_set_t near = cpus_of_nodes(all, allowed_cpus());
  int room = (CPU_COUNT(&near) + 1) / 2;
  if (!options.transport.numa_placement || room == 0) {
    return;
  }
  engine->handlers->workers.move_to(near);
  for (ShardThread& thread : shard_threads_) {
    if (options.cpus.empty() && room-- > 0) {
      thread.move_to(near);
    }
  }
}

void ServerState::run_acceptor() {
  while (accepting_ || acceptor.loop().offloading()) {
    acceptor.loop().run_once();
  }
  acceptor.loop().close();
  acceptor.close();
}

void ServerState::change_programs(const std::function<void(ProgramTable&)>& change) {
  creator().require_own();
  const std::lock_guard lock(programs_mutex_);
  if (!programs_) {
    throw Error("the server has stopped");
  }
  auto next = std::make_shared<ProgramTable>(*programs_);
  change(*next);
  // The old handlers are destroyed here rather than on a shard, unless a call still has them.
  const std::shared_ptr<const ProgramTable> old = std::exchange(programs_, next);
  for (const std::shared_ptr<Shard>& shard : shards) {
    run_on(shard->loop(), [&] { shard->set_programs(next); });
  }
}

bool ServerState::stop() {
  // It does not throw, since programs stop their servers in destructors and at exit.
  if (creator().is_inherited()) {
    log(LogLevel::error, "cannot stop the server: {}", inherited_text);
    return false;
  }
  const std::lock_guard stopping(stop_mutex_);
  std::shared_ptr<const ProgramTable> handlers;
  {
    const std::lock_guard lock(programs_mutex_);
    handlers = std::move(programs_);
  }
  if (!handlers) {
    return finished_all_;
  }
  if (acceptor_thread_.joinable()) {
    acceptor.loop().post([this] {
      accepting_ = false;
      acceptor.close();
    });
    acceptor_thread_.join();
  }
  for (ShardThread& thread : shard_threads_) {
    thread.drain(engine->server->options.shutdown_timeout);
  }
  for (ShardThread& thread : shard_threads_) {
    finished_all_ &= thread.join();
  }
  engine->handlers->workers.stop();
  for (const std::shared_ptr<Shard>& shard : shards) {
    shard->finish();
  }
  end_sessions(*handlers, engine->server->sessions.end_all());
  return finished_all_;
}

}  // namespace rdmarpc::svc
