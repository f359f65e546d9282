#include "clnt/idle_monitor.h"

#include <sys/wait.h>
#include <unistd.h>

#include <boost/test/unit_test.hpp>

#include "tests/support/fixture.h"

namespace rdmarpc::clnt {
namespace {

struct Counting final : IdleMonitor::Subject {
  explicit Counting(int most) : wanted(most) { monitor->watch(*this); }
  ~Counting() { monitor->forget(*this); }

  bool check_idle() override { return ++checks < wanted; }
  bool gets(int count) const {
    return test::eventually([&] { return checks >= count; });
  }

  const int wanted;
  std::atomic<int> checks = 0;
  const std::shared_ptr<IdleMonitor> monitor = IdleMonitor::shared();
};

BOOST_AUTO_TEST_SUITE(idle_monitoring)

BOOST_AUTO_TEST_CASE(there_is_one_and_it_ends_with_its_last_user) {
  std::shared_ptr<IdleMonitor> first = IdleMonitor::shared();
  BOOST_TEST(IdleMonitor::shared() == first);
  const std::weak_ptr<IdleMonitor> gone = std::exchange(first, nullptr);
  BOOST_TEST(gone.expired());
  BOOST_TEST(Counting(1).gets(1));
}

BOOST_AUTO_TEST_CASE(checks_end_when_declined_or_forgotten) {
  Counting declining(2);
  Counting forgotten(INT_MAX);
  BOOST_TEST_REQUIRE((declining.gets(2) && forgotten.gets(2)));
  forgotten.monitor->forget(forgotten);
  const int checks = forgotten.checks;
  BOOST_TEST_REQUIRE(Counting(3).gets(3));
  BOOST_TEST(declining.checks == 2);
  BOOST_TEST(forgotten.checks == checks);
}

BOOST_AUTO_TEST_CASE(the_child_of_a_fork_gets_its_own) {
  const Counting inherited(INT_MAX);
  BOOST_TEST_REQUIRE(inherited.gets(1));
  const pid_t child = fork();
  if (child == 0) {
    alarm(test::patience.count());
    _exit(Counting(2).gets(2) ? 0 : 1);
  }
  int status = -1;
  BOOST_TEST(waitpid(child, &status, 0) == child);
  BOOST_TEST(status == 0);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::clnt
