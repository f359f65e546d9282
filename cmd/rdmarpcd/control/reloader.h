#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

#include "cmd/rdmarpcd/control/daemon_controller.h"

namespace rdmarpc::cmd {

/// Reloads on a thread of its own, so that a disk that hangs cannot keep the server from stopping.
class Reloader {
 public:
  explicit Reloader(DaemonController& controller);
  ~Reloader();
  Reloader(const Reloader&) = delete;
  Reloader& operator=(const Reloader&) = delete;

  void request() { set(requested_); }
  /// After this, no reload starts and systemd is told nothing more.
  void stop() { set(stopped_); }

 private:
  void set(bool& flag);
  /// Returns false once stop() has been called.
  bool wait_for_request();
  void tell_systemd(const std::string& state);
  void reload();

  DaemonController& controller_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool requested_ = false;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace rdmarpc::cmd
