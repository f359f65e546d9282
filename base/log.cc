#include "base/log.h"

#include <array>
#include <atomic>
#include <cstdio>
#include <system_error>

namespace rdmarpc {
namespace {

constexpr unsigned burst = 10;
constexpr std::chrono::seconds window{5};

std::atomic<LogLevel> threshold{LogLevel::warning};

struct Output {
  std::mutex mutex;
  LogSink sink;
};

// Never destroyed: threads may log while the process exits.
Output& output() {
  static auto* instance = new Output;
  return *instance;
}

}  // namespace

void set_log_sink(LogSink sink) {
  const std::lock_guard lock(output().mutex);
  output().sink = std::move(sink);
}

void set_log_level(LogLevel level) { threshold = level; }

bool log_enabled(LogLevel level) { return level >= threshold.load(std::memory_order_relaxed); }

void log_line(LogLevel level, std::string_view line) {
  const std::string safe = escaped(line);
  const std::lock_guard lock(output().mutex);
  if (output().sink) {
    output().sink(level, safe);
  } else {
    std::fprintf(stderr, "rdmarpc: %s\n", safe.c_str());
  }
}

bool BoundedLog::admit(LogLevel level) {
  const std::lock_guard lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  if (now >= window_end_) {
    if (dropped_ != 0) {
      log(level, "{} more events like the next were not logged", dropped_);
    }
    window_end_ = now + window;
    logged_ = 0;
    dropped_ = 0;
  }
  if (logged_ == burst) {
    ++dropped_;
    return false;
  }
  ++logged_;
  return true;
}

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    if (code < 0x20 || code == 0x7f || c == '\\') {
      result += fmt::format("\\x{:02x}", code);
    } else {
      result += c;
    }
  }
  return result;
}

std::string errno_text(int error) { return std::generic_category().message(error); }

std::string size_text(uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  while (unit + 1 < units.size() && bytes >> (10 * (unit + 1)) != 0) {
    ++unit;
  }
  const uint64_t scale = uint64_t{1} << (10 * unit);
  if (bytes % scale == 0) {
    return fmt::format("{} {}", bytes / scale, units[unit]);
  }
  return fmt::format("{:.1f} {}", static_cast<double>(bytes) / static_cast<double>(scale),
                     units[unit]);
}

}  // namespace rdmarpc
