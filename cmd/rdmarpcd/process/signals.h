#pragma once

#include <chrono>
#include <memory>

namespace rdmarpc::cmd {

/// Takes over SIGHUP, SIGTERM and SIGINT permanently; construct it before any thread starts. If the
/// process still runs `grace_period` after SIGTERM or SIGINT, or gets either again, it is ended
/// with exit_failure, whatever its threads are waiting for.
class Signals {
 public:
  explicit Signals(std::chrono::milliseconds grace_period);

  /// Waits for a signal, and returns its number. Of several that came meanwhile it gives the last,
  /// and none comes after SIGTERM or SIGINT.
  int next();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace rdmarpc::cmd
