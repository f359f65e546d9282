#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdint>

namespace rdmarpc::cmd {

/// Counts durations in fixed memory. Percentiles are right to within 1%, and extremes are exact.
class Histogram {
 public:
  void add(std::chrono::nanoseconds duration) {
    const auto value = static_cast<uint64_t>(duration.count());
    // Each doubling has 2^precision buckets.
    const unsigned shift =
        static_cast<unsigned>(std::bit_width(value | 1U << precision)) - 1 - precision;
    ++buckets_[(uint64_t{shift} << precision) + (value >> shift)];
    ++count_;
    min_ = std::min(min_, value);
    max_ = std::max(max_, value);
  }

  void merge(const Histogram& other) {
    for (size_t i = 0; i < buckets_.size(); ++i) {
      buckets_[i] += other.buckets_[i];
    }
    count_ += other.count_;
    min_ = std::min(min_, other.min_);
    max_ = std::max(max_, other.max_);
  }

  uint64_t count() const { return count_; }

  /// The duration that `percent` of the entries do not exceed, or 0 if there are none.
  double percentile_us(double percent) const {
    const auto rank = static_cast<uint64_t>(std::ceil(static_cast<double>(count_) * percent / 100));
    const uint64_t value = rank >= count_ ? max_ : rank <= 1 ? min_ : value_at(rank);
    return static_cast<double>(value) / 1000;
  }

 private:
  static constexpr unsigned precision = 6;

  uint64_t value_at(uint64_t rank) const {
    size_t index = 0;
    uint64_t seen = buckets_[0];
    while (seen < rank) {
      seen += buckets_[++index];
    }
    const size_t shift = std::max<size_t>(index >> precision, 1) - 1;
    const uint64_t low = uint64_t{index - (shift << precision)} << shift;
    return std::clamp(low + (uint64_t{1} << shift) / 2, min_, max_);
  }

  std::array<uint64_t, (65 - precision) << precision> buckets_{};
  uint64_t count_ = 0;
  uint64_t min_ = UINT64_MAX;
  uint64_t max_ = 0;
};

}  // namespace rdmarpc::cmd
