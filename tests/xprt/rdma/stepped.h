// The real server and client, with a Scheduler in place of their threads.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rdmarpc/client.h"
#include "rdmarpc/server.h"
#include "rdmarpc/session.h"
#include "tests/xprt/fabric/memory/memory_fabric.h"

namespace rdmarpc::svc {
class Sessions;
}

namespace rdmarpc::sim {

class SteppedServer {
 public:
  SteppedServer(Scheduler& scheduler, MemoryFabric& fabric, const ServerOptions& options,
                Program program);
  /// Cuts short what stop() has not ended.
  ~SteppedServer();

  Address listen(uint16_t port = 0, const ListenOptions& options = {});
  /// As Server::stop(). Everything else runs meanwhile.
  bool stop();
  /// Has its connections drain, and returns.
  void drain();

  /// Those of Server::counters(), but for the pool's limits.
  uint64_t counter(const std::string& name) const;
  size_t blocks_in_use() const;
  std::vector<size_t> connections_by_shard() const;
  svc::Sessions& sessions() const;
  /// The turns of a shard's loop.
  Actor& shard(size_t index = 0);
  bool is_running_a_shard() const;

  /// With no call anywhere and nothing left to run: a violation for whatever has not come back.
  void audit() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

class SteppedClient final : public Caller {
 public:
  /// `program` serves callbacks.
  SteppedClient(Scheduler& scheduler, MemoryFabric& fabric, const Address& server,
                const ClientOptions& options, Program program);
  ~SteppedClient();

  /// Ends its calls, and fails later ones.
  void close();
  /// As SteppedServer's, if it has the fabric to itself.
  void audit() const;

 private:
  detail::CallPointer run(const detail::CallSpec& spec, const CallOptions& options) const override;
  void start(const detail::CallSpec& spec, const CallOptions& options,
             Completion done) const override;

  struct State;
  std::unique_ptr<State> state_;
};

class SteppedSession final : public Caller {
 public:
  /// It connects once the scheduler runs. Every path leads to `server`, whatever its URL.
  SteppedSession(Scheduler& scheduler, MemoryFabric& fabric, const Address& server,
                 const std::vector<Path>& paths, const SessionOptions& options);
  ~SteppedSession();

  std::vector<PathStatus> paths() const;
  /// Whether every connection of every path is up.
  bool is_whole() const;
  /// As SteppedServer's, if it has the fabric to itself.
  void audit() const;

 private:
  detail::CallPointer run(const detail::CallSpec& spec, const CallOptions& options) const override;
  void start(const detail::CallSpec& spec, const CallOptions& options,
             Completion done) const override;

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rdmarpc::sim
