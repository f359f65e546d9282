#include "rdmarpc/session.h"

#include <atomic>

#include "rpc/session_protocol.h"
#include "svc/inspection/inspector.h"
#include "tests/support/errors.h"
#include "tests/support/fixture.h"
#include "tests/support/relay.h"

namespace rdmarpc::test {
namespace {

using namespace std::chrono_literals;
using Direction = Relay::Direction;

struct Ticket {
  uint32_t number = 0;
  xdr::Bulk data;
};

constexpr auto stamp = procedure<Ticket, Ticket>(1, false);
constexpr auto slow = procedure<uint32_t, uint32_t>(2);
constexpr auto slow_once = procedure<uint32_t, uint32_t>(3, false);
constexpr auto visit = procedure<xdr::Void, uint32_t>(4);

struct Paths : Fixture {
  Paths() {
    add_procedures();
    chosen.heartbeat_interval = 20ms;
    chosen.heartbeat_timeout = 150ms;
    chosen.max_backoff = 20ms;
    chosen.transport.handshake_timeout = 5s;
  }

  void add_procedures() {
    program = Program("test", program_number, 1);
    program.add(stamp, [this](const Ticket& ticket) {
      const std::lock_guard lock(mutex);
      ++runs[ticket.number];
      return ticket;
    });
    hold(slow);
    hold(slow_once);
  }

  /// For tests that count failures, which a busy machine must not add to.
  void be_patient() { chosen.heartbeat_timeout = patience; }

  /// Two paths of one priority, each from an address of its own to a relay.
  Session& connect(const std::string& second_url) {
    relays.emplace_back(url);
    relays.emplace_back(second_url);
    return session.emplace(std::vector<Path>{{relays[0].url(), Address::parse("127.0.0.2"), 2, 0},
                                             {relays[1].url(), Address::parse("127.0.0.3"), 1, 0}},
                           chosen);
  }

  /// One path, through a relay.
  Session& connect() { return session.emplace(relays.emplace_back(url).url(), chosen); }

  PathStatus path(size_t index) const { return session->paths().at(index); }

  SessionOptions chosen;
  std::mutex mutex;
  std::map<uint32_t, int> runs;
  std::deque<Relay> relays;
  std::optional<Session> session;
};

/// Keeps calls in flight, each with bytes of its own, until it is finished.
class Load {
 public:
  explicit Load(const Session& session) : session_(session) {
    for (int i = 0; i < depth; ++i) {
      call();
    }
  }
  ~Load() { finish(); }

  uint32_t started() const { return started_; }
  /// Returns how many calls failed or came back changed.
  int finish() {
    stopping_ = true;
    eventually([&] { return stopped_ == depth; });
    return wrong_ + depth - stopped_;
  }

 private:
  static constexpr int depth = 16;

  void call() {
    const uint32_t number = started_++;
    const Bytes sent = Bytes(data_).subspan(number % 1000, number % 8 == 0 ? 20'001 : number % 500);
    session_.call_async(
        stamp, {number, {sent}},
        [this, number, sent](const Result<Ticket>& result) {
          wrong_ += result && result->number == number && same(result->data.bytes, sent) ? 0 : 1;
          if (stopping_) {
            ++stopped_;
          } else {
            call();
          }
        },
        {.max_bulk = sent.size()});
  }

  const Session& session_;
  const std::vector<std::byte> data_ = random_bytes(32'000, 7);
  std::atomic<uint32_t> started_{0};
  std::atomic<int> wrong_{0};
  std::atomic<int> stopped_{0};
  std::atomic<bool> stopping_{false};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(sessions, Paths)

BOOST_AUTO_TEST_CASE(under_load_every_call_runs_once_whatever_becomes_of_a_path) {
  serve();
  Load load(connect(server->listen("tcp://127.0.0.1:0").to_string()));
  for (int round = 0; round < 14; ++round) {
    const size_t victim = round % 2;
    Relay& relay = relays[victim];
    const uint64_t calls = path(victim).calls;
    BOOST_TEST_REQUIRE(eventually([&] { return path(victim).calls > calls + 100; }));
    const uint64_t failures = path(victim).failures;
    const int fault = round / 2;
    if (fault == 0) {
      relay.reset();
    } else {
      relay.hold(static_cast<Direction>(fault % 3));
    }
    BOOST_TEST_REQUIRE(eventually([&] { return path(victim).failures > failures; }));
    // What was held back arrives only after the calls have been sent again, or never.
    const uint32_t started = load.started();
    BOOST_TEST_REQUIRE(eventually([&] { return load.started() > started + 100; }));
    fault <= 3 ? relay.release() : relay.heal();
  }
  BOOST_TEST(load.finish() == 0);
  const std::lock_guard lock(mutex);
  BOOST_TEST(runs.size() == load.started());
  BOOST_TEST(std::ranges::all_of(runs, [](const auto& run) { return run.second == 1; }));
  BOOST_TEST(path(0).resends + path(1).resends != 0);
  BOOST_TEST(counter("reply_cache_hits") != 0);
}

BOOST_AUTO_TEST_CASE(a_resend_waits_until_the_first_run_is_over) {
  be_patient();
  serve();
  start(connect(), slow);
  Call first = held.take();
  relays[0].reset();
  BOOST_TEST(eventually([&] {
    const auto reports = svc::Inspector(*server).procedures();
    return std::ranges::find(reports, "FENCE", [](auto& r) { return r.name.name; })->calls >= 3;
  }));
  BOOST_TEST(held.size() == 0);
  const uint32_t xid = first.header().xid;
  first.reply(1U);
  Call second = held.take();
  BOOST_TEST(second.header().xid == xid);
  second.reply(2U);
  BOOST_TEST(ended.take() == Code::ok);
}

BOOST_AUTO_TEST_CASE(slow_calls_on_every_credit_do_not_fail_a_path) {
  be_patient();
  options.transport.credits = 4;
  serve();
  connect();
  for (int i = 0; i < 6; ++i) {
    start(*session, slow);
  }
  BOOST_TEST(eventually([&] { return held.size() == 3; }));
  const uint64_t heartbeats = path(0).heartbeats;
  BOOST_TEST(eventually([&] { return path(0).heartbeats > heartbeats + 3; }));
  BOOST_TEST(held.size() == 3);
  for (int i = 0; i < 6; ++i) {
    held.take().reply(0U);
    BOOST_TEST(ended.take() == Code::ok);
  }
  BOOST_TEST(path(0).failures == 0);
}

BOOST_AUTO_TEST_CASE(a_draining_server_answers_heartbeats_while_it_waits_for_a_call) {
  be_patient();
  serve();
  for (const std::string& where : {url, std::string("tcp://127.0.0.1:0")}) {
    session.emplace(where == url ? url : server->listen(where).to_string(), chosen);
    start(*session, slow_once);
    Call call = held.take();
    svc::Inspector(*server).drain();
    const uint64_t heartbeats = path(0).heartbeats;
    BOOST_TEST(eventually([&] { return path(0).heartbeats > heartbeats + 3; }));
    BOOST_TEST(path(0).failures == 0);
    call.reply(0U);
    BOOST_TEST(ended.take() == Code::ok);
    BOOST_TEST(eventually([&] { return path(0).connections_up == 0; }));
  }
}

BOOST_AUTO_TEST_CASE(a_full_queue_says_so_and_deadlines_hold_in_it) {
  chosen.max_queued = 1;
  serve();
  connect();
  relays[0].hold();
  start(*session, slow, 0, {.timeout = 500ms});
  BOOST_TEST(eventually([&] { return path(0).connections_up == 0; }));
  BOOST_TEST(ended.take() == Code::timed_out);
  start(*session, null, {}, {.timeout = 300ms});
  start(*session, null);
  BOOST_TEST(ended.take() == Code::congested);
  BOOST_TEST(ended.take() == Code::timed_out);
  start(*session, null);
  relays[0].heal();
  BOOST_TEST(ended.take() == Code::ok);
}

BOOST_AUTO_TEST_CASE(after_a_restart_it_returns_and_repeats_only_what_it_may) {
  be_patient();
  options.shutdown_timeout = 0ms;
  serve();
  connect();
  start(*session, slow_once, 1);
  start(*session, slow_once, 2, {.resend = true});
  start(*session, slow, 3);
  const std::array lost{held.take(), held.take(), held.take()};
  add_procedures();
  server.emplace(options);
  server->add(std::move(program));
  server->listen(url);
  BOOST_TEST(ended.take() == Code::outcome_unknown);
  for (const uint32_t expected : {2, 3}) {
    Call call = held.take();
    uint32_t argument = 0;
    BOOST_TEST((call.decode(argument) && argument == expected));
    call.reply(0U);
    BOOST_TEST(ended.take() == Code::ok);
  }
}

BOOST_AUTO_TEST_CASE(a_reply_that_was_not_kept_makes_the_outcome_unknown) {
  be_patient();
  options.reply_cache_size = 0;
  serve();
  start(connect(), slow_once);
  Call call = held.take();
  relays[0].reset();
  BOOST_TEST(reaches("connections_closed", 1));
  call.reply(0U);
  BOOST_TEST(ended.take() == Code::outcome_unknown);
  BOOST_TEST(held.size() == 0);
}

BOOST_AUTO_TEST_CASE(a_call_that_only_the_server_takes_for_idempotent_has_an_unknown_outcome) {
  be_patient();
  serve();
  server->set_catch_all(RawProcedure{.handler = [this](Call call) { held.put(std::move(call)); },
                                     .idempotent = true});
  auto disputed = slow_once;
  ++disputed.program;
  start(connect(), disputed);
  Call call = held.take();
  relays[0].reset();
  BOOST_TEST(reaches("connections_closed", 1));
  call.reply(0U);
  BOOST_TEST(ended.take() == Code::outcome_unknown);
  BOOST_TEST(held.size() == 0);
}

BOOST_AUTO_TEST_CASE(a_procedure_that_says_nothing_of_repeats_runs_once) {
  constexpr Procedure<uint32_t, uint32_t> typed{program_number, 1, 10};
  constexpr Procedure<uint32_t, uint32_t> raw{program_number, 1, 11};
  std::atomic<uint32_t> total{0};
  const auto increment = [&](Call call) {
    ++total;
    held.put(std::move(call));
  };
  program.add(typed, [&](Call call, uint32_t) { increment(std::move(call)); });
  program.add(raw.number, {.handler = increment});
  be_patient();
  serve();
  connect();
  for (const auto& which : {typed, raw}) {
    total = 0;
    const uint64_t closed = counter("connections_closed");
    start(*session, which);
    Call call = held.take();
    relays[0].reset();
    BOOST_TEST(reaches("connections_closed", closed + 1));
    call.reply(1U);
    BOOST_TEST_REQUIRE(eventually([&] { return ended.size() + held.size() != 0; }));
    BOOST_TEST_REQUIRE(total == 1U);
    BOOST_TEST(ended.take() == Code::ok);
  }
}

BOOST_AUTO_TEST_CASE(a_server_without_the_program_is_used_without_it) {
  be_patient();
  serve();
  server->remove(rpc::session::program, rpc::session::version);
  connect();
  BOOST_TEST(eventually([&] { return path(0).heartbeats > 2; }));
  start(*session, slow_once);
  start(*session, slow);
  const std::array lost{held.take(), held.take()};
  BOOST_TEST(!lost[0].peer().session());
  relays[0].reset();
  BOOST_TEST(ended.take() == Code::outcome_unknown);
  held.take().reply(0U);
  BOOST_TEST(ended.take() == Code::ok);
}

BOOST_AUTO_TEST_CASE(a_standby_carries_calls_only_while_the_better_path_is_down) {
  be_patient();
  Mailbox<bool> changes;
  chosen.on_path_change = [&](const PathStatus& status) {
    if (status.id == 2) {
      changes.put(status.connections_up != 0);
      throw 1;
    }
  };
  serve();
  session.emplace(server->listen("tcp://127.0.0.1:0").to_string() + "," + url, chosen);
  BOOST_TEST(changes.take());
  session->call(null).value();
  BOOST_TEST((path(0).calls == 0 && path(1).calls == 1));

  svc::Inspector inspector(*server);
  inspector.stop_listening(url);
  const svc::SessionReport report = inspector.sessions().at(0);
  BOOST_TEST(report.connections.at(1).path == url);
  inspector.close_connection(report.connections[1].id, "the test cuts it");
  BOOST_TEST(!changes.take());
  session->call(null).value();
  server->listen(url);
  BOOST_TEST(changes.take());
  session->call(null).value();
  BOOST_TEST((path(0).calls == 1 && path(1).calls == 2));
  session.reset();
}

BOOST_AUTO_TEST_CASE(policies_take_turns_or_avoid_the_busy_path) {
  be_patient();
  serve();
  for (const PathPolicy policy : {PathPolicy::round_robin, PathPolicy::fewest_in_flight}) {
    chosen.policy = policy;
    session.emplace(url + "," + url, chosen);
    start(*session, slow);
    const Call busy = held.take();
    for (int i = 0; i < 9; ++i) {
      session->call(null).value();
    }
    BOOST_TEST(path(0).calls == (policy == PathPolicy::round_robin ? 5 : 1));
  }
}

BOOST_AUTO_TEST_CASE(paths_come_and_go_under_load) {
  be_patient();
  serve();
  Load load(connect());
  uint64_t old = path(0).id;
  for (int round = 0; round < 5; ++round) {
    BOOST_CHECK_THROW(session->remove_path(old), InvalidArgument);
    const uint64_t added = session->add_path({.url = url, .connections = 2});
    session->remove_path(std::exchange(old, added));
    BOOST_TEST_REQUIRE(eventually([&] { return path(0).calls > 100; }));
  }
  BOOST_TEST(load.finish() == 0);
  BOOST_TEST(path(0).resends == 0);
  BOOST_TEST(reaches("connections_closed", 9));
  BOOST_CHECK_THROW(session->add_path({.url = url, .connections = 0}), InvalidArgument);
}

BOOST_AUTO_TEST_CASE(programs_see_a_session_come_and_go_and_keep_a_value_in_it) {
  be_patient();
  Mailbox<SessionEvent> events;
  program.on_session([&](const PeerSession&, SessionEvent event) {
    events.put(event);
    throw 1;
  });
  program.add(visit,
              [](Call& call, xdr::Void) { return ++*call.peer().session()->state<uint32_t>(); });
  options.session_linger = 1s;
  serve();
  BOOST_TEST(connect().call(visit).value() == 1U);
  relays[0].reset();
  BOOST_TEST(eventually([&] { return path(0).failures == 1; }));
  BOOST_TEST(session->call(visit).value() == 2U);
  BOOST_TEST((events.take() == SessionEvent::up && events.size() == 0));

  // One that stays away is forgotten, and is a new one when it returns.
  svc::Inspector(*server).drain();
  BOOST_TEST((events.take() == SessionEvent::down));
  server->listen(url);
  BOOST_TEST(session->call(visit).value() == 1U);
  BOOST_TEST((events.take() == SessionEvent::up));
  session.reset();
  BOOST_TEST((events.take() == SessionEvent::down));
}

BOOST_AUTO_TEST_CASE(a_peer_of_a_session_may_outlive_the_server) {
  be_patient();
  options.shutdown_timeout = 0ms;
  serve();
  connect().call(stamp).value();
  start(*session, slow);
  Call call = held.take();
  const Peer peer = call.peer();
  server.reset();
  call.reply(0U);
  BOOST_TEST(peer.session().has_value());
}

BOOST_AUTO_TEST_CASE(it_starts_if_any_path_does) {
  serve();
  const std::string dead = server->listen("tcp://127.0.0.1:0").to_string();
  svc::Inspector(*server).stop_listening(dead);
  BOOST_TEST(Session(dead + "," + url).call(null).status().code == Code::ok);
  CHECK_FAILS(Session(dead + "," + dead), "refused");
  BOOST_CHECK_THROW(Session(url + ","), InvalidArgument);
  BOOST_CHECK_THROW(Session(url, {.heartbeat_interval = 0ms}), InvalidArgument);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
