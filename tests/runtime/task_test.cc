#include "rdmarpc/task.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/executor.h"
#include "tests/support/fixture.h"

namespace rdmarpc::test {
namespace {

using namespace std::chrono_literals;

Task<int> twice(int number) { co_return 2 * number; }

Task<int> thrown() {
  throw std::range_error("on purpose");
  co_return 0;
}

/// A loop that the test's own thread runs.
struct OnLoop {
  OnLoop() { loop->set_executor(executor); }

  void start(Task<> task) { spawn(note_end(std::move(task))); }

  Task<> note_end(Task<> task) {
    try {
      co_await task;
      ending = executor.is_current() ? "done" : "elsewhere";
    } catch (const Cancelled&) {
      ending = "cancelled";
    } catch (const Error&) {
      ending = "failed";
    }
  }

  void settle() const {
    while (loop->run_once(0s)) {
    }
  }

  std::string run() {
    while (ending.empty()) {
      loop->run_once();
    }
    return std::exchange(ending, {});
  }

  std::string ending;
  std::shared_ptr<Loop> loop = std::make_shared<Loop>();
  const Executor executor = detail::ExecutorAccess::make(loop);
};

}  // namespace

BOOST_AUTO_TEST_SUITE(tasks)

BOOST_AUTO_TEST_CASE(a_task_gives_its_value_or_its_exception) {
  BOOST_TEST(sync_wait(twice(21)) == 42);
  BOOST_CHECK_THROW(sync_wait(thrown()), std::range_error);
}

BOOST_AUTO_TEST_CASE(a_long_loop_of_tasks_that_never_wait_needs_no_stack) {
  const auto sum = []() -> Task<int> {
    int total = 0;
    for (int i = 0; i < 500'000; ++i) {
      total += co_await twice(1);
    }
    co_return total;
  };
  BOOST_TEST(sync_wait(sum()) == 1'000'000);
}

BOOST_AUTO_TEST_CASE(a_callback_owns_what_cannot_be_copied) {
  const auto owned = std::make_shared<int>(7);
  Callback<int(int)> small = [kept = std::make_unique<int>(1), owned](int n) { return n + *kept; };
  Callback<int(int)> large = [owned, padding = std::array<int, 64>{}](int n) {
    return n + padding[1] + *owned;
  };
  BOOST_TEST(small(1) == 2);
  small = std::move(large);
  BOOST_TEST(small(1) == 8);
  BOOST_TEST(owned.use_count() == 2);
  small = {};
  BOOST_TEST(owned.use_count() == 1);
}

BOOST_FIXTURE_TEST_CASE(a_sleep_lasts_its_time, OnLoop) {
  const TimePoint before = Clock::now();
  start(executor.sleep_for(5ms));
  BOOST_TEST(run() == "done");
  BOOST_CHECK(Clock::now() - before >= 5ms);
}

BOOST_FIXTURE_TEST_CASE(a_descriptor_is_awaited_until_it_is_ready, OnLoop) {
  std::array<int, 2> ends{};
  BOOST_REQUIRE(::pipe2(ends.data(), O_CLOEXEC) == 0);
  const Fd reading(ends[0]);
  const Fd writing(ends[1]);
  start(executor.writable(writing.get()));
  BOOST_TEST(run() == "done");
  start(executor.readable(reading.get()));
  settle();
  BOOST_TEST(ending.empty());
  BOOST_REQUIRE(::write(writing.get(), "x", 1) == 1);
  BOOST_TEST(run() == "done");
  start(executor.readable(-1));
  BOOST_TEST(run() == "failed");
}

BOOST_FIXTURE_TEST_CASE(a_stop_token_cancels_a_wait_before_or_during_it, OnLoop) {
  std::stop_source source;
  start(executor.sleep_for(1h, source.get_token()));
  settle();
  std::jthread([&] { source.request_stop(); }).join();
  BOOST_TEST(run() == "cancelled");
  start(executor.sleep_for(1h, source.get_token()));
  BOOST_TEST(run() == "cancelled");
}

BOOST_FIXTURE_TEST_CASE(the_end_of_a_loop_cancels_every_wait, OnLoop) {
  start(executor.sleep_for(1h));
  settle();
  loop->close();
  BOOST_TEST(run() == "cancelled");
  start(executor.schedule());
  BOOST_TEST(run() == "cancelled");
  loop.reset();
  start(executor.sleep_for(1h));
  BOOST_TEST(run() == "cancelled");
  BOOST_TEST(!executor.post([] {}));
}

BOOST_FIXTURE_TEST_CASE(posted_work_that_throws_leaves_the_loop_running, OnLoop) {
  executor.post([] { throw std::runtime_error("on purpose"); });
  start(executor.schedule());
  BOOST_TEST(run() == "done");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
