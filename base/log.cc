#include "base/log.h"

#include <array>
#include <atomic>
#include <bit>
#include <cstdio>
#include <system_error>

#include "base/fork.h"

namespace rdmarpc {
namespace {

constexpr unsigned burst = 10;
constexpr std::chrono::seconds window{5};

std::atomic<LogLevel> threshold{LogLevel::warning};

constinit ForkSafeMutex bounds_mutex;

struct Output {
  ForkSafeMutex mutex;
  LogSink sink;
};

// The output is never destroyed, since threads may log while the process exits.
Output& output() {
  static auto* instance = new Output;
  return *instance;
}

/// Returns the length of the first character, or 0 if it must be escaped: a control character, a
/// backslash, what is not UTF-8, and what breaks or reorders a line.
size_t safe_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) {
    return lead >= 0x20 && lead != 0x7f && lead != '\\' ? 1 : 0;
  }
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) {
    return 0;
  }
  uint32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) {
      return 0;
    }
    code = code << 6 | (next & 0x3f);
  }
  // Below these lie overlong forms and the C1 controls.
  constexpr std::array<uint32_t, 3> least{0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool layout = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < least[length - 2] || code > 0x10ffff || surrogate || layout ? 0 : length;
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
  const std::lock_guard lock(bounds_mutex);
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
  while (!text.empty()) {
    const size_t length = safe_length(text);
    if (length == 0) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
      text.remove_prefix(1);
    } else {
      result += text.substr(0, length);
      text.remove_prefix(length);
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
