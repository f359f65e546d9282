// One-way calls arrive in order and none is lost, with libtirpc itself at either end.
#include "rdmarpc/log.h"
#include "tests/tirpc/svc_fixture.h"

namespace rdmarpc::test {
namespace {

constexpr int batch_length = 1000;
constexpr const char* any_tcp_port = "tcp://127.0.0.1:0";

/// RUN notes a number that is not negative, and sends no reply. Otherwise it returns how many it
/// has noted.
struct Batching : SvcFixture {
  Batching() {
    set_behaviour([this](int number, svc_req&) -> std::optional<int> {
      if (number < 0) {
        return noted.load();
      }
      eventually([this] { return !held; });
      out_of_order += number != noted ? 1 : 0;
      ++noted;
      return answers ? std::optional(0) : std::nullopt;
    });
  }

  /// With a routine for results, libtirpc sends each call at once. Otherwise it gathers them.
  static void send_all(const ClientHandle& client, bool at_once, int count = batch_length) {
    const xdrproc_t results = at_once ? xdrproc(xdr_void) : nullptr;
    for (int i = 0; i < count; ++i) {
      const clnt_stat status =
          clnt_call(client.get(), RUN, xdrproc(xdr_int), &i, results, nullptr, timeval{});
      BOOST_TEST_REQUIRE(status == (at_once ? RPC_TIMEDOUT : RPC_SUCCESS), "call " << i);
    }
  }

  void check_arrival(int count = batch_length) {
    eventually([&] { return noted == count; });
    BOOST_TEST(noted.exchange(0) == count);
    BOOST_TEST(out_of_order == 0);
  }

  void check_with_last_call(const ClientHandle& client) {
    for (const bool at_once : {false, true}) {
      send_all(client, at_once);
      int count = 0;
      BOOST_TEST(run(client, -1, &count) == RPC_SUCCESS);
      BOOST_TEST(count == batch_length);
      check_arrival();
    }
  }

  /// No call runs until the client has gone.
  void check_with_close(ClientHandle client, int count = batch_length) {
    held = true;
    send_all(client, true, count);
    client.reset();
    held = false;
    check_arrival(count);
  }

  std::atomic<bool> held = false;
  std::atomic<bool> answers = false;
  std::atomic<int> noted = 0;
  std::atomic<int> out_of_order = 0;
};

struct NativeBridge : Fixture {
  uint16_t serve_on_tcp() {
    program = rpcgen_program("bridge", BRIDGE, BRIDGE_V1, bridge_1);
    serve();
    return *server->listen(any_tcp_port).port;
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(batching, Batching)

BOOST_AUTO_TEST_CASE(tcp_carries_nothing_for_an_unanswered_call) {
  where = any_tcp_port;
  serve();
  const ClientHandle client = connect_stock(transport->xp_port);
  send_all(client, true, 1);
  BOOST_TEST(run(client, -1) == RPC_SUCCESS);
  timeval brief{0, 100'000};
  BOOST_REQUIRE(clnt_control(client.get(), CLSET_TIMEOUT, &brief));
  BOOST_TEST(run(client, 1) == RPC_TIMEDOUT);
  check_arrival(2);
}

BOOST_AUTO_TEST_CASE(from_libtirpcs_client) {
  where = any_tcp_port;
  serve();
  check_with_last_call(connect_stock(transport->xp_port));
  check_with_close(connect_stock(transport->xp_port));
}

BOOST_AUTO_TEST_CASE(from_libtirpcs_client_to_a_native_server) {
  NativeBridge native;
  const uint16_t port = native.serve_on_tcp();
  check_with_last_call(connect_stock(port));
  check_with_close(connect_stock(port));
  BOOST_TEST(native.counter("replies") == 2U);
}

BOOST_AUTO_TEST_CASE(calls_that_wait_for_memory_outlast_their_client) {
  NativeBridge native;
  native.options.pool_budget = 8 << 20;
  check_with_close(connect_stock(native.serve_on_tcp()), 50);
  BOOST_TEST(native.counter("pool_waits") > 0U);
  BOOST_TEST(native.reaches("connections_closed", 1));
}

BOOST_AUTO_TEST_CASE(a_native_server_keeps_the_order_on_rdma_and_overlaps_connections) {
  NativeBridge native;
  native.serve_on_tcp();
  const ClientHandle client = connect(native.url);
  check_with_last_call(client);
  held = true;
  send_all(client, false, 1);
  BOOST_TEST(run(connect(native.url), -1) == RPC_SUCCESS);
  BOOST_TEST(noted == 0);
  held = false;
  check_arrival(1);
}

BOOST_AUTO_TEST_CASE(a_native_server_that_stops_ends_the_calls_that_await_their_turn) {
  NativeBridge native;
  native.options.workers = 1;
  native.options.shutdown_timeout = std::chrono::milliseconds(50);
  const uint16_t port = native.serve_on_tcp();
  held = true;
  const std::array clients{connect_stock(port), connect_stock(port)};
  for (const ClientHandle& client : clients) {
    send_all(client, true, 3);
  }
  BOOST_REQUIRE(native.reaches("calls", 6));
  BOOST_TEST(!native.server->stop());
  held = false;
  native.server.reset();
  BOOST_TEST(noted <= 1);
}

BOOST_AUTO_TEST_CASE(connections_that_hang_leave_workers_for_other_programs) {
  NativeBridge native;
  native.options.workers = 4;
  const uint16_t port = native.serve_on_tcp();
  constexpr Procedure<xdr::Void, xdr::Void> other{BRIDGE + 1, 1, 1};
  native.server->add(Program("other", other.program, other.version)
                         .add(other, [](xdr::Void) { return xdr::Void{}; }, Runs::on_worker));
  held = true;
  for (int i = 0; i < 4; ++i) {
    send_all(connect_stock(port), true, 1);
  }
  BOOST_REQUIRE(native.reaches("calls", 4));
  BOOST_TEST(Client(native.url).call(other).status().code == Code::ok);
  BOOST_TEST(noted == 0);
  held = false;
  BOOST_TEST(eventually([&] { return noted == 4; }));
}

BOOST_AUTO_TEST_CASE(to_libtirpcs_server) {
  serve();
  Mailbox<std::string> warnings;
  set_log_sink([&](LogLevel, std::string_view line) { warnings.put(std::string(line)); });
  // A server that does answer drops the rest of the calls if its reply meets a closed socket.
  for (const bool replies : {false, true}) {
    answers = replies;
    check_with_last_call(connect(stock_url()));
    send_all(connect(stock_url()), false);
    BOOST_TEST(noted == batch_length);
    check_arrival();
  }
  set_log_sink({});
  BOOST_TEST(warnings.size() == 0U);
}

BOOST_AUTO_TEST_CASE(to_libtirpcs_server_by_several_urls) {
  serve();
  const ClientHandle client = connect(stock_url() + "," + stock_url());
  for (const bool replies : {false, true}) {
    answers = replies;
    check_with_last_call(client);
  }
}

BOOST_AUTO_TEST_CASE(between_our_own_on_tcp_also_in_a_session) {
  where = any_tcp_port;
  serve();
  check_with_last_call(connect(url));
  check_with_last_call(connect(url + "," + url));
  send_all(connect(url), false);
  check_arrival();
}

BOOST_AUTO_TEST_CASE(a_connection_lost_after_a_batched_call_is_reported_once) {
  serve();
  Mailbox<bool> cut;
  set_behaviour([&](int size, svc_req& request) -> std::optional<int> {
    if (request.rq_proc == RUN) {
      return size;
    }
    cut.put(shutdown(request.rq_xprt->xp_fd, SHUT_RDWR) == 0);
    return std::nullopt;
  });
  ClientHandle client = connect(stock_url());
  BOOST_TEST(batch(client, 1) == RPC_SUCCESS);
  BOOST_REQUIRE(cut.take());
  const clnt_stat at_once = run(client);
  BOOST_TEST((at_once == RPC_CANTSEND || at_once == RPC_CANTRECV));
  BOOST_TEST(run(client) == RPC_SUCCESS);

  // Only the log shows when the handle's thread has seen the connection go.
  std::atomic<bool> noticed = false;
  set_log_level(LogLevel::debug);
  set_log_sink([&](LogLevel, std::string_view line) {
    noticed = noticed || line.find("closed by the peer") != std::string_view::npos;
  });
  BOOST_TEST(batch(client, 1) == RPC_SUCCESS);
  BOOST_TEST((cut.take() && eventually([&] { return noticed.load(); })));
  set_log_level(LogLevel::warning);
  set_log_sink({});
  BOOST_TEST(run(client) == RPC_CANTSEND);
  BOOST_TEST(std::string(rdmarpc_last_error()).find("may not have run") != std::string::npos);
  BOOST_TEST(run(client) == RPC_SUCCESS);

  Mailbox<std::string> warnings;
  set_log_sink([&](LogLevel, std::string_view line) { warnings.put(std::string(line)); });
  BOOST_TEST(batch(client, 1) == RPC_SUCCESS);
  BOOST_CHECK(cut.take());
  client.reset();
  set_log_sink({});
  BOOST_TEST_REQUIRE(warnings.size() == 1U);
  BOOST_TEST(warnings.take().starts_with("a batched call may not have run"));
}

BOOST_AUTO_TEST_CASE(they_outlive_an_exit_right_after_them) {
  serve();
  for (const bool answered : {false, true}) {
    answers = answered;
    for (const std::string& server : {url, stock_url()}) {
      BOOST_TEST(pclose(start_beside("exiting_client", server)) == 0);
      check_arrival(300);
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
