#include "fs/activity/heavy_hitters.h"

#include <boost/test/unit_test.hpp>

namespace rdmarpc::fs::test {

BOOST_AUTO_TEST_CASE(a_busy_key_outlasts_any_number_of_others) {
  using Counter = HeavyHitters<uint32_t>;
  constexpr uint32_t others = 10 * Counter::capacity;
  Counter counter;
  for (uint32_t key = 0; key < others; ++key) {
    counter.add(key, {1, 0});
    if (key % 1024 == 0) {
      counter.add(others, {1, 10});
    }
  }
  BOOST_TEST(counter.busiest(SIZE_MAX).size() <= Counter::capacity);
  const auto [key, count] = counter.busiest(1).at(0);
  BOOST_TEST(key == others);
  BOOST_TEST(count.calls == 40U);
  BOOST_TEST(count.bytes == 400U);
}

}  // namespace rdmarpc::fs::test
