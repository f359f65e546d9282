// The shard's thread and the svc_run thread take turns at one loop.
#include "tirpc/server/inbox.h"

#include <poll.h>

#include "rdmarpc/session.h"
#include "rpc/session_protocol.h"
#include "tests/tirpc/svc_fixture.h"
#include "tirpc/server/caller_xprt.h"

namespace rdmarpc::test {
namespace {

constexpr auto run_number = procedure<int32_t, int32_t>(RUN);

bool passes_readable(int fd, std::chrono::milliseconds within = patience) {
  pollfd wanted{fd, POLLIN, 0};
  return poll(&wanted, 1, static_cast<int>(within.count())) != 0;
}

bool falls_quiet(int fd) {
  return eventually([fd] { return !passes_readable(fd, std::chrono::milliseconds(20)); });
}

/// The test's thread plays svc_run. The loan never runs out, so that cannot hide a lost wake-up.
struct EndlessLoan {
  EndlessLoan() {
    native.options.shards = 1;
    native.program.add(run_number, [this](Call call, int32_t /*number*/) { inbox.put(call); });
    native.serve();
    // A device's connections may need their timers.
    client.emplace(native.server->listen("rdma+tcp://127.0.0.1:0").to_string());
    BOOST_REQUIRE(client->call(null));
  }
  ~EndlessLoan() { inbox.close(); }
  EndlessLoan(const EndlessLoan&) = delete;
  EndlessLoan& operator=(const EndlessLoan&) = delete;

  Call next_call() {
    native.start(*client, run_number);
    Call call;
    while (!call) {
      BOOST_REQUIRE(passes_readable(inbox.descriptor()));
      inbox.poll_for_calls();
      call = inbox.take();
    }
    return call;
  }

  void rest() {
    BOOST_REQUIRE(eventually([this] {
      inbox.poll_for_calls();
      return !inbox.take() && !passes_readable(inbox.descriptor(), {});
    }));
  }

  tirpc::Inbox inbox{std::chrono::hours(1)};
  Fixture native;
  std::optional<Client> client;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(lending)

BOOST_FIXTURE_TEST_CASE(svc_sendreply_sends_at_once_and_the_next_call_wakes_it, EndlessLoan) {
  const tirpc::Bindings none(rdmarpc_options{});
  tirpc::CallerXprt caller;
  for (int i = 0; i < 50; ++i) {
    caller.begin(next_call(), none, &inbox);
    BOOST_REQUIRE(svc_sendreply(&caller, xdrproc(xdr_int), &i));
    BOOST_TEST_REQUIRE(native.ended.take() == Code::ok);
    if (i % 2 == 0) {
      rest();
    }
  }
}

BOOST_FIXTURE_TEST_CASE(a_pause_and_closing_each_give_the_loop_back, EndlessLoan) {
  next_call().reply(1);
  inbox.set_paused(true);
  BOOST_TEST(native.ended.take() == Code::ok);
  BOOST_TEST(!passes_readable(inbox.descriptor(), {}));
  inbox.set_paused(false);
  rest();

  next_call().reply(2);
  BOOST_TEST(inbox.close().empty());
  BOOST_TEST(native.ended.take() == Code::ok);
}

BOOST_FIXTURE_TEST_CASE(during_a_slow_handler_others_connect_and_heartbeat, SvcFixture) {
  serve();
  Mailbox<int> entered;
  Mailbox<int> go;
  set_behaviour([&](int number, svc_req&) {
    entered.put(number);
    return go.take();
  });
  Mailbox<int> results;
  const auto note = [&](const Result<int32_t>& result) { results.put(result ? *result : -1); };
  const Client first(url);
  first.call_async(run_number, 1, note);
  BOOST_TEST(entered.take() == 1);

  const Session second(
      url, {.heartbeat_interval = std::chrono::milliseconds(2), .heartbeat_timeout = patience});
  second.call_async(run_number, 2, note);
  BOOST_TEST(eventually([&] { return second.paths().at(0).heartbeats >= 5; }));
  BOOST_TEST(entered.size() == 0U);
  for (const int result : {10, 20}) {
    go.put(result);
    BOOST_TEST(results.take() == result);
  }
  BOOST_TEST(second.paths().at(0).failures == 0U);
}

BOOST_FIXTURE_TEST_CASE(calls_that_pile_up_run_in_order_and_then_it_is_idle, SvcFixture) {
  serve();
  BOOST_TEST(!passes_readable(transport->xp_fd, {}));
  set_behaviour([runs = std::make_shared<int>()](int, svc_req&) { return (*runs)++; });
  Mailbox<bool> in_turn;
  std::optional<Client> client(std::in_place, url);
  int sent = 0;
  for (int round = 0; round < 30; ++round) {
    const int burst = std::array{1, 1, 2, 1, 3, 40}.at(round % 6);
    for (int i = 0; i < burst; ++i) {
      client->call_async(run_number, 0, [&, turn = sent++](const Result<int32_t>& result) {
        in_turn.put(result && *result == turn);
      });
    }
    for (int i = 0; i < burst; ++i) {
      BOOST_REQUIRE(in_turn.take());
    }
  }
  BOOST_TEST(falls_quiet(transport->xp_fd));
  BOOST_REQUIRE(client->call(null));
  client.reset();
  BOOST_TEST(falls_quiet(transport->xp_fd));
}

BOOST_FIXTURE_TEST_CASE(a_backlog_does_not_starve_the_other_transports, SvcFixture) {
  serve();
  std::atomic<bool> tcp_was_served = false;
  std::atomic<int> queued = 0;
  const Client client(url);
  const auto send = [&] { client.call_async(run_number, 0, [](const Result<int32_t>&) {}); };
  // Each call sees to it that the next is waiting before it returns.
  set_behaviour([&](int from_tcp, svc_req&) {
    if (from_tcp != 0) {
      tcp_was_served = true;
    } else if (!tcp_was_served) {
      send();
      queued += client.call(rpc::session::null) ? 1 : 0;
    }
    return 0;
  });
  BOOST_REQUIRE(client.call(null));
  send();
  BOOST_TEST(eventually([&] { return queued != 0; }));
  BOOST_TEST(run(connect_stock(tcp_port), 1) == RPC_SUCCESS);
  tcp_was_served = true;
  BOOST_TEST(client.call(null).status().code == Code::ok);
}

BOOST_FIXTURE_TEST_CASE(a_loop_within_a_handler_does_not_spin_on_it, SvcFixture) {
  serve();
  const Client client(url);
  BOOST_REQUIRE(client.call(null));
  Mailbox<Code> ended;
  set_behaviour([&](int nests, svc_req&) {
    if (nests == 0) {
      return 0;
    }
    svc_getreq_common(transport->xp_fd);
    client.call_async(run_number, 0,
                      [&](const Result<int32_t>& result) { ended.put(result.status().code); });
    // The shard itself answers this, after it has queued that.
    return client.call(rpc::session::null) && !passes_readable(transport->xp_fd, {}) ? 1 : 0;
  });
  int was_quiet = 0;
  BOOST_TEST(run(connect(url), 1, &was_quiet) == RPC_SUCCESS);
  BOOST_TEST(was_quiet == 1);
  BOOST_TEST(ended.take() == Code::ok);
  BOOST_TEST(run(connect(url), 0) == RPC_SUCCESS);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
