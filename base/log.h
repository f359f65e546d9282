#pragma once

#include <fmt/core.h>

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "rdmarpc/log.h"

namespace rdmarpc {

bool log_enabled(LogLevel level);
void log_line(LogLevel level, std::string_view line);

template <class... T>
void log(LogLevel level, fmt::format_string<T...> format, T&&... arguments) {
  if (log_enabled(level)) {
    log_line(level, fmt::format(format, std::forward<T>(arguments)...));
  }
}

/// Logs what peers can cause at will: ten lines in five seconds, and then a count of the rest.
class BoundedLog {
 public:
  template <class... T>
  void operator()(LogLevel level, fmt::format_string<T...> format, T&&... arguments) {
    if (log_enabled(level) && admit(level)) {
      log_line(level, fmt::format(format, std::forward<T>(arguments)...));
    }
  }

 private:
  bool admit(LogLevel level);

  std::chrono::steady_clock::time_point window_end_;
  unsigned logged_ = 0;
  uint64_t dropped_ = 0;
};

/// Logs a change that may be to the log level itself. Construct it before the change and call it
/// afterwards. It logs if the old or the new level enables LogLevel::info.
class LevelChangeLog {
 public:
  template <class... T>
  void operator()(fmt::format_string<T...> format, T&&... arguments) const {
    if (was_enabled_ || log_enabled(LogLevel::info)) {
      log_line(LogLevel::info, fmt::format(format, std::forward<T>(arguments)...));
    }
  }

 private:
  const bool was_enabled_ = log_enabled(LogLevel::info);
};

/// Shows control characters and backslashes as escapes.
std::string escaped(std::string_view text);

std::string errno_text(int error);

/// Returns text such as "512 B", "64 KiB" or "2.1 MiB".
std::string size_text(uint64_t bytes);

}  // namespace rdmarpc
