#include "cmd/rdmarpcd/control/reloader.h"

#include <fmt/format.h>

#include "base/log.h"
#include "cmd/rdmarpcd/process/systemd.h"

namespace rdmarpc::cmd {

Reloader::Reloader(DaemonController& controller)
    : controller_(controller), thread_([this] {
        while (wait_for_request()) {
          reload();
        }
      }) {}

Reloader::~Reloader() {
  stop();
  thread_.join();
}

void Reloader::set(bool& flag) {
  const std::lock_guard lock(mutex_);
  flag = true;
  changed_.notify_one();
}

bool Reloader::wait_for_request() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return requested_ || stopped_; });
  requested_ = false;
  return !stopped_;
}

void Reloader::tell_systemd(const std::string& state) {
  const std::lock_guard lock(mutex_);
  if (!stopped_) {
    notify_systemd(state);
  }
}

void Reloader::reload() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  tell_systemd(fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now / std::chrono::microseconds(1)));
  try {
    const LevelChangeLog log_either_way;
    const std::vector<std::string> changed = controller_.reload().changed;
    log_either_way("reloaded on SIGHUP; changed: {}",
                   changed.empty() ? "nothing" : fmt::to_string(fmt::join(changed, ", ")));
    tell_systemd("READY=1\nSTATUS=");
  } catch (const std::exception& error) {
    log(LogLevel::error, "the reload failed, and nothing has changed: {}", error.what());
    tell_systemd(fmt::format("READY=1\nSTATUS=The last reload failed: {}", escaped(error.what())));
  }
}

}  // namespace rdmarpc::cmd
