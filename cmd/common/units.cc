#include "cmd/common/units.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

struct Unit {
  uint64_t scale;
  /// Commas separate the names, and the first is the one printed.
  std::string_view names;
};

constexpr std::array size_units{Unit{1, ",B"}, Unit{1ULL << 10, "KiB,K,KB"},
                                Unit{1ULL << 20, "MiB,M,MB"}, Unit{1ULL << 30, "GiB,G,GB"},
                                Unit{1ULL << 40, "TiB,T,TB"}};
constexpr std::array time_units{Unit{1, "us,µs"},         Unit{1'000, "ms"},
                                Unit{1'000'000, "s,sec"}, Unit{60'000'000, "min,m"},
                                Unit{3'600'000'000, "h"}, Unit{86'400'000'000, "d"}};

// This limit is far from where a deadline in nanoseconds overflows.
constexpr std::chrono::microseconds longest = std::chrono::days(365);
constexpr uint64_t largest_size = 1ULL << 50;
constexpr unsigned largest_entry = 8191;

[[noreturn]] void refuse(std::string_view text, std::string_view cause) {
  throw InvalidArgument(fmt::format("'{}' {}", escaped(text), cause));
}

std::optional<uint64_t> read_whole(std::string_view text, int base = 10) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// Reads a number with one of `units`, in multiples of the smallest.
std::optional<double> read_scaled(std::string_view text, std::span<const Unit> units) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  double value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error != std::errc() || end != digits.end()) {
    return std::nullopt;
  }
  text.remove_prefix(std::min(text.find_first_not_of(' ', digits.size()), text.size()));
  for (const Unit& unit : units) {
    for (const std::string_view name : split(unit.names, ',')) {
      if (std::ranges::equal(text, name, [](unsigned char a, unsigned char b) {
            return std::tolower(a) == std::tolower(b);
          })) {
        return value * static_cast<double>(unit.scale);
      }
    }
  }
  return value == 0 && text.empty() ? std::optional(0.0) : std::nullopt;
}

std::string print_scaled(uint64_t value, std::span<const Unit> units) {
  if (value == 0) {
    return "0";
  }
  const Unit& unit = *std::find_if(units.rbegin(), units.rend(),
                                   [&](const Unit& each) { return value % each.scale == 0; });
  return fmt::format("{}{}", value / unit.scale, split(unit.names, ',').front());
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size(); start += parts.back().size() + 1) {
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return parts;
}

uint64_t parse_number(std::string_view text, uint64_t min, uint64_t max) {
  const auto value = text.starts_with("0x") ? read_whole(text.substr(2), 16) : read_whole(text);
  if (!value || *value < min || *value > max) {
    refuse(text, fmt::format("is not a whole number from {} to {}", min, max));
  }
  return *value;
}

uint64_t parse_size(std::string_view text, uint64_t max) {
  const std::optional<double> bytes = read_scaled(text, size_units);
  if (!bytes || (*bytes > 0 && *bytes < 1)) {
    refuse(text, "is not a size; write one like 4096, 64K or 1.5GiB");
  }
  max = std::min(max, largest_size);
  if (*bytes > static_cast<double>(max)) {
    refuse(text, fmt::format("is too large; the most is {}", print_size(max)));
  }
  return std::llround(*bytes);
}

std::string print_size(uint64_t bytes) { return print_scaled(bytes, size_units); }

std::chrono::microseconds parse_duration(std::string_view text, std::chrono::microseconds step) {
  const std::optional<double> count = read_scaled(text, time_units);
  if (!count) {
    refuse(text, "is not a duration; write one with its unit, like 50us, 250ms, 30s or 5min");
  }
  if (*count > static_cast<double>(longest.count())) {
    refuse(text, fmt::format("is too long; the most is {}", print_duration(longest)));
  }
  const std::chrono::microseconds duration(std::llround(*count));
  if ((duration % step).count() != 0 || (duration.count() == 0 && *count > 0)) {
    refuse(text, fmt::format("is too fine; write a multiple of {}", print_duration(step)));
  }
  return duration;
}

std::string print_duration(std::chrono::microseconds duration) {
  return print_scaled(duration.count(), time_units);
}

std::vector<unsigned> parse_list(std::string_view text) {
  std::vector<unsigned> list;
  if (text.empty()) {
    return list;
  }
  for (const std::string_view range : split(text, ',')) {
    const std::vector<std::string_view> ends = split(range, '-');
    const auto first = read_whole(ends.front());
    const auto last = read_whole(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last || *last > largest_entry) {
      refuse(text,
             fmt::format("is not a list of numbers up to {}; write one like 0-3,8", largest_entry));
    }
    for (uint64_t entry = *first; entry <= *last; ++entry) {
      list.push_back(static_cast<unsigned>(entry));
    }
    if (list.size() > largest_entry + 1) {
      throw InvalidArgument(
          fmt::format("the list has over {} entries; name each number once", largest_entry + 1));
    }
  }
  return list;
}

std::string print_list(const std::vector<unsigned>& list) {
  std::string text;
  for (size_t first = 0, last = 0; first < list.size(); first = ++last) {
    while (last + 1 < list.size() && list[last + 1] == list[last] + 1) {
      ++last;
    }
    text += fmt::format("{}{}", first == 0 ? "" : ",", list[first]);
    if (last != first) {
      text += fmt::format("-{}", list[last]);
    }
  }
  return text;
}

}  // namespace rdmarpc::cmd
