#pragma once

#include <memory>

#include "rdmarpc/server.h"
#include "svc/event_log.h"
#include "svc/reply_cache.h"
#include "svc/sessions.h"
#include "svc/workers.h"
#include "xprt/host.h"

namespace rdmarpc::svc {

/// What the shards of one server, or the one of a client, share. They own it together.
struct Engine {
  /// `replacement` stands in for the clock and the helper threads. Throws InvalidArgument.
  explicit Engine(ServerOptions chosen, xprt::Environment* replacement = nullptr);

  /// For threads other than a shard's.
  xprt::TimePoint now() const {
    return environment != nullptr ? environment->now() : xprt::Clock::now();
  }

  const ServerOptions options;
  xprt::Environment* const environment;
  const std::shared_ptr<xprt::Pool> pool;
  ReplyCache reply_cache;
  Sessions sessions;
  Workers workers;
  EventLog events;
};

}  // namespace rdmarpc::svc
