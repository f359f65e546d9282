#pragma once

#include <memory>

#include "rdmarpc/server.h"
#include "svc/inspection/event_log.h"
#include "svc/replay/reply_cache.h"
#include "svc/replay/sessions.h"
#include "svc/calls/workers.h"
#include "xprt/host.h"

namespace rdmarpc::svc {

/// What the shards of one server, or the one of a client, share. They own it together.
struct Engine {
  /// `replacement` stands in for the clock and the helper threads. Throws InvalidArgument.
  explicit Engine(ServerOptions chosen, Environment* replacement = nullptr);

  /// For threads other than a shard's.
  TimePoint now() const {
    return environment != nullptr ? environment->now() : Clock::now();
  }

  const ServerOptions options;
  Environment* const environment;
  const std::shared_ptr<Pool> pool;
  ReplyCache reply_cache;
  Sessions sessions;
  Workers workers;
  EventLog events;
};

}  // namespace rdmarpc::svc
