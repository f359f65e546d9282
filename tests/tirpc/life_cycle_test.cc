// How transports, handlers and processes end, and what the migration guide promises.
#include <sys/select.h>

#include "rdmarpc/log.h"
#include "rpc/session_protocol.h"
#include "tests/tirpc/svc_fixture.h"
#include "xprt/net/socket.h"

namespace rdmarpc::test {
namespace {

bool_t throwing_routine(XDR* /*stream*/, void* /*object*/) { throw 7; }

/// As rpc(3) describes it.
void select_loop() {
  while (svc_max_pollfd != 0) {
    fd_set readable = svc_fdset;
    if (select(svc_maxfd + 1, &readable, nullptr, nullptr, nullptr) > 0) {
      svc_getreqset(&readable);
    }
  }
}

/// The first call replies at length and calls svc_destroy(), while two more wait behind it.
void check_reply_then_destroy(const std::string& url) {
  constexpr auto fetch = procedure<int32_t, xdr::Opaque>(RUN);
  std::vector<std::byte> data = random_bytes(1 << 20, 1);
  std::atomic<int> runs = 0;
  std::atomic<bool> all_arrived = false;
  set_behaviour([&](int, svc_req& request) {
    ++runs;
    eventually([&] { return all_arrived.load(); });
    bare large{static_cast<u_int>(data.size()), reinterpret_cast<char*>(data.data())};
    svc_sendreply(request.rq_xprt, xdrproc(xdr_bare), &large);
    svc_destroy(request.rq_xprt);
    return std::nullopt;
  });
  Mailbox<Code> ended;
  const Client client(url);
  BOOST_REQUIRE(client.call(null));
  for (int i = 0; i < 3; ++i) {
    client.call_async(fetch, i, [&](const Result<xdr::Opaque>& result) {
      ended.put(result && !same(result->bytes, data) ? Code::bad_reply : result.status().code);
    });
  }
  // The shard itself answers this, after it has queued those.
  BOOST_REQUIRE(client.call(rpc::session::null));
  all_arrived = true;
  BOOST_TEST(ended.take() == Code::ok);
  for (int i = 1; i < 3; ++i) {
    BOOST_TEST(ended.take() == Code::connection_lost);
  }
  BOOST_REQUIRE(client.call(null));
  BOOST_TEST(runs == 1);
}

void check_beside_udp(SvcFixture& fixture) {
  Address address = *Address::parse("127.0.0.1");
  fixture.serve({}, [&] {
    Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    BOOST_REQUIRE(bind(socket.get(), address.data(), address.size()) == 0);
    address = xprt::local_address_of(socket.get());
    fixture.udp = svc_dg_create(socket.release(), 0, 0);
    BOOST_REQUIRE(fixture.udp != nullptr);
  });
  set_behaviour([](int number, svc_req&) { return number + 1; });
  sockaddr_in server{AF_INET, htons(address.port()), {htonl(INADDR_LOOPBACK)}, {}};
  int socket = RPC_ANYSOCK;
  const std::array clients{connect(fixture.url), connect(fixture.url),
                           connect_stock(fixture.tcp_port),
                           patient(clntudp_create(&server, BRIDGE, BRIDGE_V1, {1, 0}, &socket))};
  for (int i = 0; i < 40; ++i) {
    int result = 0;
    BOOST_TEST(run(clients.at(i % clients.size()), i, &result) == RPC_SUCCESS);
    BOOST_TEST(result == i + 1);
  }
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(life_cycle, SvcFixture)

BOOST_AUTO_TEST_CASE(svc_destroy_closes_the_callers_connection_and_the_next_call_reconnects) {
  serve();
  set_behaviour([](int keep, svc_req& request) {
    if (keep == 0) {
      svc_destroy(request.rq_xprt);
    }
    return keep;
  });
  const ClientHandle client = connect(url);
  BOOST_TEST(run(client, 0) == RPC_CANTRECV);
  BOOST_TEST(error_of(client).re_errno == ECONNRESET);
  BOOST_TEST(run(client, 1) == RPC_SUCCESS);

  BOOST_TEST(batch(client, 0) == RPC_SUCCESS);
  BOOST_TEST(run(client, 1) == RPC_CANTSEND);
  BOOST_TEST(std::string(rdmarpc_last_error()).starts_with("a batched call may not have run"));
  BOOST_TEST(run(client, 1) == RPC_SUCCESS);
}

BOOST_AUTO_TEST_CASE(a_handler_may_destroy_the_listener_and_still_reply) {
  serve();
  set_behaviour([doomed = std::exchange(transport, nullptr)](int, svc_req&) {
    svc_destroy(doomed);
    return 5;
  });
  int result = 0;
  BOOST_TEST(run(connect(url), 0, &result) == RPC_SUCCESS);
  BOOST_TEST(result == 5);
  set_behaviour([](int, svc_req&) { return 0; });
  BOOST_TEST(run(connect_stock(tcp_port)) == RPC_SUCCESS);
  BOOST_TEST(rdmarpc_clnt_create(url.c_str(), BRIDGE, BRIDGE_V1) == nullptr);
  BOOST_TEST(std::string(clnt_spcreateerror("x")) ==
             "x: RPC: Remote system error - Connection refused");
}

BOOST_AUTO_TEST_CASE(a_reply_outlives_an_exit_right_after_it) {
  for (int round = 0; round < 3; ++round) {
    FILE* const server = start_beside("exiting_server");
    Url bound = Url::parse(listen_url());
    BOOST_REQUIRE(fscanf(server, "%hu", &bound.port.emplace()) == 1);
    int result = 0;
    BOOST_TEST(run(connect(bound.to_string()), 0, &result) == RPC_SUCCESS);
    BOOST_TEST(result == 42);
    BOOST_TEST(pclose(server) == 0);
  }
}

BOOST_AUTO_TEST_CASE(svc_destroy_keeps_the_reply_before_it_and_runs_no_call_after_it) {
  serve();
  check_reply_then_destroy(url);
}

BOOST_AUTO_TEST_CASE(so_it_does_in_a_native_server_on_each_transport) {
  for (const std::string& listening : {listen_url(), std::string("tcp://127.0.0.1:0")}) {
    Fixture native;
    native.options.workers = 1;
    native.program = rpcgen_program("bridge", BRIDGE, BRIDGE_V1, bridge_1);
    native.serve();
    check_reply_then_destroy(native.server->listen(listening).to_string());
  }
}

BOOST_AUTO_TEST_CASE(no_exception_of_any_type_crosses_the_c_interface) {
  serve();
  set_behaviour([](int where_from, svc_req& request) -> int {
    if (where_from == 0) {
      throw 7;
    }
    const xdrproc_t routine = xdrproc(throwing_routine);
    return svc_getargs(request.rq_xprt, routine, nullptr) +
           svc_freeargs(request.rq_xprt, routine, nullptr) +
           svc_sendreply(request.rq_xprt, routine, nullptr);
  });
  const ClientHandle client = connect(url);
  BOOST_TEST(run(client, 0) == RPC_SYSTEMERROR);
  int result = -1;
  BOOST_TEST(run(client, 1, &result) == RPC_SUCCESS);
  BOOST_TEST(result == 0);

  const xdrproc_t throws = xdrproc(throwing_routine);
  const xdrproc_t nothing = xdrproc(xdr_void);
  BOOST_TEST(clnt_call(client.get(), NULLPROC, throws, nullptr, nothing, nullptr, long_wait) ==
             RPC_CANTENCODEARGS);
  BOOST_TEST(clnt_call(client.get(), NULLPROC, nothing, nullptr, throws, nullptr, long_wait) ==
             RPC_CANTDECODERES);
  BOOST_TEST(!clnt_freeres(client.get(), throws, nullptr));
  BOOST_TEST(run(client, 1) == RPC_SUCCESS);
}

BOOST_AUTO_TEST_CASE(a_thread_may_exit_in_a_handler_and_another_take_over) {
  loop = select_loop;  // svc_run would leak its own array when the thread exits.
  serve();
  set_behaviour([](int stay, svc_req&) {
    if (stay == 0) {
      pthread_exit(nullptr);
    }
    return stay;
  });
  const ClientHandle client = connect(url);
  BOOST_TEST(run(client, 0) == RPC_SYSTEMERROR);
  thread.join();
  thread = std::thread(svc_run);
  BOOST_TEST(run(client, 1) == RPC_SUCCESS);
}

BOOST_AUTO_TEST_CASE(a_cancelled_thread_finishes_its_call) {
  serve();
  set_behaviour([](int, svc_req&) { return 0; });
  const ClientHandle client = connect(url);
  clnt_stat status = RPC_FAILED;
  std::thread([&] {
    pthread_cancel(pthread_self());
    status = run(client);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  }).join();
  BOOST_TEST_REQUIRE(status == RPC_SUCCESS);
  BOOST_TEST(run(client) == RPC_SUCCESS);
}

BOOST_AUTO_TEST_CASE(clnt_destroy_tells_of_a_batched_call_that_was_lost) {
  serve({.max_payload = 8192});
  Mailbox<std::string> lines;
  set_log_sink([&](LogLevel, std::string_view line) { lines.put(std::string(line)); });
  BOOST_TEST(batch(connect(url), 100'000) == RPC_SUCCESS);
  set_log_sink({});
  BOOST_TEST_REQUIRE(lines.size() == 1U);
  BOOST_TEST(lines.take().starts_with("a batched call may not have run"));
}

BOOST_AUTO_TEST_CASE(a_select_loop_serves_it_beside_tcp_and_udp) {
  loop = select_loop;
  check_beside_udp(*this);
}

BOOST_AUTO_TEST_CASE(svc_run_serves_it_beside_tcp_and_udp) { check_beside_udp(*this); }

BOOST_AUTO_TEST_CASE(forking_works_as_the_migration_guide_says) {
  BOOST_TEST(pclose(start_beside("forking_server")) == 0);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
