#pragma once

#include <memory>

#include "rdmarpc/log.h"

namespace rdmarpc::cmd {

/// While this object exists, the library's log goes to standard error with times and levels. A
/// thread of its own writes the log, so that a stalled reader loses the oldest lines and never
/// holds up a shard.
class LogOutput {
 public:
  explicit LogOutput(LogLevel level);
  /// Waits until every line is written.
  ~LogOutput();
  LogOutput(const LogOutput&) = delete;
  LogOutput& operator=(const LogOutput&) = delete;

 private:
  /// This is spdlog's thread. It has no type here, to keep spdlog out of this header.
  std::shared_ptr<void> writer_;
};

}  // namespace rdmarpc::cmd
