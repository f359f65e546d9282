#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <functional>

namespace rdmarpc::svc {

/// Counts durations in buckets, four to each power of two, from 256 ns to over two minutes.
struct LatencyHistogram {
  static constexpr size_t bucket_count = 116;

  /// Bucket n holds what is shorter than this, and the last one all the rest too.
  static constexpr std::chrono::nanoseconds upper_bound(size_t bucket) {
    return std::chrono::nanoseconds(bucket < 4 ? (bucket + 1) << unit_shift
                                               : (5 + bucket % 4) << (bucket / 4 - 1 + unit_shift));
  }

  void add(std::chrono::nanoseconds duration) {
    const uint64_t units = static_cast<uint64_t>(duration.count()) >> unit_shift;
    const auto shift = static_cast<size_t>(std::bit_width(units | 4)) - 3;
    ++buckets[std::min(shift * 4 + (units >> shift), bucket_count - 1)];
    total += duration;
  }

  void operator+=(const LatencyHistogram& other) {
    std::ranges::transform(buckets, other.buckets, buckets.begin(), std::plus());
    total += other.total;
  }

  std::array<uint64_t, bucket_count> buckets{};
  std::chrono::nanoseconds total{};

 private:
  static constexpr unsigned unit_shift = 8;
};

}  // namespace rdmarpc::svc
