// RDMARPC_SCHEDULES sets how many schedules run, and RDMARPC_SEED runs that one alone.
#include <boost/test/unit_test.hpp>

#include "rdmarpc/log.h"
#include "tests/support/seeded.h"
#include "tests/xprt/rdma/schedule.h"

namespace rdmarpc::sim {
namespace {

BOOST_FIXTURE_TEST_SUITE(simulation, Quiet)

BOOST_AUTO_TEST_CASE(every_call_ends_once_and_everything_comes_back) {
  const uint64_t only = from_environment("RDMARPC_SEED", 0);
  const uint64_t last = only != 0 ? only : from_environment("RDMARPC_SCHEDULES", 10'000);
  set_log_level(only != 0 ? LogLevel::debug : LogLevel::error);
  std::map<std::string, uint64_t> totals;
  unsigned failures = 0;
  for (uint64_t seed = std::max<uint64_t>(only, 1); seed <= last && failures < 5; ++seed) {
    // For a crash, after which Boost prints the last checkpoint.
    BOOST_TEST_CHECKPOINT("replay with RDMARPC_SEED=" << seed);
    const Verdict verdict = run_schedule(seed);
    if (!verdict.violations.empty()) {
      BOOST_ERROR("replay with RDMARPC_SEED=" << seed << "\n" << verdict.violations);
      ++failures;
    }
    for (const auto& [name, count] : verdict.tally) {
      totals[name] += count;
    }
  }
  for (const auto& [name, count] : totals) {
    BOOST_TEST_MESSAGE(name << " " << count);
  }
  // The schedules are worth something only if they reach the hard places.
  for (const char* name : {"rules_roce",
                           "rules_iwarp_device",
                           "rules_unregistered",
                           "calls_ok",
                           "calls_cut_off",
                           "calls_timed_out",
                           "callbacks_ok",
                           "shutdowns",
                           "faults",
                           "send_queue_waits",
                           "pool_waits",
                           "long_calls",
                           "read_chunks",
                           "write_chunks",
                           "reply_chunks",
                           "remote_invalidations",
                           "reply_cache_hits",
                           "rejected_no_resources",
                           "timeouts",
                           "binds",
                           "local_invalidations"}) {
    BOOST_TEST((only != 0 || totals[name] != 0), "no schedule had any " << name);
  }
}

BOOST_AUTO_TEST_CASE(a_seed_replays_its_schedule) {
  for (uint64_t seed = 1; seed <= 30; ++seed) {
    BOOST_TEST((run_schedule(seed).tally == run_schedule(seed).tally), "seed " << seed);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim
