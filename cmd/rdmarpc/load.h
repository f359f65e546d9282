// Keeps a server's echo program busy, and measures it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "base/histogram.h"
#include "rdmarpc/client.h"
#include "rdmarpc/session.h"

namespace rdmarpc::cmd {

enum class Operation { null, read, write };

/// Without `verify`, one call in this many is still checked on each stream, from its first.
inline constexpr unsigned spot_check_interval = 128;

struct Load {
  Operation operation = Operation::null;
  uint32_t size = 1U << 20;
  /// Each connection has this many calls in flight.
  unsigned depth = 1;
  unsigned connections = 1;
  std::chrono::microseconds duration = std::chrono::seconds(5);
  /// Every call carries a pattern of its own, and its receiver checks it.
  bool verify = false;
  /// Ends the load early, once it is set.
  const std::atomic<bool>* stop = nullptr;
};

struct Measurement {
  /// This has an entry for each call that succeeded.
  PreciseHistogram latency;
  /// This runs from the first call to the last reply.
  std::chrono::duration<double> elapsed{};
  uint64_t errors = 0;
  std::string first_error;
  /// With several paths, this has the final state of each, summed over the sessions.
  std::vector<PathStatus> paths;
};

/// After an error no more calls are started. Throws Error if it cannot connect.
Measurement run_load(const Load& load, const std::string& url, const ClientOptions& options,
                     std::chrono::milliseconds timeout);

/// Does the same with a Session in place of each connection.
Measurement run_load(const Load& load, const std::vector<Path>& paths,
                     const SessionOptions& options, std::chrono::milliseconds timeout);

}  // namespace rdmarpc::cmd
