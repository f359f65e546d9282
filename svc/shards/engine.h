#pragma once

#include <memory>
#include <optional>

#include "rdmarpc/server.h"
#include "svc/auth/authenticators.h"
#include "svc/calls/workers.h"
#include "svc/inspection/event_log.h"
#include "svc/inspection/stuck_domains.h"
#include "svc/replay/reply_cache.h"
#include "svc/replay/sessions.h"
#include "xprt/shard_context.h"

namespace rdmarpc::svc {

/// What a shard needs in order to run handlers.
struct HandlerServices {
  explicit HandlerServices(const ServerOptions& options)
      : reply_cache(options.reply_cache_size, options.reply_cache_lifetime),
        workers(options.workers, options.transport.spin) {}

  ReplyCache reply_cache;
  Workers workers;
};

/// The bounds on memory that is not the pool's.
struct HeapBudgets {
  explicit HeapBudgets(size_t pool_budget)
      : stream_buffers{.limit = pool_budget},
        parked_reply_copies{.limit = std::max(pool_budget, size_t{1} << 30)} {}

  Allowance::Account stream_buffers;
  Allowance::Account parked_reply_copies;
};

/// What only a server has.
struct ServerServices {
  explicit ServerServices(ServerOptions chosen)
      : options(std::move(chosen)),
        sessions({options.max_connections, options.session_linger, options.reply_cache_size}) {}

  const ServerOptions options;
  Sessions sessions;
  EventLog events;
  StuckDomains stuck_domains;
};

/// What the shards of one server share, and own together. A client's one shard has its own.
struct Engine {
  /// These throw InvalidArgument. `replacement` stands in for the clock and the helper threads.
  static std::shared_ptr<Engine> for_server(const ServerOptions& options,
                                            Environment* replacement = nullptr);
  static std::shared_ptr<Engine> for_client(TransportOptions options);

  /// A client calls this before it adds its first program for callbacks.
  void start_serving_callbacks();

  /// On a shard's own thread, use Loop::now() instead.
  TimePoint now() const { return environment != nullptr ? environment->now() : Clock::now(); }

  const TransportOptions transport;
  Environment* const environment;
  const std::shared_ptr<Pool> pool;
  const Authenticators authenticators;
  std::unique_ptr<HeapBudgets> heap;
  /// This is null in a client.
  std::unique_ptr<ServerServices> server;
  /// This is null in a client that takes no callbacks.
  std::unique_ptr<HandlerServices> handlers;
};

}  // namespace rdmarpc::svc
