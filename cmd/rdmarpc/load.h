// Keeps a server's echo program busy, and measures it.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "cmd/rdmarpc/histogram.h"
#include "rdmarpc/client.h"

namespace rdmarpc::cmd {

enum class Operation { null, read, write };

struct Load {
  Operation operation = Operation::null;
  uint32_t size = 1U << 20;
  /// Calls in flight on each connection.
  unsigned depth = 1;
  unsigned connections = 1;
  std::chrono::microseconds duration = std::chrono::seconds(5);
  /// Every call carries a pattern of its own, and its receiver checks it.
  bool verify = false;
};

struct Measurement {
  /// Has an entry for each call that succeeded.
  Histogram latency;
  /// From the first call to the last reply.
  std::chrono::duration<double> elapsed{};
  uint64_t errors = 0;
  std::string first_error;
};

/// After an error no more calls are started. Throws Error if it cannot connect.
Measurement run_load(const Load& load, const std::string& url, const ClientOptions& options,
                     std::chrono::milliseconds timeout);

}  // namespace rdmarpc::cmd
