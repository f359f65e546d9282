// The limits of a session: how long it bears silence, and what the server keeps for it.
#include <boost/test/unit_test.hpp>

#include "svc/replay/sessions.h"
#include "tests/clnt/two_paths.h"
#include "tests/xprt/rdma/fixture.h"

namespace rdmarpc::sim {
namespace {

using namespace std::chrono_literals;
using rpc::session::replay_period;

struct Limited : World {
  /// Starts `calls` that are not idempotent.
  void stamp_all(size_t calls, std::chrono::milliseconds timeout = 60s) {
    while (calls-- != 0) {
      world.session->call_async(
          stamp, {.tail = {tail}},
          [this](const Result<Items>& result) { endings.push_back(result.status().code); },
          {.timeout = timeout, .max_bulk = 0});
    }
  }

  size_t bytes_kept() const { return world.server->sessions().account().used; }

  const Data tail = pattern(2000);
  Endings endings;
  Service service;
  TwoPaths world{scheduler};
};

/// The table alone.
struct Table {
  std::shared_ptr<svc::SessionConnection> bind(uint8_t session, uint64_t serial) {
    auto binding = std::make_shared<svc::SessionConnection>(1, sessions.account());
    BOOST_REQUIRE(
        sessions.bind({.id = {std::byte{session}}, .serial = serial}, binding, now).has_value());
    return binding;
  }

  bool keep(const svc::SessionConnection& binding, uint32_t xid) {
    svc::ReplyLog::Entry entry(sessions.account());
    entry.xid = xid;
    entry.allowance.set(1);
    return sessions.keep(*binding.session, entry, now);
  }

  TimePoint now{1h};
  svc::Sessions sessions{{.max_lingering = 2000, .linger = 2min, .reply_bytes = 1 << 20}};
};

BOOST_AUTO_TEST_SUITE(limits)

BOOST_FIXTURE_TEST_CASE(a_black_hole_under_full_load_evicts_no_reply_that_is_needed, Limited) {
  world.paths[0].connections = 1;
  world.chosen.policy = PathPolicy::round_robin;
  world.start(service.program());
  const uint32_t credits = world.options.transport.credits;
  // Credits grow with use.
  stamp_all(3000);
  scheduler.run_for(100ms);
  for (Probe* end : world.client_ends(0)) {
    end->delay(true);
  }
  // The other path goes through its own log many times before the first is given up.
  stamp_all(3000);
  scheduler.run_for(100ms);
  BOOST_TEST(service.runs == 6000U);
  BOOST_TEST(world.session->paths()[0].in_flight == credits - 1);
  // On the default settings.
  scheduler.run_until([&] { return endings.size() == 6000; }, 2s);
  BOOST_TEST(std::ranges::count(endings, Code::ok) == 6000);
  BOOST_TEST(service.runs == 6000U);
  BOOST_TEST(world.server->counter("reply_cache_hits") == credits - 1);
}

BOOST_FIXTURE_TEST_CASE(the_calls_of_a_reset_path_end_within_100_ms, Limited) {
  world.chosen.policy = PathPolicy::round_robin;
  world.start(service.program());
  BOOST_REQUIRE(world.becomes_whole());
  stamp_all(30);
  BOOST_REQUIRE(scheduler.run_until([&] { return world.session->paths()[0].in_flight != 0; }));
  for (Probe* end : world.client_ends(0)) {
    end->sever();
  }
  scheduler.run_for(100ms);
  BOOST_TEST(std::ranges::count(endings, Code::ok) == 30);
  BOOST_TEST(world.session->paths()[1].resends != 0U);
  BOOST_TEST(service.runs == 30U);
}

BOOST_FIXTURE_TEST_CASE(a_refused_path_backs_off_with_jitter, Limited) {
  world.paths.erase(world.paths.begin());
  world.chosen.max_backoff = 1s;
  world.start(service.program());
  BOOST_REQUIRE(world.becomes_whole());
  world.server.reset();
  std::vector<Duration> gaps;
  while (gaps.size() < 20) {
    const uint64_t opens = world.client_fabric.counters().opens;
    const TimePoint before = scheduler.now();
    BOOST_REQUIRE(
        scheduler.run_until([&] { return world.client_fabric.counters().opens > opens; }, 2s));
    gaps.push_back(scheduler.now() - before);
  }
  BOOST_TEST((gaps[0] < 50ms));
  const auto [least, most] = std::ranges::minmax(std::span(gaps).last(10));
  BOOST_TEST((least > 490ms && most < 1010ms && most - least > 10ms));
}

BOOST_FIXTURE_TEST_CASE(only_a_quiet_path_gets_heartbeats_and_a_stuck_send_fails_it, Limited) {
  world.paths[0].connections = 1;
  world.paths[1].priority = 1;
  world.start(service.program());
  for (int i = 0; i < 20; ++i) {
    stamp_all(1);
    scheduler.run_for(200ms);
  }
  BOOST_TEST(world.session->paths()[0].heartbeats == 0U);
  BOOST_TEST(world.session->paths()[1].heartbeats != 0U);
  world.server_ends(0).at(0)->stall(true);
  stamp_all(1);
  BOOST_TEST(scheduler.run_until([&] { return endings.size() == 21; }, 2s));
  BOOST_TEST(world.session->paths()[0].failures == 1U);
  BOOST_TEST(std::ranges::count(endings, Code::ok) == 21);
  BOOST_TEST(service.runs == 21U);
}

BOOST_FIXTURE_TEST_CASE(a_reply_that_nobody_comes_for_is_dropped_in_time, Limited) {
  world.paths[0].connections = 1;
  world.paths[1].priority = 1;
  world.start(service.program());
  BOOST_REQUIRE(world.becomes_whole());
  world.network.unreachable_host = world.host_of(0);
  world.client_ends(0).at(0)->delay(true);
  stamp_all(1, 100ms);
  scheduler.settle();
  // FENCE comes when the connection is long gone, and its answer after the call's deadline.
  Probe* const standby = world.client_ends(1).at(0);
  standby->delay(true);
  standby->other_end()->delay(true);
  world.client_ends(0).at(0)->sever();
  scheduler.run_for(10ms);
  standby->other_end()->delay(false);
  scheduler.run_for(200ms);
  standby->delay(false);
  BOOST_TEST((endings == Endings{Code::timed_out}));
  // With that the client also lets the server forget the failed connection.
  world.network.unreachable_host.reset();
  scheduler.run_for(replay_period - 1min);
  BOOST_TEST(bytes_kept() > tail.size());
  scheduler.run_for(1min);
  BOOST_TEST(bytes_kept() == 0U);
}

BOOST_FIXTURE_TEST_CASE(a_connection_whose_bind_cannot_be_sent_is_never_used, Limited) {
  // So many serials make BIND a long call, for which no memory can be exposed.
  world.paths[0].connections = world.paths[1].connections = 64;
  world.chosen.transport.inline_send = 1024;
  world.client_fabric.device().faults.expose = 1;
  world.start(service.program());
  BOOST_TEST(scheduler.run_until(
      [&] { return world.session->paths()[0].last_error.starts_with("its first call failed"); }));
  world.client_fabric.device().faults.expose = 0;
  BOOST_REQUIRE(world.becomes_whole());
  BOOST_TEST(world.server->sessions().report({}).at(0).connections.size() == 128U);
}

BOOST_FIXTURE_TEST_CASE(one_session_has_only_so_many_closed_connections_remembered, Table) {
  const auto open = bind(1, 0);
  for (uint64_t serial = 1; serial <= 3000; ++serial) {
    sessions.unbind(*bind(1, serial), now);
  }
  BOOST_TEST(!!sessions.find(*open->session, svc::Sessions::max_connections - 1, {}));
  BOOST_TEST(!sessions.find(*open->session, svc::Sessions::max_connections, {}));

  // That leaves room for another, up to the limit on all together.
  const auto other = bind(2, 0);
  for (uint64_t serial = 1; serial <= 1000; ++serial) {
    sessions.unbind(*bind(2, serial), now);
  }
  const uint64_t room = 2000 - (svc::Sessions::max_connections - 1);
  BOOST_TEST(!!sessions.find(*other->session, room, {}));
  BOOST_TEST(!sessions.find(*other->session, room + 1, {}));

  // What its client no longer wants makes room again.
  BOOST_TEST(!sessions.find(*open->session, 1, {.last = 3000}));
  sessions.unbind(*bind(2, 1001), now);
  BOOST_TEST(!!sessions.find(*other->session, 1001, {}));
}

BOOST_FIXTURE_TEST_CASE(one_session_has_only_so_many_replies_waiting, Table) {
  const auto greedy = bind(1, 0);
  uint32_t kept = 0;
  while (kept <= svc::Sessions::max_replays && keep(*greedy, kept)) {
    ++kept;
  }
  BOOST_TEST(kept == svc::Sessions::max_replays);
  const auto other = bind(2, 0);
  BOOST_TEST(keep(*other, 0));

  // To ask again is to start its time again.
  now += 1min;
  BOOST_TEST(keep(*greedy, 0));
  sessions.expire(now + replay_period - 1s);
  BOOST_TEST(sessions.account().used == 1U);
  sessions.unbind(*greedy, now);
  BOOST_TEST(sessions.expire(now + 2min).size() == 1U);
  BOOST_TEST(sessions.account().used == 0U);
  BOOST_TEST((sessions.next_expiry() == TimePoint::max()));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim
