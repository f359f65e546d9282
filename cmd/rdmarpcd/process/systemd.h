#pragma once

#include <systemd/sd-daemon.h>

#include <string>

#include "base/log.h"

namespace rdmarpc::cmd {

/// Does nothing unless systemd started this process.
inline void notify_systemd(const std::string& state) {
  if (const int result = sd_notify(0, state.c_str()); result < 0) {
    log(LogLevel::warning, "cannot notify $NOTIFY_SOCKET: {}", errno_text(-result));
  }
}

}  // namespace rdmarpc::cmd
