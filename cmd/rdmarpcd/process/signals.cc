#include "cmd/rdmarpcd/process/signals.h"

#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "cmd/common/command_line.h"
#include "cmd/common/process.h"

namespace rdmarpc::cmd {
namespace {

/// Returns false if the time ran out.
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

struct Signals::State {
  std::mutex mutex;
  std::condition_variable arrived;
  int pending = 0;

  void post(int number) {
    const std::lock_guard lock(mutex);
    pending = number;
    arrived.notify_one();
  }
};

int Signals::next() {
  std::unique_lock lock(state_->mutex);
  state_->arrived.wait(lock, [&] { return state_->pending != 0; });
  return std::exchange(state_->pending, 0);
}

Signals::Signals(std::chrono::milliseconds grace_period) : state_(std::make_shared<State>()) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) {
    sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  std::thread([signals, grace_period, state = state_]() mutable {
    for (int number = SIGHUP; number == SIGHUP; state->post(number)) {
      sigwait(&signals, &number);
    }
    sigdelset(&signals, SIGHUP);
    const auto start = std::chrono::steady_clock::now();
    bool again = wait_for(signals, grace_period);
    // timeout(1) and similar tools signal the process and then its group, which is still one
    // request.
    while (again && std::chrono::steady_clock::now() - start < std::chrono::milliseconds(500)) {
      again = wait_for(signals, grace_period);
    }
    alarm(1);  // standard error may be what hangs
    print_error(again ? "signalled again; exiting without waiting for calls in flight"
                      : "exiting although a thread still waits; check the exported file systems");
    std::_Exit(exit_failure);
  }).detach();
}

}  // namespace rdmarpc::cmd
