// What the load generators share: their operands, their data and their report.
#pragma once

#include <chrono>
#include <cstdio>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace rdmarpc::bench {

using Clock = std::chrono::steady_clock;
using Operands = std::vector<std::string>;

inline Clock::time_point seconds_from_now(const std::string& seconds) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(
                            std::chrono::duration<double>(std::stod(seconds)));
}

inline void require(bool condition, const char* otherwise) {
  if (!condition) {
    throw std::runtime_error(otherwise);
  }
}

/// In test data, each 64-bit word holds its own offset.
inline bool holds_offsets(std::span<const std::byte> data, uint64_t offset) {
  using Pair [[gnu::vector_size(16)]] = uint64_t;
  Pair wanted{offset, offset + 8};
  Pair wrong{};
  for (size_t at = 0; at + sizeof(Pair) <= data.size(); at += sizeof(Pair)) {
    Pair found;
    std::memcpy(&found, &data[at], sizeof found);
    wrong |= found ^ wanted;
    wanted += sizeof(Pair);
  }
  return data.size() % sizeof(Pair) == 0 && (wrong[0] | wrong[1]) == 0;
}

/// With the keys of `rdmarpc bench --json`.
inline void report(uint64_t calls, size_t size, Clock::time_point start, double p50_us = 0) {
  const double rate =
      static_cast<double>(calls) / std::chrono::duration<double>(Clock::now() - start).count();
  std::printf(R"({"calls_per_second": %.3f, "bytes_per_second": %.0f, "latency_us": {"p50": %.2f}})"
              "\n",
              rate, rate * static_cast<double>(size), p50_us);
}

/// A main function. `usage` has a word for each operand.
inline int run(int argc, char** argv, std::span<const char* const> usage,
               void (*load)(const Operands&)) noexcept {
  if (static_cast<size_t>(argc) != usage.size() + 1) {
    std::fprintf(stderr, "usage: %s", argv[0]);
    for (const char* word : usage) {
      std::fprintf(stderr, " %s", word);
    }
    std::fputc('\n', stderr);
    return 2;
  }
  try {
    load({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return 1;
  }
}

}  // namespace rdmarpc::bench
