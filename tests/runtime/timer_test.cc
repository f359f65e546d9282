#include <boost/test/unit_test.hpp>
#include <deque>
#include <map>
#include <random>

#include "runtime/loop.h"

namespace rdmarpc {
namespace {

struct ManualClock final : Environment {
  TimePoint now() override { return time; }
  void offload(Job job) override { job(); }

  TimePoint time{std::chrono::hours(1)};
};

}  // namespace

BOOST_AUTO_TEST_SUITE(timers)

BOOST_AUTO_TEST_CASE(they_run_by_deadline_and_then_in_the_order_of_their_starts) {
  ManualClock clock;
  Loop loop({.environment = &clock});
  std::vector<size_t> ran;
  std::deque<Timer> all;
  for (size_t index = 0; index < 50; ++index) {
    all.emplace_back([&ran, index] { ran.push_back(index); });
  }
  std::multimap<TimePoint, size_t> running;
  std::minstd_rand random(1);
  for (int step = 0; step < 5000; ++step) {
    const size_t index = random() % all.size();
    std::erase_if(running, [&](const auto& entry) { return entry.second == index; });
    if (random() % 4 == 0) {
      all[index].cancel();
    } else {
      const std::chrono::seconds delay(1 + random() % 8);
      all[index].start(loop, delay);
      running.emplace(clock.time + delay, index);
    }
    clock.time += std::chrono::seconds(random() % 8 == 0 ? 1 : 0);
    std::vector<size_t> due;
    while (!running.empty() && running.begin()->first <= clock.time) {
      due.push_back(running.extract(running.begin()).mapped());
    }
    loop.run_once({});
    BOOST_REQUIRE(std::exchange(ran, {}) == due);
    BOOST_REQUIRE(loop.next_deadline() ==
                  (running.empty() ? TimePoint::max() : running.begin()->first));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc
