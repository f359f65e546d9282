// The gateway in a real server, with our own clients, libtirpc and scripted peers around it.
#include <rdmarpc/tirpc.h>

#include "kv.h"
#include "tests/programs/gateway/scripted.h"

namespace {

std::map<std::string, std::string> stored;

}  // namespace

extern "C" {

void kv_1(svc_req* request, SVCXPRT* transport);

bool_t* kv_put_1_svc(kv_pair* pair, svc_req* /*request*/) {
  static bool_t done = TRUE;
  stored[pair->key] = {pair->value.kv_value_val, pair->value.kv_value_len};
  return &done;
}

kv_found* kv_get_1_svc(kv_key* key, svc_req* /*request*/) {
  static kv_found found;
  std::string& value = stored[*key];
  found.found = TRUE;
  found.kv_found_u.value = {static_cast<u_int>(value.size()), value.data()};
  return &found;
}
}

namespace rdmarpc::sim {
namespace {

using test::Mailbox;

constexpr uint32_t other_program = 0x2fff0002;

struct Forwarding {
  Forwarding() { upstream.listen(); }

  void serve(const gateway::Options& how) {
    server.emplace(options);
    forwarder.emplace(how).add_to(*server);
    rdma = server->listen("rdma+tcp://127.0.0.1:0").to_string();
    tcp = server->listen("tcp://127.0.0.1:0");
  }
  void serve() { serve({.routes = {{upstream.url}}}); }

  gateway::Traffic traffic() const { return forwarder->upstreams().at(0).traffic; }

  ServerOptions options{.shards = 2};
  ScriptedUpstream upstream;
  std::optional<gateway::Gateway> forwarder;
  std::optional<Server> server;
  std::string rdma;
  Url tcp;
};

/// Answers each call on one connection with `results` of its last word.
std::jthread answer_with(ScriptedUpstream& upstream, std::function<Data(uint32_t)> results) {
  return std::jthread([&upstream, results = std::move(results)] {
    pollfd listener{upstream.fd(), POLLIN, 0};
    poll(&listener, 1, 60'000);
    const Fd upstream_end(accept(upstream.fd(), nullptr, nullptr));
    Data call(4 + call_header_size + 4);
    while (recv(upstream_end.get(), call.data(), call.size(), MSG_WAITALL) == std::ssize(call)) {
      const Data reply = rpc_reply(word_at(call, 1)) + results(word_at(call, 11));
      const Data record = words({0x80000000 | static_cast<uint32_t>(reply.size())}) + reply;
      send(upstream_end.get(), record.data(), record.size(), MSG_NOSIGNAL);
    }
  });
}

struct Read3 {
  std::array<uint32_t, 4> head;
  xdr::Bulk data;
};

struct Read4 {
  std::array<uint32_t, 7> head;
  xdr::Bulk data;
};

struct Plain {
  xdr::Opaque data;
};

BOOST_FIXTURE_TEST_SUITE(in_a_server, Forwarding)

BOOST_AUTO_TEST_CASE(every_reply_size_around_the_inline_threshold_arrives_intact) {
  serve();
  const auto sweep = [&]<class R>(const std::string& url, Procedure<uint32_t, R> procedure,
                                  const Data& head) {
    const std::jthread answers =
        answer_with(upstream, [&](uint32_t size) { return head + opaque(pattern(size, size)); });
    const Client client(url);
    for (uint32_t size = 3900; size <= 4200; ++size) {
      const bool is_bulk = !std::is_same_v<R, Plain>;
      const size_t stream = head.size() + 4 + (is_bulk ? 0 : xdr::padded(size));
      procedure.max_results = {stream, is_bulk ? size : 0};
      auto result = client.call(procedure, size);
      BOOST_TEST_REQUIRE(result.status().code == Status::Code::ok, url << " " << size);
      BOOST_TEST_REQUIRE(test::same(result->data.bytes, pattern(size, size)), url << " " << size);
    }
  };
  for (const std::string& url : {rdma, tcp.to_string()}) {
    sweep(url, Procedure<uint32_t, Read3>{nfs, 3, 6}, words({0, 0, 0, 0}));
    sweep(url, Procedure<uint32_t, Read4>{nfs, 4, 1}, compound_of(1) + words({op_read, 0, 1}));
    sweep(url, Procedure<uint32_t, Plain>{other_program, 1, 1}, {});
  }
  // Each of the sweeps on RDMA began inline and ended in a chunk.
  const auto counters = server->counters();
  BOOST_TEST((counters.at("write_chunks") > 2 * 100 && counters.at("write_chunks") < 2 * 250));
  BOOST_TEST((counters.at("reply_chunks") > 100 && counters.at("reply_chunks") < 250));
}

BOOST_AUTO_TEST_CASE(a_stock_rpcgen_server_is_reached_over_rdma) {
  SVCXPRT* const listener = svc_vc_create(dup(upstream.fd()), 0, 0);
  BOOST_REQUIRE(listener != nullptr && svc_reg(listener, KV, KV_V1, kv_1, nullptr));
  const std::jthread stock([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::vector<pollfd> all(svc_pollfd, svc_pollfd + svc_max_pollfd);
      if (const int ready = poll(all.data(), all.size(), 10); ready > 0) {
        svc_getreq_poll(all.data(), ready);
      }
    }
  });
  serve();
  const std::unique_ptr<CLIENT, void (*)(CLIENT*)> client(
      rdmarpc_clnt_create(rdma.c_str(), KV, KV_V1), [](CLIENT* each) { clnt_destroy(each); });
  BOOST_REQUIRE(client);
  std::string name = "key";
  kv_key key = name.data();
  for (const u_int size : {1, 5001, 1000003}) {
    Data value = pattern(size);
    kv_pair pair{key, {size, reinterpret_cast<char*>(value.data())}};
    BOOST_REQUIRE(kv_put_1(&pair, client.get()) != nullptr);
    kv_found* const found = kv_get_1(&key, client.get());
    BOOST_REQUIRE(found != nullptr);
    const kv_value& got = found->kv_found_u.value;
    BOOST_TEST(test::same(std::as_bytes(std::span(got.kv_value_val, got.kv_value_len)), value));
    clnt_freeres(client.get(),
                 reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(xdr_kv_found)),
                 reinterpret_cast<char*>(found));
  }
  BOOST_TEST(server->counters().at("long_calls") == 2);
  BOOST_TEST(server->counters().at("reply_chunks") == 2);
  const Procedure<xdr::Void, xdr::Void> wrong_version{KV, 9, 0};
  BOOST_TEST(Client(rdma).call(wrong_version).status().code == Status::Code::prog_mismatch);
}

BOOST_AUTO_TEST_CASE(a_retransmission_shares_the_first_reply_unless_it_is_signed_anew) {
  serve();
  Stream client = Stream::to(tcp);
  const Data plain = call_of(1, nfs, 4, 1) + pattern(40);
  const Data first = call_of(2, nfs, 4, 1, gss_credential(2, 1)) + pattern(40, 1);
  const Data second = call_of(2, nfs, 4, 1, gss_credential(2, 2)) + pattern(40, 2);
  const std::array calls{plain, plain, first, second, first};
  for (const Data& call : calls) {
    client.put(call, 10);
  }
  Stream upstream_end = upstream.accept();
  for (const Data& call : calls) {
    BOOST_CHECK(upstream_end.take() == call);
  }
  for (const auto& [xid, copies] : {std::pair{1U, 2}, {2U, 2}, {2U, 1}}) {
    const Data reply = rpc_reply(xid) + pattern(9000, copies);
    upstream_end.put(reply);
    for (int copy = 0; copy < copies; ++copy) {
      BOOST_CHECK(client.take() == reply);
    }
  }
  BOOST_TEST(traffic().pending_calls == 0);
}

// The pool holds only a few whole payloads, and the upstream answers once it has all the calls.
BOOST_AUTO_TEST_CASE(an_nfs3_read_on_tcp_reserves_only_what_it_asks_for) {
  constexpr uint32_t reads = 64;
  constexpr uint32_t count = 4096;
  options.pool_budget = size_t{16} << 20;
  serve();
  Stream client = Stream::to(tcp);
  const auto read = [](uint32_t xid) {
    return call_of(xid, nfs, 3, 6) + opaque(pattern(32)) + words({0, 0, count});
  };
  for (uint32_t xid = 1; xid <= reads; ++xid) {
    client.put(read(xid));
  }
  Stream upstream_end = upstream.accept();
  for (uint32_t xid = 1; xid <= reads; ++xid) {
    BOOST_REQUIRE(upstream_end.take() == read(xid));
  }
  for (uint32_t xid = 1; xid <= reads; ++xid) {
    const Data reply = rpc_reply(xid) + words({0, 1}) + pattern(84) + words({count, 0}) +
                       opaque(pattern(count, xid));
    upstream_end.put(reply);
    BOOST_REQUIRE(client.take() == reply);
  }
}

// The wrapped body looks like a file handle, and the checksum like an offset and a count of 0.
BOOST_AUTO_TEST_CASE(an_nfs3_read_under_gss_integrity_keeps_room_for_a_whole_payload) {
  constexpr uint32_t count = 512 << 10;
  serve();
  Stream client = Stream::to(tcp);
  const Data wrapped = words({1}) + opaque(pattern(32)) + words({0, 0, count});
  const Data call = call_of(1, nfs, 3, 6, gss_credential(2)) + opaque(wrapped) + opaque(Data(28));
  client.put(call);
  Stream upstream_end = upstream.accept();
  BOOST_REQUIRE(upstream_end.take() == call);
  const Data reply = rpc_reply(1) + opaque(pattern(count)) + opaque(Data(28));
  upstream_end.put(reply);
  BOOST_TEST(test::same(client.take(), reply));
}

BOOST_AUTO_TEST_CASE(callbacks_of_two_upstreams_with_one_xid_take_turns) {
  ScriptedUpstream other;
  other.listen();
  serve({.routes = {{upstream.url}, {other.url, other_program}}});
  Stream client = Stream::to(tcp);
  client.put(call_of(1, nfs, 4, 0));
  client.put(call_of(2, other_program, 1, 0));
  std::array upstream_ends{upstream.accept(), other.accept()};
  for (Stream& upstream_end : upstream_ends) {
    upstream_end.put(rpc_reply(word_at(upstream_end.take(), 0)));
    BOOST_TEST(!client.take().empty());
  }
  upstream_ends[0].put(call_of(7, 0x40000000, 1, 0));
  BOOST_CHECK(client.take() == call_of(7, 0x40000000, 1, 0));
  upstream_ends[1].put(call_of(7, 0x40000000, 1, 1));
  upstream_ends[1].put(call_of(8, 0x40000000, 1, 1));
  BOOST_CHECK(client.take() == call_of(8, 0x40000000, 1, 1));
  client.put(rpc_reply(7) + words({0}));
  BOOST_CHECK(client.take() == call_of(7, 0x40000000, 1, 1));
  client.put(rpc_reply(7) + words({1}));
  BOOST_CHECK(upstream_ends[0].take() == rpc_reply(7) + words({0}));
  BOOST_CHECK(upstream_ends[1].take() == rpc_reply(7) + words({1}));
}

BOOST_AUTO_TEST_CASE(only_clients_on_the_allow_list_are_forwarded) {
  const std::vector elsewhere{Network::parse("192.0.2.0/24")};
  serve({.routes = {{upstream.url}}, .allow = elsewhere});
  Stream client = Stream::to(tcp);
  const auto expect_denial = [&](uint32_t xid, uint32_t program, uint32_t version) {
    client.put(call_of(xid, program, version, 1));
    BOOST_CHECK(client.take() == words({xid, 1, 1, 1, 5}));
  };
  expect_denial(1, nfs, 3);
  expect_denial(2, nfs, 4);
  expect_denial(3, other_program, 1);
  forwarder->set_allowed(Network::loopback());
  client.put(call_of(4, nfs, 4, 1));
  Stream upstream_end = upstream.accept();
  BOOST_CHECK(upstream_end.take() == call_of(4, nfs, 4, 1));
  forwarder->set_allowed({});
  expect_denial(5, nfs, 4);
  BOOST_TEST(traffic().calls == 1);
}

BOOST_AUTO_TEST_CASE(an_upstream_that_stops_reading_holds_its_client_back) {
  options.transport.credits = 4;
  serve();
  const Data data = pattern(1 << 20);
  const Procedure<xdr::Bulk, xdr::Void> store{other_program, 1, 1};
  Mailbox<Status::Code> ended;
  const Client client(tcp.to_string());
  constexpr size_t count = 24;
  for (size_t i = 0; i < count; ++i) {
    client.call_async(store, {data}, [&](const auto& result) { ended.put(result.status().code); });
  }
  Stream upstream_end = upstream.accept();
  for (size_t done = 0; done < count; ++done) {
    await({}, [&] { return traffic().calls >= std::min(done + 4, count); });
    BOOST_TEST(traffic().calls == std::min(done + 4, count));
    const Data call = upstream_end.take();
    BOOST_REQUIRE(test::same(Bytes(call).subspan(call_header_size + 4), data));
    upstream_end.put(rpc_reply(word_at(call, 0)));
    BOOST_TEST(ended.take() == Status::Code::ok);
  }
}

BOOST_AUTO_TEST_CASE(a_client_that_stops_reading_holds_its_upstream_back) {
  options.transport.credits = 4;
  serve();
  const Data data = pattern(1 << 20);
  const std::jthread answers = answer_with(upstream, [&](uint32_t) { return Data(data); });
  Stream client = Stream::to(tcp);
  constexpr uint32_t count = 48;
  for (uint32_t xid = 0; xid < count; ++xid) {
    client.put(call_of(xid, other_program, 1, 1) + words({0}));
  }
  for (uint32_t xid = 0; xid < count; ++xid) {
    BOOST_REQUIRE(test::same(client.take(), rpc_reply(xid) + data));
    BOOST_TEST(server->counters().at("pool_bytes") < size_t{6} << 20);
  }
}

BOOST_AUTO_TEST_CASE(a_call_may_be_refused_before_it_has_all_been_written) {
  options.transport.max_payload = size_t{16} << 20;
  serve();
  Stream client = Stream::to(tcp);
  const Data first = call_of(1, other_program, 1, 1) + pattern(12 << 20, 1);
  const Data second = call_of(2, other_program, 1, 1) + pattern(12 << 20, 2);
  client.put(first);
  Stream upstream_end = upstream.accept();
  const Data head = upstream_end.take_bytes(4 + call_header_size);
  upstream_end.put(rpc_reply(1, 3));
  BOOST_CHECK(client.take() == rpc_reply(1, 3));
  client.put(second);  // Into the memory that the first had.
  await({}, [&] { return traffic().calls == 2; });
  BOOST_TEST(
      test::same(slice(head, 4) + upstream_end.take_bytes(first.size() - call_header_size), first));
  BOOST_TEST(test::same(upstream_end.take(), second));
}

BOOST_AUTO_TEST_CASE(calls_not_yet_wholly_sent_are_dropped_when_their_client_leaves) {
  options.transport.max_payload = size_t{16} << 20;
  serve();
  Stream client = Stream::to(tcp);
  const Data first = call_of(1, other_program, 1, 1) + pattern(12 << 20);
  client.put(first);
  Stream upstream_end = upstream.accept();
  client.put(call_of(2, nfs, 3, 12));
  await({}, [&] { return traffic().calls == 2 && upstream_end.has_input(); });
  client.close();
  await({}, [&] { return traffic().connections == 0; });
  BOOST_TEST(upstream_end.take().size() < first.size());
  BOOST_TEST(traffic().failures == 0);
}

BOOST_AUTO_TEST_CASE(a_half_written_call_is_finished_while_a_change_is_due) {
  options.transport.max_payload = size_t{16} << 20;
  serve();
  Stream client = Stream::to(tcp);
  client.put(call_of(1, nfs, 3, 12));
  Stream upstream_end = upstream.accept();
  BOOST_CHECK(upstream_end.take() == call_of(1, nfs, 3, 12));
  const Data large = call_of(2, other_program, 1, 1) + pattern(12 << 20);
  client.put(large);
  client.put(call_of(3, nfs, 3, 12));
  await({}, [&] { return traffic().calls == 3 && upstream_end.has_input(); });
  client.close();
  await({}, [&] { return traffic().pending_calls == 2; });
  BOOST_TEST(test::same(upstream_end.take(), large));
  upstream_end.put(rpc_reply(1));
  upstream_end.put(rpc_reply(2));
  BOOST_TEST(upstream_end.take().empty());
}

BOOST_AUTO_TEST_CASE(the_most_exact_route_wins_and_the_servers_own_programs_stay) {
  ScriptedUpstream by_program;
  ScriptedUpstream by_version;
  by_program.listen();
  by_version.listen();
  serve({.routes = {{by_version.url, 100005, 1}, {upstream.url}, {by_program.url, 100005}}});
  server->add(Program("own", other_program, 1));
  Stream client = Stream::to(tcp);
  std::list<Stream> upstream_ends;
  const auto expect = [&](ScriptedUpstream& where, uint32_t program, uint32_t version) {
    client.put(call_of(1, program, version, 0));
    Stream& upstream_end = upstream_ends.emplace_back(where.accept());
    BOOST_CHECK(upstream_end.take() == call_of(1, program, version, 0));
    upstream_end.put(rpc_reply(1) + words({version}));
    BOOST_CHECK(client.take() == rpc_reply(1) + words({version}));
  };
  expect(by_version, 100005, 1);
  expect(by_program, 100005, 3);
  expect(upstream, other_program, 2);
  client.put(call_of(2, other_program, 1, 0));
  BOOST_CHECK(client.take() == rpc_reply(2));
}

BOOST_AUTO_TEST_CASE(calls_without_a_route_are_refused_as_ever) {
  serve({.routes = {{upstream.url, nfs, 3}}});
  Stream client = Stream::to(tcp);
  client.put(call_of(1, nfs, 4, 0));
  BOOST_CHECK(client.take() == rpc_reply(1, 2) + words({3, 3}));
  client.put(call_of(2, other_program, 1, 0));
  BOOST_CHECK(client.take() == rpc_reply(2, 1));

  const gateway::Gateway beside_exports({.routes = {{upstream.url}}, .own_nfs3 = true});
  BOOST_TEST(beside_exports.forwards(nfs, 4));
  for (const uint32_t program : {nfs, 100005U, 100021U, 100227U}) {
    BOOST_TEST(!beside_exports.forwards(program, 3));
  }
}

BOOST_AUTO_TEST_CASE(routes_that_make_no_sense_are_refused) {
  using Routes = std::vector<gateway::Route>;
  const Url& url = upstream.url;
  for (const Routes& routes :
       {Routes{{Url::parse("rdma://127.0.0.1")}}, Routes{{Url::parse("tcp://127.0.0.1:0")}},
        Routes{{Url::parse("tcp://127.0.0.1/path")}}, Routes{{url}, {url}}, Routes{{url, {}, 3}},
        Routes{{url, nfs, 3}}}) {
    BOOST_CHECK_THROW(gateway::Gateway({.routes = routes, .own_nfs3 = true}), InvalidArgument);
  }
}

BOOST_AUTO_TEST_CASE(forwarding_to_oneself_ends_at_the_second_hop) {
  server.emplace(options);
  tcp = server->listen("tcp://127.0.0.1:0");
  rdma = server->listen("rdma+tcp://127.0.0.1:0").to_string();
  for (const char* host : {"127.0.0.1", "localhost", "0.0.0.0"}) {
    const uint64_t before = server->counters().at("connections_opened");
    forwarder.emplace(gateway::Options{.routes = {{{"tcp", host, tcp.port, {}}}}}).add_to(*server);
    BOOST_TEST(Client(rdma).call(test::null).status().code == Status::Code::connection_lost);
    BOOST_TEST(server->counters().at("connections_opened") == before + 2);
  }
}

BOOST_AUTO_TEST_CASE(stopping_waits_for_an_upstream_only_so_long) {
  options.shutdown_timeout = std::chrono::milliseconds(50);
  serve();
  Stream client = Stream::to(tcp);
  client.put(call_of(1, nfs, 3, 12));
  Stream upstream_end = upstream.accept();
  BOOST_TEST(!upstream_end.take().empty());
  BOOST_TEST(!server->stop());
  BOOST_TEST(client.take().empty());
  BOOST_TEST(upstream_end.take().empty());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim
