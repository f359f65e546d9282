#pragma once

#include <chrono>
#include <future>

namespace rdmarpc::cmd {

/// Takes over SIGTERM and SIGINT; call it before any thread starts. The result becomes the name of
/// the first to arrive. If the process still runs `patience` after that, or gets a second one, it
/// is ended with exit_failure, whatever its threads are waiting for.
std::future<const char*> watch_stop_signals(std::chrono::milliseconds patience);

}  // namespace rdmarpc::cmd
