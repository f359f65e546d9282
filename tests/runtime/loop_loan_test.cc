#include "runtime/loop_loan.h"

#include <sys/wait.h>
#include <unistd.h>

#include <boost/test/unit_test.hpp>
#include <filesystem>
#include <fstream>

#include "tests/support/fixture.h"

namespace rdmarpc {
namespace {

/// The owner's thread counts how often it gets the loop back, and keeps it until lend().
struct Lender {
  explicit Lender(Duration period = std::chrono::milliseconds(1)) : loan(period) {}
  ~Lender() {
    {
      const auto lock = loan.lock();
      stopping = true;
      loan.recall();
      loan.release();
    }
    owner.join();
  }

  void lend() {
    const auto lock = loan.lock();
    loan.release();
  }
  bool gets_it_back(int times) const {
    return test::eventually([&] { return returns >= times; });
  }
  /// Each return takes the monitor two rounds.
  bool goes_idle(int times) {
    for (int left = times; left > 0; --left) {
      const int before = returns;
      lend();
      if (!gets_it_back(before + 1)) {
        return false;
      }
    }
    return true;
  }

  LoopLoan loan;
  bool stopping = false;
  std::atomic<int> returns = 0;
  std::thread owner{[this] {
    auto lock = loan.lock();
    for (loan.await_recall(lock); !stopping; loan.await_recall(lock)) {
      ++returns;
    }
  }};
};

bool has_monitors(int wanted) {
  return test::eventually([wanted] {
    int count = 0;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      std::string name;
      std::ifstream(task.path() / "comm") >> name;
      count += name == "rpc-idle" ? 1 : 0;
    }
    return count == wanted;
  });
}

BOOST_AUTO_TEST_SUITE(loop_loans)

BOOST_AUTO_TEST_CASE(there_is_one_monitor_and_it_ends_with_its_last_user) {
  {
    Lender first;
    Lender second;
    BOOST_TEST((first.goes_idle(1) && second.goes_idle(1)));
    BOOST_TEST(has_monitors(1));
  }
  BOOST_TEST(has_monitors(0));
  BOOST_TEST(Lender().goes_idle(1));
}

BOOST_AUTO_TEST_CASE(only_a_loop_that_was_released_and_is_free_goes_back) {
  Lender unused;
  Lender borrowed;
  Lender returned;
  {
    const auto lock = borrowed.loan.lock();
    borrowed.loan.release();
    borrowed.loan.take();
  }
  Lender().lend();  // The monitor must forget a loan that is destroyed.
  BOOST_TEST_REQUIRE(returned.goes_idle(1));
  BOOST_TEST_REQUIRE(Lender().goes_idle(3));
  BOOST_TEST(unused.returns == 0);
  BOOST_TEST(borrowed.returns == 0);
  BOOST_TEST(returned.returns == 1);
  BOOST_TEST(borrowed.goes_idle(1));
}

BOOST_AUTO_TEST_CASE(a_recall_waits_for_the_borrower_and_a_later_borrower_cancels_it) {
  Lender lender(std::chrono::hours(1));
  {
    const auto lock = lender.loan.lock();
    lender.loan.recall();
    lender.loan.take();
    lender.loan.release();
  }
  // A long period neither delays a short one nor is cut short by it.
  BOOST_TEST_REQUIRE(Lender().goes_idle(3));
  BOOST_TEST_REQUIRE(lender.returns == 0);
  {
    const auto lock = lender.loan.lock();
    lender.loan.take();
    lender.loan.recall();
  }
  BOOST_TEST_REQUIRE(Lender().goes_idle(3));
  BOOST_TEST(lender.returns == 0);
  BOOST_TEST(lender.goes_idle(1));
}

BOOST_AUTO_TEST_CASE(the_child_of_a_fork_gets_its_own_monitor) {
  Lender inherited;
  BOOST_TEST_REQUIRE(inherited.goes_idle(1));
  const pid_t child = fork();
  if (child == 0) {
    alarm(test::patience.count());
    _exit(Lender().goes_idle(2) ? 0 : 1);
  }
  int status = -1;
  BOOST_TEST(waitpid(child, &status, 0) == child);
  BOOST_TEST(status == 0);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc
