#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rdmarpc/address.h"
#include "rdmarpc/options.h"
#include "rdmarpc/program.h"

namespace rdmarpc {

namespace svc {
class Inspector;
class ServerState;
}  // namespace svc

struct ServerOptions {
  /// Twice the CPUs that the process may use, from 16 to 256.
  static unsigned default_workers();
  /// A 64th of the memory that the process may use, rounded down to a power of two, from 256 MiB to
  /// 4 GiB.
  static size_t default_pool_budget();

  TransportOptions transport;
  /// Who may connect.
  std::vector<Network> allow = Network::loopback();

  /// Threads that carry connections. With 0, there is a shard for each entry of `cpus`. If `cpus`
  /// is empty too, their number is max(min(CPUs, 8), min(CPUs / 2, 32)).
  unsigned shards = 0;
  /// Shard n is pinned to entry n of this list, wrapping round. Empty: none is pinned.
  std::vector<unsigned> cpus;
  /// This limits the threads for handlers that block. Threads that are blocked on stuck storage
  /// (see `stuck_timeout`) do not count. Threads start when needed.
  unsigned workers = default_workers();

  /// Memory for calls and replies too large for a connection's own buffers. It must hold one
  /// largest call with its reply. An rdma:// listener lowers it to fit RLIMIT_MEMLOCK.
  size_t pool_budget = default_pool_budget();
  /// In percent of the budget. An idle pool shrinks to the low watermark. Above the high one,
  /// spare memory is given back before more is taken.
  unsigned pool_low_watermark = 5;
  unsigned pool_high_watermark = 75;

  /// Connection requests that may wait on one listener.
  unsigned accept_backlog = 4096;
  unsigned max_connections = 16384;
  unsigned max_connections_per_address = 1024;

  /// How much of the replies to non-idempotent calls is kept, and for how long.
  size_t reply_cache_size = size_t{32} << 20;
  std::chrono::milliseconds reply_cache_lifetime{300'000};

  /// How long a client's Session is kept after its last connection has gone.
  std::chrono::milliseconds session_linger{120'000};

  /// How long stop() waits for the calls in flight.
  std::chrono::milliseconds shutdown_timeout{10'000};

  /// Flavours of credentials beside AUTH_NONE and AUTH_SYS, or in their place.
  std::vector<std::shared_ptr<const Authenticator>> authenticators{};

  /// Storage that leaves a call unanswered for this long counts as stuck. That is logged, its
  /// workers are replaced, and the calls that wait behind it get StorageStuck.
  std::chrono::milliseconds stuck_timeout{10'000};

  /// Throws InvalidArgument, naming the first option that is out of range.
  void validate() const;
};

struct ListenOptions {
  /// If the address or its device is not there yet, keep trying in the background.
  bool wait_for_address = false;
};

/// Serves every program on every listener, on threads of its own, which block all signals.
/// All functions may be used from any thread except a shard's.
class Server {
 public:
  /// Throws Error.
  explicit Server(ServerOptions options = {});
  /// Stops, and waits for handlers that are still running.
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  /// Adds a program, or replaces the one with its number and version. Calls in flight keep the
  /// handler that they have.
  void add(Program program);
  void remove(uint32_t program, uint32_t version);
  /// Takes the calls for which no program and version was added.
  void set_catch_all(std::optional<RawProcedure> procedure);

  /// Returns the URL with its real address and port. Throws Error.
  Url listen(std::string_view url, const ListenOptions& options = {});

  /// Replaces the allow list, and closes the connections that are no longer on it.
  void set_allowed(std::vector<Network> networks);

  /// Totals since the start, and a few gauges. docs/protocol.md lists them.
  std::map<std::string, uint64_t> counters() const;

  /// Stops listening, lets the calls in flight finish, and closes every connection. Returns false
  /// if the shutdown timeout cut calls short. Those get no reply, so their clients retransmit.
  bool stop();

 private:
  friend svc::Inspector;

  std::unique_ptr<svc::ServerState> state_;
};

}  // namespace rdmarpc
