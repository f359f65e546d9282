#include "clnt/driver.h"

#include <sys/resource.h>

#include <boost/test/unit_test.hpp>

#include "tests/support/fixture.h"

namespace rdmarpc::clnt {
namespace {

using namespace std::chrono_literals;

struct Driven {
  /// A blocking call whose answer takes so long.
  void call(Duration duration) {
    Driver::Waiter waiter;
    Timer answer([&] {
      in_flight = false;
      driver.signal(waiter);
    });
    loop.post([&] {
      in_flight = true;
      answer.start(loop, duration);
    });
    driver.wait(waiter);
  }

  /// Only the background thread can answer this, and nothing asks it to run.
  long sleeps_of_background_thread() {
    loop.post([this] {
      rusage usage{};
      getrusage(RUSAGE_THREAD, &usage);
      sleeps.put(usage.ru_nvcsw);
    });
    return sleeps.take();
  }

  test::Mailbox<long> sleeps;
  bool in_flight = false;
  Loop loop;
  Driver driver{loop, [this] { return in_flight; }};
};

BOOST_FIXTURE_TEST_SUITE(driving, Driven)

// The background thread carries the first call of each round itself, and then steps aside.
BOOST_AUTO_TEST_CASE(the_background_thread_takes_over_after_short_and_long_calls) {
  for (const auto last : {0ms, 5ms, 50ms}) {
    for (const int calls : {1, 2, 3}) {
      for (int i = 0; i < calls; ++i) {
        call(last);
      }
      BOOST_CHECK_NO_THROW(sleeps_of_background_thread());
    }
  }
}

BOOST_AUTO_TEST_CASE(the_background_thread_sleeps_through_a_run_of_calls) {
  call(0ms);
  for (const auto each : {5ms, 25ms}) {
    const long before = sleeps_of_background_thread();
    for (auto spent = 0ms; spent < 1s; spent += each) {
      call(each);
    }
    // The two hand-overs take a few. Waking for each call, or on a timer, takes 40 or more.
    BOOST_TEST(sleeps_of_background_thread() - before < 30);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::clnt
