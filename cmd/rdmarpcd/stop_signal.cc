#include "cmd/rdmarpcd/stop_signal.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "cmd/common/command_line.h"
#include "cmd/common/process.h"

namespace rdmarpc::cmd {
namespace {

/// False if the time ran out.
bool wait_for(const sigset_t& signals, std::chrono::milliseconds time) {
  const timespec timeout{time.count() / 1000, time.count() % 1000 * 1'000'000};
  while (sigtimedwait(&signals, nullptr, &timeout) < 0) {
    if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::future<const char*> watch_stop_signals(std::chrono::milliseconds patience) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  std::promise<const char*> first;
  std::future<const char*> result = first.get_future();
  std::thread([signals, patience, first = std::move(first)]() mutable {
    int number = 0;
    sigwait(&signals, &number);
    first.set_value(number == SIGINT ? "SIGINT" : "SIGTERM");
    const auto start = std::chrono::steady_clock::now();
    bool again = wait_for(signals, patience);
    // timeout(1) and its like signal the process and then its group, which is still one request.
    while (again && std::chrono::steady_clock::now() - start < std::chrono::milliseconds(500)) {
      again = wait_for(signals, patience);
    }
    alarm(1);  // standard error may be what hangs
    print_error(again ? "signalled again; exiting without waiting for calls in flight"
                      : "exiting although a thread still waits; check the exported file systems");
    std::_Exit(exit_failure);
  }).detach();
  return result;
}

}  // namespace rdmarpc::cmd
