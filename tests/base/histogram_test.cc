#include "base/histogram.h"

#include <boost/test/unit_test.hpp>
#include <cmath>

namespace rdmarpc {

BOOST_AUTO_TEST_CASE(percentiles_are_within_one_percent) {
  BOOST_TEST(PreciseHistogram().percentile_us(50) == 0);
  for (const int64_t step : {1, 37, 1000, 999'999'937}) {
    PreciseHistogram odd;
    PreciseHistogram all;
    for (int i = 1; i <= 1000; ++i) {
      (i % 2 == 1 ? odd : all).add(std::chrono::nanoseconds(i * step));
    }
    all += odd;
    const auto scale = static_cast<double>(step);
    BOOST_TEST(all.percentile_us(0) == scale / 1000);
    BOOST_TEST(all.percentile_us(100) == scale);
    for (int percent = 1; percent < 100; ++percent) {
      BOOST_TEST(std::abs(all.percentile_us(percent) / (scale * percent / 100) - 1) < 0.01);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_duration_goes_in_the_bucket_whose_bound_is_next_above_it) {
  static_assert(sizeof(LatencyHistogram) < 1024);
  // The metrics show these bounds.
  BOOST_TEST(LatencyHistogram::upper_bound(3).count() == 1024);
  BOOST_TEST(LatencyHistogram::upper_bound(4).count() == 1280);
  BOOST_TEST(LatencyHistogram::upper_bound(103).count() == int64_t{1} << 35);
  for (size_t bucket = 0; bucket + 1 < LatencyHistogram::bucket_count; ++bucket) {
    LatencyHistogram histogram;
    histogram.add(LatencyHistogram::upper_bound(bucket) - std::chrono::nanoseconds(1));
    histogram.add(LatencyHistogram::upper_bound(bucket));
    BOOST_TEST(histogram.buckets()[bucket] == 1U);
    BOOST_TEST(histogram.buckets()[bucket + 1] == 1U);
  }
}

BOOST_AUTO_TEST_CASE(a_duration_beyond_the_range_still_counts) {
  PreciseHistogram histogram;
  histogram.add(std::chrono::hours(24));
  histogram.add(std::chrono::nanoseconds(0));
  BOOST_TEST(histogram.buckets().back() == 1U);
  BOOST_TEST(histogram.percentile_us(100) == 86'400e6);
}

}  // namespace rdmarpc
