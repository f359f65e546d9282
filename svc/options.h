#pragma once

#include "rdmarpc/server.h"
#include "runtime/memory/pool.h"

namespace rdmarpc::svc {

/// Throws InvalidArgument, naming the first option that is out of range.
void validate_transport(const TransportOptions& options);

Pool::Options pool_options(const ServerOptions& options);

}  // namespace rdmarpc::svc
