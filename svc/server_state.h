// A ServerState owns a Server's threads, and ends them in order.
#pragma once

#include <functional>
#include <future>
#include <set>

#include "rdmarpc/error.h"
#include "svc/acceptor.h"
#include "svc/shards/shard_thread.h"

namespace rdmarpc::svc {

/// Makes the loop run `function`. The future passes on what it returns or throws.
template <class Function>
auto start_on(Loop& loop, Function function) {
  std::packaged_task<decltype(function())()> task(std::move(function));
  auto result = task.get_future();
  if (!loop.post(std::move(task))) {
    throw Error("the server has stopped");
  }
  return result;
}

/// As start_on(), but waits. The task stays on this stack, so that no other thread shares its
/// exception.
template <class Function>
auto run_on(Loop& loop, Function function) {
  std::packaged_task<decltype(function())()> task(std::move(function));
  start_on(loop, std::ref(task)).get();
  return task.get_future().get();
}

class ServerState {
 public:
  explicit ServerState(const ServerOptions& options);
  ~ServerState();

  /// This is separate from the constructor, so that after a failure the destructor ends the threads
  /// that did start. Throws Error.
  void start_threads();
  /// Returns once every shard has the new table, so that the next call sees the change.
  void change_programs(const std::function<void(ProgramTable&)>& change);
  bool stop();
  const CreatingProcess& creator() const { return shards.front()->loop().creator(); }

  const std::shared_ptr<Engine> engine;
  const std::vector<std::shared_ptr<Shard>> shards;
  Acceptor acceptor;

 private:
  void place_near(std::span<const unsigned> nodes);
  void run_acceptor();

  // Only the acceptor's loop uses these two.
  bool accepting_ = true;
  std::set<unsigned> device_nodes_;

  std::list<ShardThread> shard_threads_;
  std::thread acceptor_thread_;

  std::mutex programs_mutex_;
  /// This is null once the server is stopping.
  std::shared_ptr<const ProgramTable> programs_ = std::make_shared<ProgramTable>();
  std::mutex stop_mutex_;
  bool finished_all_ = true;
};

}  // namespace rdmarpc::svc
