#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <functional>
#include <numeric>
#include <type_traits>

namespace rdmarpc {

/// Counts durations in fixed memory, in buckets that widen as the durations grow.
///
/// The narrowest buckets span 2^UnitBits ns, and each doubling has 2^PrecisionBits buckets. They
/// reach to 2^RangeBits ns, and the last one also takes all that is longer. With KeepsExtremes, the
/// least and the greatest duration are kept exactly.
template <unsigned UnitBits, unsigned PrecisionBits, unsigned RangeBits, bool KeepsExtremes>
class LogHistogram {
 public:
  static constexpr size_t buckets_per_doubling = size_t{1} << PrecisionBits;
  static constexpr size_t bucket_count =
      (RangeBits - UnitBits - PrecisionBits + 1) * buckets_per_doubling;

  /// A bucket holds durations that are shorter than this.
  static constexpr std::chrono::nanoseconds upper_bound(size_t bucket) {
    return std::chrono::nanoseconds(lower_bound_ns(bucket + 1));
  }

  void add(std::chrono::nanoseconds duration) {
    const uint64_t units = static_cast<uint64_t>(duration.count()) >> UnitBits;
    const size_t shift =
        static_cast<size_t>(std::bit_width(units | buckets_per_doubling)) - 1 - PrecisionBits;
    ++buckets_[std::min(shift * buckets_per_doubling + (units >> shift), bucket_count - 1)];
    total_ += duration;
    if constexpr (KeepsExtremes) {
      extremes_.include({duration, duration});
    }
  }

  LogHistogram& operator+=(const LogHistogram& other) {
    std::ranges::transform(buckets_, other.buckets_, buckets_.begin(), std::plus());
    total_ += other.total_;
    if constexpr (KeepsExtremes) {
      extremes_.include(other.extremes_);
    }
    return *this;
  }

  /// Leaves what was added since `earlier` was copied from this histogram.
  LogHistogram& operator-=(const LogHistogram& earlier) {
    static_assert(!KeepsExtremes, "The extremes of a difference are unknown.");
    std::ranges::transform(buckets_, earlier.buckets_, buckets_.begin(), std::minus());
    total_ -= earlier.total_;
    return *this;
  }

  const std::array<uint64_t, bucket_count>& buckets() const { return buckets_; }
  uint64_t count() const { return std::reduce(buckets_.begin(), buckets_.end()); }
  std::chrono::nanoseconds total() const { return total_; }

  /// Returns the duration that `percent` of the entries do not exceed, or 0 if there are none.
  double percentile_us(double percent) const {
    if (count() == 0) {
      return 0;
    }
    double result = interpolate_ns(static_cast<double>(count()) * percent / 100);
    if constexpr (KeepsExtremes) {
      const auto least = static_cast<double>(extremes_.least.count());
      const auto greatest = static_cast<double>(extremes_.greatest.count());
      result = percent >= 100 ? greatest : std::clamp(result, least, greatest);
    }
    return result / 1000;
  }

 private:
  struct Extremes {
    void include(const Extremes& other) {
      least = std::min(least, other.least);
      greatest = std::max(greatest, other.greatest);
    }

    std::chrono::nanoseconds least = std::chrono::nanoseconds::max();
    std::chrono::nanoseconds greatest{};
  };
  struct NoExtremes {};

  static constexpr int64_t lower_bound_ns(size_t bucket) {
    const size_t shift = std::max<size_t>(bucket / buckets_per_doubling, 1) - 1;
    return static_cast<int64_t>((bucket - shift * buckets_per_doubling) << (shift + UnitBits));
  }

  /// Assumes that the entries of a bucket are spread evenly over it.
  double interpolate_ns(double rank) const {
    for (size_t bucket = 0; bucket < bucket_count; ++bucket) {
      const auto held = static_cast<double>(buckets_[bucket]);
      if (held > 0 && rank <= held) {
        const auto shortest = static_cast<double>(lower_bound_ns(bucket));
        const auto longest = static_cast<double>(lower_bound_ns(bucket + 1) - 1);
        return shortest + (longest - shortest) * rank / held;
      }
      rank -= held;
    }
    return 0;
  }

  std::array<uint64_t, bucket_count> buckets_{};
  std::chrono::nanoseconds total_{};
  [[no_unique_address]] std::conditional_t<KeepsExtremes, Extremes, NoExtremes> extremes_{};
};

/// A server keeps one of these for each procedure on each shard, so it takes under 1 KiB. It has
/// four buckets to a doubling, from 256 ns to over four minutes.
using LatencyHistogram = LogHistogram<8, 2, 38, false>;

/// Measuring tools use this one. Its percentiles are right to within 1%, up to over an hour.
using PreciseHistogram = LogHistogram<0, 7, 42, true>;

}  // namespace rdmarpc
