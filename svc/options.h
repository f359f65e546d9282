#pragma once

#include "base/machine.h"
#include "rdmarpc/server.h"
#include "runtime/memory/pool.h"

namespace rdmarpc::svc {

/// Throws InvalidArgument, naming the first option that is out of range.
void validate_transport(const TransportOptions& options);

struct DefaultSizes {
  unsigned shards;
  unsigned workers;
  size_t pool_budget;
};

DefaultSizes default_sizes(const Machine& machine);

Pool::Options pool_options(const ServerOptions& options);

}  // namespace rdmarpc::svc
