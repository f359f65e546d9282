#pragma once

#include <functional>
#include <string_view>

namespace rdmarpc {

enum class LogLevel { debug, info, warning, error, off };

/// Gets one line per event, without a newline and with control characters escaped. It is called
/// on any thread, one call at a time, and should not block.
using LogSink = std::function<void(LogLevel, std::string_view)>;

/// Replaces the process's sink. The default one writes to standard error.
void set_log_sink(LogSink sink);

/// Drops events below `level`. The default is LogLevel::warning.
void set_log_level(LogLevel level);

}  // namespace rdmarpc
