#include "runtime/spin.h"

#include <boost/test/unit_test.hpp>

namespace rdmarpc {
namespace {

using namespace std::chrono_literals;

struct Spinner {
  /// Works for `work`, and then idles for `gap`. Returns for how many microseconds it spun.
  int serve(Spin::Duration work, Spin::Duration gap) {
    spin.worked(now);
    now += work;
    const Spin::TimePoint next = now + gap;
    int spun = 0;
    for (; now < next && spin.should_spin(now); now += 1us) {
      ++spun;
    }
    now = next;
    return spun;
  }

  Spin spin{50us};
  Spin::TimePoint now{1h};
};

BOOST_FIXTURE_TEST_SUITE(spinning, Spinner)

BOOST_AUTO_TEST_CASE(brief_work_gets_the_least_and_zero_gets_none) {
  BOOST_TEST(serve(1us, 1s) == 50);
  spin = Spin(0us);
  BOOST_TEST(serve(1ms, 1s) == 0);
}

BOOST_AUTO_TEST_CASE(long_work_earns_twice_its_time_up_to_a_limit) {
  BOOST_TEST(serve(200us, 1s) == 400);
  BOOST_TEST(serve(1s, 1s) == 1000);
}

BOOST_AUTO_TEST_CASE(brief_work_keeps_what_is_left_of_a_long_spin) {
  BOOST_TEST(serve(200us, 100us) == 100);
  BOOST_TEST(serve(5us, 1s) == 310);
}

BOOST_AUTO_TEST_CASE(a_slow_caller_costs_little_more_than_twice_its_work) {
  int spun = 0;
  for (int call = 0; call < 1000; ++call) {
    spun += serve(3us, 5ms);
  }
  BOOST_TEST(spun <= 2 * 3000 + 300);
}

// Two ends that both sleep answer each other too slowly for the least spin.
BOOST_AUTO_TEST_CASE(skipped_spins_add_up_to_one_that_outlasts_a_sleeping_peer) {
  int longest = 0;
  for (int call = 0; call < 40; ++call) {
    longest = std::max(longest, serve(5us, 120us));
  }
  BOOST_TEST(longest == 120);
}

BOOST_AUTO_TEST_CASE(a_crowded_cpu_stops_it_for_longer_each_time) {
  for (const auto pause : {3ms, 6ms, 12ms}) {
    BOOST_TEST(serve(1us, 10us) == 10);
    spin.yielded(now - 3ms, now);
    const Spin::TimePoint stopped = now;
    while (serve(1us, 10us) == 0) {
    }
    BOOST_TEST((now - stopped >= pause && now - stopped < pause + 30us));
    now += 3ms - 100us;
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc
