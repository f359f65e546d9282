// The SVCXPRT and the CLIENT, held against libtirpc's own on TCP wherever both can do a thing.
#include <set>

#include "tests/support/relay.h"
#include "tests/tirpc/svc_fixture.h"
#include "tirpc/errors.h"

namespace rdmarpc::test {
namespace {

std::mutex behaviour_mutex;
Behaviour current_behaviour;

bool_t behave(int argument, int* result, svc_req* request) {
  std::unique_lock lock(behaviour_mutex);
  const Behaviour behaviour = current_behaviour;
  lock.unlock();
  const std::optional<int> answer = behaviour(argument, *request);
  *result = answer.value_or(0);
  return answer.has_value();
}

std::string message_of(const ClientHandle& client) { return clnt_sperror(client.get(), "call"); }

void set_timeout(const ClientHandle& client, timeval timeout) {
  BOOST_REQUIRE(clnt_control(client.get(), CLSET_TIMEOUT, &timeout));
}

Address caller_of(const svc_req& request) {
  return Address(static_cast<sockaddr*>(svc_getrpccaller(request.rq_xprt)->buf));
}

std::optional<int> describe_credential(Mailbox<std::string>& seen, const svc_req& request) {
  std::string text = std::to_string(request.rq_cred.oa_flavor);
  if (request.rq_cred.oa_flavor == AUTH_SYS) {
    const auto& sys = *static_cast<authunix_parms*>(request.rq_clntcred);
    text += " " + std::string(sys.aup_machname);
    for (const gid_t id : {sys.aup_uid, sys.aup_gid, sys.aup_len, sys.aup_gids[sys.aup_len - 1]}) {
      text += " " + std::to_string(id);
    }
  }
  seen.put(text);
  return 0;
}

void check_credentials(const ClientHandle& client) {
  Mailbox<std::string> seen;
  set_behaviour([&](int, svc_req& request) { return describe_credential(seen, request); });
  BOOST_TEST(run(client) == RPC_SUCCESS);
  BOOST_TEST(seen.take() == "0");
  std::string name(MAX_MACHINE_NAME, 'm');
  std::array<gid_t, NGRPS> groups{};
  groups.back() = 9;
  client->cl_auth = authunix_create(name.data(), 7, 8, NGRPS, groups.data());
  BOOST_TEST(run(client) == RPC_SUCCESS);
  BOOST_TEST(seen.take() == "1 " + name + " 7 8 16 9");
  auth_destroy(client->cl_auth);
  client->cl_auth = authnone_create();
}

}  // namespace

void set_behaviour(Behaviour behaviour) {
  const std::lock_guard lock(behaviour_mutex);
  current_behaviour = std::move(behaviour);
}

BOOST_FIXTURE_TEST_SUITE(bridge, SvcFixture)

BOOST_AUTO_TEST_CASE(errors_read_as_on_tcp) {
  serve();
  const std::vector<void (*)(SVCXPRT*)> errors{
      svcerr_decode,
      svcerr_noproc,
      svcerr_noprog,
      svcerr_systemerr,
      svcerr_weakauth,
      [](SVCXPRT* xprt) { svcerr_auth(xprt, AUTH_BADVERF); },
      [](SVCXPRT* xprt) { svcerr_progvers(xprt, 3, 5); },
      [](SVCXPRT* xprt) { svc_sendreply(xprt, xdrproc(xdr_void), nullptr); },
  };
  set_behaviour([&](int which, svc_req& request) {
    errors.at(which)(request.rq_xprt);
    return std::nullopt;
  });
  const ClientHandle ours = connect(url);
  const ClientHandle stock = connect_stock(tcp_port);
  std::set<std::string> messages;
  const auto compare = [&](const auto& act) {
    BOOST_TEST(act(ours) == act(stock));
    BOOST_TEST(message_of(ours) == message_of(stock));
    messages.insert(message_of(ours));
  };
  for (int which = 0; which < std::ssize(errors); ++which) {
    compare([&](const ClientHandle& client) { return run(client, which); });
  }
  BOOST_TEST(messages.size() == errors.size());

  const auto call_void = [](rpcproc_t number) {
    return [number](const ClientHandle& client) {
      return clnt_call(client.get(), number, xdrproc(xdr_void), nullptr, xdrproc(xdr_void), nullptr,
                       long_wait);
    };
  };
  for (const rpcproc_t number : {NULLPROC, rpcproc_t{RUN}, rpcproc_t{99}}) {
    compare(call_void(number));
  }
  for (const u_int request : {CLSET_VERS, CLSET_PROG}) {
    compare([&](const ClientHandle& client) {
      uint32_t other = 77;
      clnt_control(client.get(), request, &other);
      return call_void(NULLPROC)(client);
    });
    BOOST_TEST(error_of(ours).re_status ==
               (request == CLSET_VERS ? RPC_PROGVERSMISMATCH : RPC_PROGUNAVAIL));
  }
}

BOOST_AUTO_TEST_CASE(handlers_run_on_the_svc_run_thread_and_see_their_caller) {
  serve();
  Mailbox<std::tuple<std::thread::id, SVCXPRT*, Address, Address>> seen;
  set_behaviour([&](int number, svc_req& request) {
    seen.put({std::this_thread::get_id(), request.rq_xprt, caller_of(request),
              Address(reinterpret_cast<sockaddr*>(svc_getcaller(request.rq_xprt)))});
    return number + 1;
  });
  const std::array clients{connect(url), connect(url)};
  std::set<std::pair<SVCXPRT*, uint16_t>> callers;
  for (int i = 0; i < 6; ++i) {
    int result = 0;
    BOOST_TEST(run(clients.at(i % 2), i, &result) == RPC_SUCCESS);
    BOOST_TEST(result == i + 1);
    const auto [runner, xprt, caller, old_style] = seen.take();
    BOOST_TEST((runner == thread.get_id()));
    BOOST_TEST(caller.host() == Url::parse(url).host);
    BOOST_TEST((caller == old_style));
    callers.emplace(xprt, caller.port());
  }
  BOOST_TEST_REQUIRE(callers.size() == 2U);
  BOOST_TEST(callers.begin()->first != callers.rbegin()->first);
}

BOOST_AUTO_TEST_CASE(credentials_arrive_and_other_flavours_are_refused) {
  serve();
  const ClientHandle client = connect(url);
  check_credentials(client);
  check_credentials(connect_stock(tcp_port));

  AUTH gss{.ah_cred = {RPCSEC_GSS, nullptr, 0}};
  client->cl_auth = &gss;
  BOOST_TEST(run(client) == RPC_AUTHERROR);
  BOOST_TEST(error_of(client).re_why == AUTH_REJECTEDCRED);
  const Status status =
      Client(url, {.credential = {AuthFlavor::rpcsec_gss, {}}}).call(null).status();
  BOOST_TEST(status.code == Code::auth_error);
  BOOST_TEST((status.auth == AuthStat::rejectedcred));
}

BOOST_AUTO_TEST_CASE(an_unanswered_call_gets_system_err_and_a_late_reply_reaches_nobody) {
  serve();
  SVCXPRT* earlier = nullptr;
  Mailbox<std::string> why;
  set_behaviour([&](int step, svc_req& request) -> std::optional<int> {
    if (step == 0) {
      earlier = request.rq_xprt;
      return std::nullopt;
    }
    int secret = 666;
    const bool_t sent = svc_sendreply(earlier, xdrproc(xdr_int), &secret);
    why.put(rdmarpc_last_error());
    return sent;
  });
  const ClientHandle first = connect(url);
  BOOST_TEST(run(first, 0) == RPC_SYSTEMERROR);
  int result = -1;
  BOOST_TEST(run(connect(url), 1, &result) == RPC_SUCCESS);
  BOOST_TEST(result == FALSE);
  BOOST_TEST(why.take().starts_with("its call is over"));
}

BOOST_AUTO_TEST_CASE(batched_calls_run_in_order_whatever_their_size) {
  serve();
  Mailbox<int> sizes;
  set_behaviour([&](int size, svc_req& request) {
    sizes.put(size);
    return request.rq_proc == RUN ? std::optional(0) : std::nullopt;
  });
  ClientHandle client = connect(url);
  const auto size_at = [](int i) { return i % 150 == 149 ? 100'000 + i : i; };
  for (int i = 0; i < 450; ++i) {
    BOOST_TEST_REQUIRE(batch(client, size_at(i)) == RPC_SUCCESS);
  }
  BOOST_TEST(run(client, -1) == RPC_SUCCESS);
  for (int i = 0; i < 450; ++i) {
    BOOST_TEST_REQUIRE(sizes.take() == size_at(i));
  }
  BOOST_TEST(sizes.take() == -1);

  // A timeout of zero sends without waiting, and clnt_destroy does not lose the call.
  set_timeout(client, {});
  BOOST_TEST(run(client, -2) == RPC_TIMEDOUT);
  client.reset();
  BOOST_TEST(sizes.take() == -2);
}

BOOST_AUTO_TEST_CASE(a_batched_call_that_is_too_large_for_the_server_fails_the_next) {
  serve({.max_payload = 16384});
  set_behaviour([](int, svc_req&) { return 0; });
  const ClientHandle client = connect(url);
  BOOST_TEST(batch(client, 100'000) == RPC_SUCCESS);
  BOOST_TEST(run(client) == RPC_CANTSEND);
  BOOST_TEST(error_of(client).re_errno == EMSGSIZE);

  // A large reply that nobody wants is no loss, whatever the size of its call.
  std::vector<char> data(10'000);
  set_behaviour([&](int size, svc_req& request) -> std::optional<int> {
    bare large{static_cast<u_int>(data.size()), data.data()};
    if (size == 0) {
      return 0;
    }
    svc_sendreply(request.rq_xprt, xdrproc(xdr_bare), &large);
    return std::nullopt;
  });
  for (const u_int size : {1U, 10'000U}) {
    BOOST_TEST(batch(client, size) == RPC_SUCCESS);
    BOOST_TEST(run(client) == RPC_SUCCESS);
  }
}

BOOST_AUTO_TEST_CASE(a_timeout_with_chunks_exposed_closes_the_connection) {
  Fixture native;
  constexpr auto echo = procedure<xdr::Opaque, xdr::Opaque>(ECHO_BARE);
  native.hold(echo);
  native.serve();
  const ClientHandle client = connect(native.url);
  BOOST_TEST(run(client) == RPC_PROCUNAVAIL);
  set_timeout(client, {1, 0});
  bare nothing{};
  BOOST_TEST(echo_bare_1(&nothing, &nothing, client.get()) == RPC_TIMEDOUT);
  BOOST_TEST(native.reaches("connections_closed", 1));
  native.held.take().reply(xdr::Opaque{});
  set_timeout(client, long_wait);
  BOOST_TEST(run(client) == RPC_PROCUNAVAIL);
}

BOOST_AUTO_TEST_CASE(clnt_control_answers_as_on_tcp) {
  serve();
  set_behaviour([](int, svc_req&) { return 0; });
  for (const ClientHandle& client : std::array{connect(url), connect_stock(tcp_port)}) {
    const auto get = [&](u_int request, auto value) {
      BOOST_TEST(clnt_control(client.get(), request, &value));
      return value;
    };
    uint32_t xid = 1234;
    BOOST_TEST(clnt_control(client.get(), CLSET_XID, &xid));
    BOOST_TEST(run(client) == RPC_SUCCESS);
    // libtirpc 1.3.3 itself gives back another xid than the one that was set.
    const uint32_t used = get(CLGET_XID, 0U);
    BOOST_TEST(
        (used == xid || ntohs(get(CLGET_SERVER_ADDR, sockaddr_in6{}).sin6_port) == tcp_port));
    BOOST_TEST(get(CLGET_PROG, 0U) == uint32_t{BRIDGE});
    BOOST_TEST(get(CLGET_VERS, 0U) == uint32_t{BRIDGE_V1});
    timeval bad{-1, 0};
    BOOST_TEST(!clnt_control(client.get(), CLSET_TIMEOUT, &bad));
    BOOST_TEST(!clnt_control(client.get(), CLSET_RETRY_TIMEOUT, &bad));
    BOOST_TEST(!clnt_control(client.get(), CLGET_TIMEOUT, nullptr));
    BOOST_TEST(get(CLGET_TIMEOUT, timeval{}).tv_sec == long_wait.tv_sec);
    const uint16_t port = ntohs(get(CLGET_SERVER_ADDR, sockaddr_in6{}).sin6_port);
    BOOST_TEST((port == transport->xp_port || port == tcp_port));
    BOOST_TEST(Address(static_cast<sockaddr*>(get(CLGET_SVC_ADDR, netbuf{}).buf)).port() == port);
  }
}

BOOST_AUTO_TEST_CASE(what_cannot_be_encoded_or_is_too_large_fails_alone) {
  serve({.max_payload = 8192});
  std::vector<char> data(3 << 20);
  std::string long_tail(65, 't');
  parcel invalid{0, {0, nullptr}, long_tail.data()};
  set_behaviour([&](int size, svc_req& request) {
    bare large{static_cast<u_int>(size), data.data()};
    const bool sent = size == 0 ? svc_sendreply(request.rq_xprt, xdrproc(xdr_parcel), &invalid)
                                : svc_sendreply(request.rq_xprt, xdrproc(xdr_bare), &large);
    return sent ? -1 : 1;
  });
  const ClientHandle client = connect(url);
  BOOST_TEST(echo_parcel_1(&invalid, &invalid, client.get()) == RPC_CANTENCODEARGS);
  int result = 0;
  BOOST_TEST(run(client, 0, &result) == RPC_SUCCESS);
  BOOST_TEST(result == 1);
  BOOST_TEST(run(client, 100'000) == RPC_CANTRECV);
  BOOST_TEST(error_of(client).re_errno == EMSGSIZE);
  for (const auto& [size, status] : {std::pair{100'000U, RPC_CANTRECV}, {3U << 20, RPC_CANTSEND}}) {
    bare large{size, data.data()};
    BOOST_TEST(take_1(&large, &result, client.get()) == status);
    BOOST_TEST(error_of(client).re_errno == EMSGSIZE);
  }
  BOOST_TEST(run(client, 0) == RPC_SUCCESS);
}

BOOST_AUTO_TEST_CASE(the_allow_list_narrows_who_may_connect) {
  serve({.allow = "192.0.2.0/24, 2001:db8::1"});
  BOOST_TEST(rdmarpc_clnt_create(url.c_str(), BRIDGE, BRIDGE_V1) == nullptr);
  BOOST_TEST(rpc_createerr.cf_stat == RPC_SYSTEMERROR);
}

BOOST_AUTO_TEST_CASE(a_client_may_choose_its_source) {
  const std::string host = Url::parse(listen_url()).host;
  serve({.allow = ("192.0.2.1," + host).c_str()});
  set_behaviour([](int, svc_req& request) { return caller_of(request).port(); });
  const uint16_t free_port = *Server().listen(listen_url()).port;
  const std::string source = Address::parse(host, free_port)->to_string();
  int port = 0;
  BOOST_TEST(run(connect(url, {.source = source.c_str()}), 0, &port) == RPC_SUCCESS);
  BOOST_TEST(port == free_port);
}

BOOST_AUTO_TEST_CASE(a_client_takes_a_reserved_port_if_it_may) {
  serve();
  set_behaviour([](int, svc_req& request) { return caller_of(request).port(); });
  const auto is_reserved = [](const ClientHandle& client) {
    int port = 0;
    BOOST_TEST(run(client, 0, &port) == RPC_SUCCESS);
    return port < IPPORT_RESERVED;
  };
  const bool may = is_reserved(connect_stock(tcp_port));
  BOOST_TEST(is_reserved(connect(stock_url())) == may);
  BOOST_TEST(is_reserved(connect(stock_url(), {.source = "127.0.0.1"})) == may);
  BOOST_TEST(is_reserved(connect(stock_url() + "," + stock_url())) == may);

  // On a device the port is only a claim, so a handler is never shown a reserved one.
  const bool is_proof = !url.starts_with("rdma://");
  BOOST_TEST(is_reserved(connect(url)) == (may && is_proof));
  if (may && !is_proof) {
    const std::string source = Address::parse(Url::parse(url).host, 900)->to_string();
    BOOST_TEST(!is_reserved(connect(url, {.source = source.c_str()})));
  }
}

BOOST_AUTO_TEST_CASE(creation_fails_with_a_cause) {
  serve();
  BOOST_TEST(rdmarpc_svc_create(url.c_str()) == nullptr);
  BOOST_TEST(errno == EADDRINUSE);
  const std::string closed = Server().listen("tcp://127.0.0.1:0").to_string();
  const std::array refusing{closed, "rdma+" + closed, closed + "," + closed};
  for (const std::string& urls : refusing) {
    BOOST_TEST(rdmarpc_clnt_create(urls.c_str(), BRIDGE, BRIDGE_V1) == nullptr);
    BOOST_TEST(rpc_createerr.cf_error.re_errno == ECONNREFUSED);
  }
  // No words in a message decide it.
  BOOST_TEST(tirpc::errno_of(Error("the port is in use", EPERM)) == EPERM);
  BOOST_TEST(tirpc::errno_of(Error("cannot find the host 'refused.example'")) == EIO);
  for (const char* bad : {"udp://127.0.0.1", "127.0.0.1", static_cast<const char*>(nullptr)}) {
    BOOST_TEST(rdmarpc_svc_create(bad) == nullptr);
    BOOST_TEST(errno == EINVAL);
    BOOST_TEST(rdmarpc_clnt_create(bad, BRIDGE, BRIDGE_V1) == nullptr);
    BOOST_TEST(rpc_createerr.cf_stat == RPC_UNKNOWNPROTO);
    BOOST_TEST(std::string(rdmarpc_last_error()).find("URL") != std::string::npos);
  }
  for (const rdmarpc_options& bad :
       {rdmarpc_options{.max_payload = 1}, {.binding_count = 1}, {.allow = "", .source = "x"}}) {
    BOOST_TEST(rdmarpc_svc_create_with(listen_url().c_str(), &bad) == nullptr);
    BOOST_TEST(errno == EINVAL);
    BOOST_TEST(rdmarpc_clnt_create_with(url.c_str(), BRIDGE, BRIDGE_V1, &bad) == nullptr);
    BOOST_TEST(rpc_createerr.cf_error.re_errno == EINVAL);
  }
}

BOOST_AUTO_TEST_CASE(a_thread_safe_dispatch_function_runs_on_a_native_servers_workers) {
  Fixture native;
  native.program = rpcgen_program("bridge", BRIDGE, BRIDGE_V1, bridge_1, {}, CallOrder::any);
  native.serve();
  check_credentials(connect(native.url));

  Mailbox<int> entered;
  Mailbox<int> go;
  set_behaviour([&](int, svc_req& request) {
    entered.put(caller_of(request).port());
    return go.take() != 0 ? std::optional(0) : std::nullopt;
  });
  const Client client(native.url);
  // A connection has one credit until its first reply.
  BOOST_REQUIRE(client.call(null));
  native.start(client, procedure<int32_t, int32_t>(RUN));
  native.start(client, procedure<int32_t, int32_t>(RUN));
  const int port = entered.take();
  BOOST_TEST(port != 0);
  BOOST_TEST(entered.take() == port);
  go.put(1);
  BOOST_TEST(native.ended.take() == Code::ok);
  go.put(0);
  BOOST_TEST(native.ended.take() == Code::system_err);
}

BOOST_AUTO_TEST_CASE(a_call_whose_reply_is_lost_moves_to_another_url_and_runs_once) {
  // The relay carries only what runs on TCP.
  where = "rdma+tcp://127.0.0.1:0";
  serve();
  std::array<Relay, 2> relays{Relay(url), Relay(url)};
  std::atomic<int> runs = 0;
  set_behaviour([&](int lose_reply, svc_req&) {
    for (Relay& relay : std::span(relays).first(lose_reply != 0 ? 2 : 0)) {
      relay.reset();
    }
    return ++runs;
  });
  const ClientHandle client = connect(relays[0].url() + "," + relays[1].url());
  for (int i = 1; i <= 4; ++i) {
    int result = 0;
    BOOST_TEST(run(client, i % 2, &result) == RPC_SUCCESS, rdmarpc_last_error());
    BOOST_TEST(result == i);
  }
  BOOST_TEST(runs == 4);
}

BOOST_AUTO_TEST_CASE(several_urls_may_lead_to_libtirpcs_own_server) {
  serve();
  Relay relay(stock_url());
  std::atomic<int> runs = 0;
  set_behaviour([&](int lose_reply, svc_req&) -> std::optional<int> {
    ++runs;
    if (lose_reply == 0) {
      return 0;
    }
    relay.reset();
    return std::nullopt;
  });
  const ClientHandle client = connect(relay.url() + "," + relay.url());
  BOOST_TEST(run(client, 0) == RPC_SUCCESS);
  BOOST_TEST(run(client, 1) == RPC_CANTRECV);
  BOOST_TEST(std::string(rdmarpc_last_error()).starts_with("outcome unknown"));
  BOOST_TEST(run(client, 0) == RPC_SUCCESS);
  BOOST_TEST(runs == 3);
}

BOOST_AUTO_TEST_CASE(a_call_that_may_have_run_is_repeated_only_if_its_binding_allows) {
  serve();
  std::atomic<int> runs = 0;
  set_behaviour([&](int, svc_req& request) {
    if (++runs <= 2) {
      svc_destroy(request.rq_xprt);
    }
    return 0;
  });
  const std::string urls = url + "," + url;
  BOOST_TEST(run(connect(urls)) == RPC_CANTRECV);
  BOOST_TEST(runs == 1);
  const rdmarpc_binding repeatable{BRIDGE, BRIDGE_V1, RUN, 0, 0, 0, TRUE};
  BOOST_TEST(run(connect(urls, {.bindings = &repeatable, .binding_count = 1})) == RPC_SUCCESS);
  BOOST_TEST(runs == 3);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test

bool_t run_1_svc(int* argument, int* result, svc_req* request) {
  return rdmarpc::test::behave(*argument, result, request);
}

bool_t take_1_svc(bare* argument, int* result, svc_req* request) {
  return rdmarpc::test::behave(static_cast<int>(argument->bare_len), result, request);
}
