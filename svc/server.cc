#include "rdmarpc/server.h"

#include <future>
#include <thread>

#include "base/thread.h"
#include "rdmarpc/error.h"
#include "svc/acceptor.h"
#include "svc/resolve.h"

namespace rdmarpc {
namespace {

constexpr unsigned max_default_shards = 8;

std::vector<std::shared_ptr<svc::Shard>> make_shards(const std::shared_ptr<svc::Engine>& engine) {
  const ServerOptions& options = engine->options;
  size_t count = options.shards != 0 ? options.shards : options.cpus.size();
  count = count != 0 ? count : std::min(usable_cpus(), max_default_shards);
  std::vector<std::shared_ptr<svc::Shard>> shards;
  shards.reserve(count);
  for (unsigned index = 0; index < count; ++index) {
    shards.push_back(std::make_shared<svc::Shard>(engine, index));
  }
  return shards;
}

// Runs `function` on the loop, and passes on what it returns or throws.
template <class Function>
auto run_on(xprt::Loop& loop, Function function) {
  std::packaged_task<decltype(function())()> task(std::move(function));
  auto result = task.get_future();
  if (!loop.post(std::move(task))) {
    throw Error("the server has stopped");
  }
  return result.get();
}

/// A shard and the thread that runs it.
class ShardThread {
 public:
  explicit ShardThread(svc::Shard& shard)
      : shard_(shard),
        deadline_([this] { cut_short(); }),
        thread_(
            start_thread(fmt::format("rpc-shard-{}", shard.loop().index()), [this] { run(); })) {}

  void pin(unsigned cpu) { pin_thread(thread_, cpu); }

  void drain(xprt::Duration timeout) {
    shard_.loop().post([this, timeout] {
      stopping_ = true;
      deadline_.start(shard_.loop(), timeout);
      shard_.drain();
    });
  }

  /// Returns whether every call finished.
  bool join() {
    thread_.join();
    return finished_all_;
  }

 private:
  void run() {
    // Calls whose clients have gone are waited for too: they may be halfway through a change.
    while (!stopping_ || !shard_.is_quiet() || (shard_.calls_lent() != 0 && deadline_.running())) {
      shard_.loop().run_once();
    }
    deadline_.cancel();
  }

  void cut_short() {
    finished_all_ = shard_.calls_in_use() == 0;
    shard_.close_all("the shutdown timeout ran out");
  }

  svc::Shard& shard_;
  xprt::Timer deadline_;
  bool stopping_ = false;
  bool finished_all_ = true;
  std::thread thread_;
};

}  // namespace

struct Server::State {
  explicit State(ServerOptions options)
      : engine(std::make_shared<svc::Engine>(std::move(options))),
        shards(make_shards(engine)),
        acceptor(engine, shards) {}

  ~State() {
    stop();
    engine->workers.join();
  }

  void start_threads() {
    const std::vector<unsigned>& cpus = engine->options.cpus;
    for (const std::shared_ptr<svc::Shard>& shard : shards) {
      ShardThread& thread = shard_threads.emplace_back(*shard);
      if (!cpus.empty()) {
        thread.pin(cpus[shard->loop().index() % cpus.size()]);
      }
    }
    acceptor_thread = start_thread("rpc-acceptor", [this] {
      while (accepting || acceptor.loop().offloading()) {
        acceptor.loop().run_once();
      }
      acceptor.loop().close();
      acceptor.close();
    });
  }

  // Returns once every shard has the new table, so that the next call sees the change.
  template <class Change>
  void change_programs(Change change) {
    const std::lock_guard lock(programs_mutex);
    if (!programs) {
      throw Error("the server has stopped");
    }
    auto next = std::make_shared<svc::ProgramTable>(*programs);
    change(*next);
    programs = next;
    for (const std::shared_ptr<svc::Shard>& shard : shards) {
      run_on(shard->loop(), [&] { shard->set_programs(next); });
    }
  }

  bool stop() {
    const std::lock_guard stopping(stop_mutex);
    std::shared_ptr<const svc::ProgramTable> handlers;
    {
      const std::lock_guard lock(programs_mutex);
      handlers = std::move(programs);
    }
    if (!handlers) {
      return finished_all;
    }
    if (acceptor_thread.joinable()) {
      acceptor.loop().post([this] {
        accepting = false;
        acceptor.close();
      });
      acceptor_thread.join();
    }
    for (ShardThread& thread : shard_threads) {
      thread.drain(engine->options.shutdown_timeout);
    }
    for (ShardThread& thread : shard_threads) {
      finished_all &= thread.join();
    }
    engine->workers.stop();
    for (const std::shared_ptr<svc::Shard>& shard : shards) {
      shard->finish();
    }
    return finished_all;
  }

  const std::shared_ptr<svc::Engine> engine;
  const std::vector<std::shared_ptr<svc::Shard>> shards;
  svc::Acceptor acceptor;
  bool accepting = true;  // The acceptor loop's.
  std::list<ShardThread> shard_threads;
  std::thread acceptor_thread;

  std::mutex programs_mutex;
  /// Null once the server is stopping.
  std::shared_ptr<const svc::ProgramTable> programs = std::make_shared<svc::ProgramTable>();
  std::mutex stop_mutex;
  bool finished_all = true;
};

Server::Server(ServerOptions options) : state_(std::make_unique<State>(std::move(options))) {
  try {
    state_->start_threads();
  } catch (const std::system_error& error) {
    throw Error(fmt::format("cannot start a thread: {}; raise the limit on processes (ulimit -u)",
                            error.code().message()));
  }
}

Server::~Server() = default;

void Server::add(Program program) {
  state_->change_programs([&](svc::ProgramTable& table) { table.add(std::move(program)); });
}

void Server::remove(uint32_t program, uint32_t version) {
  state_->change_programs([&](svc::ProgramTable& table) { table.remove(program, version); });
}

void Server::set_catch_all(std::optional<RawProcedure> procedure) {
  state_->change_programs(
      [&](svc::ProgramTable& table) { table.set_catch_all(std::move(procedure)); });
}

Url Server::listen(std::string_view url, const ListenOptions& options) {
  const svc::Resolved resolved = svc::resolve(url);
  const Address bound = run_on(state_->acceptor.loop(), [&] {
    return state_->acceptor.listen(resolved.transport, resolved.addresses.front(), options);
  });
  return {std::string(resolved.transport.scheme()), bound.host(), bound.port(), {}};
}

void Server::set_allowed(std::vector<Network> networks) {
  run_on(state_->acceptor.loop(), [&] { state_->acceptor.set_allowed(std::move(networks)); });
}

std::map<std::string, uint64_t> Server::counters() const {
  std::map<std::string, uint64_t> totals;
  state_->acceptor.counters().add_to(totals);
  for (const std::shared_ptr<svc::Shard>& shard : state_->shards) {
    shard->counters().add_to(totals);
  }
  totals["pool_bytes"] = state_->engine->pool->used();
  totals["pool_budget"] = state_->engine->pool->budget();
  totals["reply_cache_bytes"] = state_->engine->reply_cache.bytes();
  return totals;
}

bool Server::stop() { return state_->stop(); }

}  // namespace rdmarpc
