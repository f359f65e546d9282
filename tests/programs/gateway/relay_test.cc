// A scripted RDMA client, the gateway on the strict fabric and its clock, and a scripted upstream.
#include "tests/programs/gateway/scripted.h"
#include "tests/xprt/rdma/fixture.h"

namespace rdmarpc::sim {
namespace {

using namespace std::chrono_literals;

struct Between : World {
  ~Between() { server.reset(); }

  /// Serves this version of NFS, and connects `client`.
  void start(uint32_t version, bool upstream_is_up = true) {
    if (upstream_is_up) {
      upstream.listen();
    }
    options.shards = 1;
    forwarder.emplace(gateway::Options{.routes = {{upstream.url, nfs, version}}});
    address = server.emplace(scheduler, fabric, options, forwarder->programs().at(0)).listen();
    reconnect();
  }

  void reconnect() {
    client = &peers.emplace_back(scheduler, peer_loop, peer_fabric.dial(address, {}, {}),
                                 private_data(4, 4), 4096, 130);
    scheduler.settle();
    BOOST_REQUIRE(client->is_established);
  }

  /// Sends `call`, which must reach the upstream as `arrives`, on a new connection if need be.
  void pass(const Message& call, const Data& arrives) {
    client->put(call);
    if (!upstream_end) {
      upstream_end = upstream.accept(step);
    }
    BOOST_REQUIRE(upstream_end->take() == arrives);
  }
  void pass(const Message& call) { pass(call, call.payload); }

  Message next() {
    await(step, [&] { return !client->inbox.empty() || client->is_closed(); });
    return client->take();
  }

  Message exchange(const Message& call, const Data& results, size_t fragment = SIZE_MAX) {
    pass(call);
    upstream_end->put(rpc_reply(call.xid) + results, fragment);
    return next();
  }

  static Message call(uint32_t xid, uint32_t version = 4, uint32_t procedure = 1) {
    return {.xid = xid, .payload = call_of(xid, nfs, version, procedure) + words({xid})};
  }

  gateway::UpstreamReport report() const { return forwarder->upstreams().at(0); }

  void expect_failure(std::string_view why) {
    await(step, [&] { return client->is_closed(); });
    BOOST_TEST(client->inbox.empty());
    BOOST_TEST(report().state == "down");
    BOOST_TEST(mentions(report().last_error, why), report().last_error);
    BOOST_TEST(report().traffic.pending_calls == 0);
    upstream_end.reset();
    scheduler.settle();
    BOOST_TEST(server->blocks_in_use() == 0);
  }

  /// The gateway leaves an upstream alone for a moment after a failure.
  void expect_recovery() {
    scheduler.skip(1s);
    reconnect();
    BOOST_TEST(exchange(call(99), {}) == reply_to(call(99)));
    BOOST_TEST(report().state == "up");
  }

  void leave() {
    client->destroy();
    await(step, [&] { return server->counter("connections_closed") == peers.size(); });
    scheduler.settle();
  }

  MemoryFabric fabric{network, Device::with(MemoryRules::iwarp_device)};
  MemoryFabric peer_fabric{network, Device::with(MemoryRules::unregistered)};
  SteppedLoop peer_loop{scheduler};
  ServerOptions options;
  ScriptedUpstream upstream;
  std::optional<gateway::Gateway> forwarder;
  std::optional<SteppedServer> server;
  Address address;
  std::list<ScriptedPeer> peers;
  ScriptedPeer* client = nullptr;
  std::optional<Stream> upstream_end;
  Step step = [this] {
    server->shard().wake();
    scheduler.settle();
  };
};

BOOST_FIXTURE_TEST_SUITE(relay, Between)

BOOST_AUTO_TEST_CASE(a_compound_with_two_reads_fills_two_chunks) {
  start(4);
  const Data a = pattern(70001, 1);
  const Data b = pattern(5002, 2);
  const Data between = words({op_putfh, 0});
  for (const size_t fragment : {SIZE_MAX, size_t{8192}, size_t{7}}) {
    Message two = call(1);
    two.writes = {client->sink({40000, 40000}), client->sink({8192}), client->sink({100})};
    const Message reply = exchange(
        two, compound_of(4) + read_result(a) + between + read_result(b) + words({op_read, 70}),
        fragment);
    BOOST_CHECK(reply.payload == rpc_reply(1) + compound_of(4) + words({op_read, 0, 1, 70001}) +
                                     between + words({op_read, 0, 1, 5002, op_read, 70}));
    BOOST_CHECK(client->contents(reply.writes.at(0)) == a);
    BOOST_CHECK(client->contents(reply.writes.at(1)) == b);
    BOOST_TEST(length_of(reply.writes.at(2)) == 0);
  }
  BOOST_TEST(report().traffic.calls == 3);
  BOOST_TEST(report().traffic.connections == 1);
  server->audit();
}

BOOST_AUTO_TEST_CASE(a_chunk_without_segments_keeps_its_read_inline) {
  start(4);
  const Data a = pattern(5, 1);
  const Data b = pattern(6, 2);
  Message two = call(1);
  two.writes = {{}, client->sink({100})};
  const Message reply = exchange(two, compound_of(2) + read_result(a) + read_result(b));
  BOOST_CHECK(reply.payload ==
              rpc_reply(1) + compound_of(2) + read_result(a) + words({op_read, 0, 1, 6}));
  BOOST_CHECK(client->contents(reply.writes.at(1)) == b);
}

BOOST_AUTO_TEST_CASE(a_reply_that_cannot_be_placed_is_err_chunk_and_writes_nothing) {
  start(4);
  const Data too_long = compound_of(1) + read_result(pattern(101));
  const Data far_too_long = compound_of(1) + read_result(pattern(300000));
  const Data unknown = compound_of(2) + words({99, 0}) + read_result(pattern(8));
  for (const size_t fragment : {SIZE_MAX, size_t{1000}}) {
    for (const Data& results : {too_long, far_too_long, unknown}) {
      Message read = call(1);
      read.writes = {client->sink({100})};
      BOOST_TEST(exchange(read, results, fragment) == chunk_error(read));
      BOOST_CHECK(client->contents(read.writes[0]) == ScriptedPeer::blank(100));
    }
    BOOST_TEST(exchange(call(2), pattern(4096), fragment) == chunk_error(call(2)));
  }
  BOOST_TEST(exchange(call(3), {}) == reply_to(call(3)));
}

BOOST_AUTO_TEST_CASE(a_read_chunk_in_mid_message_is_put_back_with_its_padding) {
  start(4);
  const Data data = pattern(9001);
  const Data head = call_of(1, nfs, 4, 1) + words({38});
  Message write{.xid = 1, .payload = head + words({9001, 9, 0})};
  write.add_read_chunk(static_cast<uint32_t>(head.size() + 4), client->source(data, {4000}));
  pass(write, head + opaque(data) + words({9, 0}));
  upstream_end->put(rpc_reply(1));
  BOOST_TEST(next() == reply_to(write));

  write.payload = head + words({9005, 9, 0});
  BOOST_TEST(client->exchange(write) == reply_to(write, {}, garbage_args));
  BOOST_TEST(report().traffic.calls == 1);
}

BOOST_AUTO_TEST_CASE(version_3_takes_read_chunks_only_where_they_are_eligible) {
  start(3);
  const Data name = pattern(8);
  Message lookup{.xid = 1, .payload = call_of(1, nfs, 3, 3) + words({0, 8})};
  lookup.add_read_chunk(call_header_size + 8, client->source(name));
  BOOST_TEST(client->exchange(lookup) == reply_to(lookup, {}, garbage_args));

  const Data head = call_of(2, nfs, 3, 7) + words({0, 0, 0, 8, 0});
  Message write{.xid = 2, .payload = head + words({8})};
  write.add_read_chunk(static_cast<uint32_t>(write.payload.size()), client->source(name));
  pass(write, head + opaque(name));
}

BOOST_AUTO_TEST_CASE(calls_are_pipelined_and_answered_in_any_order) {
  start(4);
  exchange(call(1), {});
  for (const uint32_t xid : {2, 3, 4}) {
    pass(call(xid));
  }
  BOOST_TEST(report().traffic.pending_calls == 3);
  upstream_end->put(rpc_reply(77) + pattern(50000));  // For no call.
  for (const uint32_t xid : {4, 2, 3}) {
    upstream_end->put(rpc_reply(xid) + words({xid}));
    BOOST_TEST(next() == reply_to(call(xid), words({xid})));
  }
}

BOOST_AUTO_TEST_CASE(one_xid_on_two_different_calls_costs_the_connection) {
  start(4);
  exchange(call(1), {});
  pass(call(2));
  Message other = call(2);
  other.payload = other.payload + words({1});
  client->put(other);
  await(step, [&] { return client->is_closed(); });
  BOOST_TEST(report().traffic.calls == 2);
}

BOOST_AUTO_TEST_CASE(a_change_runs_once_though_its_client_reconnects_before_the_reply) {
  start(3);
  const Message remove = call(1, 3, 12);
  pass(remove);
  leave();
  reconnect();
  client->put(remove);
  BOOST_TEST(client->drain().empty());
  upstream_end->put(rpc_reply(1) + words({0, 0, 0}));
  BOOST_TEST(next() == reply_to(remove, words({0, 0, 0})));
  BOOST_TEST(upstream_end->take().empty());
  BOOST_TEST(client->exchange(remove) == reply_to(remove, words({0, 0, 0})));
  BOOST_TEST(report().traffic.calls == 1);
}

BOOST_AUTO_TEST_CASE(a_change_runs_once_though_a_call_beside_it_fails) {
  start(3);
  const std::vector<std::function<void(uint32_t)>> mishaps{
      [&](uint32_t) { scheduler.run_for(2s); },
      [&](uint32_t xid) { upstream_end->put(words({xid, 1, 5, 0, 0, 0})); },
      [&](uint32_t) { upstream_end->put(rpc_call(5, 1, 1) + Data(1)); }};
  uint32_t xid = 0;
  for (const auto& mishap : mishaps) {
    xid += 2;
    pass(call(xid - 1, 3, 1));
    scheduler.run_for(299s);
    const Message remove = call(xid, 3, 12);
    pass(remove);
    mishap(xid - 1);
    await(step, [&] { return client->is_closed(); });
    scheduler.run_for(100s);
    reconnect();
    client->put(remove);
    upstream_end->put(rpc_reply(xid) + words({0, 0, 0}));
    BOOST_TEST(next() == reply_to(remove, words({0, 0, 0})));
    BOOST_TEST(report().traffic.calls == xid);
    BOOST_TEST(report().traffic.failures == xid / 2);
    upstream_end.reset();
  }
}

BOOST_AUTO_TEST_CASE(a_call_that_nobody_wants_takes_no_time_from_a_change) {
  start(3);
  pass(call(1, 3, 1));
  scheduler.run_for(299s);
  pass(call(2, 3, 12));
  leave();
  scheduler.run_for(299s);
  BOOST_TEST(report().traffic.failures == 0);
  scheduler.run_for(2s);
  BOOST_TEST(report().traffic.failures == 1);
}

BOOST_AUTO_TEST_CASE(a_connection_lingers_from_when_its_client_left_and_ends_without_a_fault) {
  start(4);
  pass(call(1));
  scheduler.run_for(60s);
  leave();
  scheduler.run_for(29s);
  BOOST_TEST(report().traffic.connections == 1);
  scheduler.run_for(2s);
  BOOST_TEST(upstream_end->take().empty());
  BOOST_TEST(report().state == "idle");
  BOOST_TEST(report().traffic.failures == 0);
}

BOOST_AUTO_TEST_CASE(only_so_many_connections_linger) {
  start(4);
  std::list<Stream> upstream_ends;
  const auto come_and_go = [&] {
    pass(call(1));
    leave();
    upstream_ends.push_back(std::exchange(upstream_end, std::nullopt).value());
    reconnect();
  };
  for (int round = 0; round < 34; ++round) {
    come_and_go();
  }
  BOOST_TEST(report().traffic.connections == 32);
  scheduler.run_for(31s);
  come_and_go();
  BOOST_TEST(report().traffic.connections == 1);
}

BOOST_AUTO_TEST_CASE(a_signed_retransmission_that_gets_no_reply_ends_without_a_fault) {
  start(4);
  for (const bool upstream_closes : {false, true}) {
    for (const uint32_t sequence : {1, 2}) {
      pass({.xid = 1, .payload = call_of(1, nfs, 4, 1, gss_credential(2, sequence))});
    }
    upstream_end->put(rpc_reply(1));
    BOOST_TEST(next().xid == 1);
    BOOST_TEST(report().traffic.pending_calls == 1);
    if (upstream_closes) {
      upstream_end->close();
    } else {
      scheduler.run_for(301s);
    }
    await(step, [&] { return client->is_closed(); });
    BOOST_TEST(report().traffic.failures == 0);
    BOOST_TEST(server->counter("connection_faults") == 0);
    upstream_end.reset();
    reconnect();
  }
}

BOOST_AUTO_TEST_CASE(other_calls_do_not_use_the_reply_cache) {
  start(3);
  const Message signed_remove{.xid = 2, .payload = call_of(2, nfs, 3, 12, gss_credential(1))};
  for (const Message& each : {call(1, 3, 1), signed_remove}) {
    for (const uint32_t round : {1, 2}) {
      BOOST_TEST(exchange(each, words({round})) == reply_to(each, words({round})));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_change_that_the_upstream_dropped_runs_again) {
  start(3);
  const Message remove = call(1, 3, 12);
  pass(remove);
  upstream_end->close();
  expect_failure("it closed the connection");
  scheduler.skip(1s);
  reconnect();
  BOOST_TEST(exchange(remove, {}) == reply_to(remove));
}

BOOST_AUTO_TEST_CASE(a_client_that_leaves_frees_its_memory_but_not_yet_its_connection) {
  start(4);
  Message read = call(1);
  read.writes = {client->sink({100000})};
  pass(read);
  const Data reply = rpc_reply(1) + compound_of(1) + read_result(pattern(100000));
  upstream_end->put_bytes(words({0x80000000 | static_cast<uint32_t>(reply.size())}) +
                          slice(reply, 0, 500));
  step();
  BOOST_TEST(server->blocks_in_use() == 1);
  leave();
  BOOST_TEST(server->blocks_in_use() == 0);
  BOOST_TEST(report().traffic.connections == 1);
  upstream_end->put_bytes(slice(reply, 500));
  BOOST_TEST(upstream_end->take().empty());
  BOOST_TEST(report().traffic.failures == 0);
}

BOOST_AUTO_TEST_CASE(a_server_can_end_while_an_upstream_owes_replies) {
  start(3);
  pass(call(1, 3, 12));
  leave();
  server.reset();
  BOOST_TEST(upstream_end->has_input());
  BOOST_TEST(report().traffic.pending_calls == 0);
}

BOOST_AUTO_TEST_CASE(an_upstream_that_is_down_closes_the_client_and_is_given_a_rest) {
  start(4, false);
  client->put(call(1));
  expect_failure("connection refused");
  BOOST_TEST(mentions(log_lines.at(0), "upstream " + upstream.url.to_string() + ": connection"));
  upstream.listen();
  reconnect();
  client->put(call(1));
  step();
  BOOST_TEST(!Stream(Fd(dup(upstream.fd())), {}).has_input());
  scheduler.skip(1s);
  BOOST_CHECK(upstream.accept(step).take() == call(1).payload);
}

BOOST_AUTO_TEST_CASE(a_malformed_or_oversized_reply_costs_one_connection) {
  start(4);
  exchange(call(1), {});
  ScriptedPeer* const bystander = client;
  Stream bystanders_end = std::move(upstream_end.value());
  upstream_end.reset();

  const auto record = [](const Data& bytes) {
    return words({0x80000000 | static_cast<uint32_t>(bytes.size())}) + bytes;
  };
  const std::vector<std::pair<Data, const char*>> cases{
      {record(words({1})), "does not speak RPC"},
      {record(words({1, 7, 0, 0, 0, 0})), "does not speak RPC"},
      {record(words({1, 1, 0, 0})), "malformed reply"},
      {record(words({1, 1, 5, 0, 0, 0})), "malformed reply"},
      {record(rpc_reply(1) + compound_of(0) + Data(1)), "malformed reply"},
      {record(rpc_reply(1) + compound_of(1) + words({op_read, 0, 1, 64})), "malformed reply"},
      {words({0xffffffff}), "over the payload limit"},
      {words({1 << 20}) + rpc_reply(1) + Data((1 << 20) - 24) + words({8192}), "over the payload"},
  };
  for (const auto& [bytes, why] : cases) {
    scheduler.skip(1s);
    reconnect();
    Message read = call(1);
    read.writes = {client->sink({100})};
    pass(read);
    upstream_end->put_bytes(bytes);
    expect_failure(why);
  }
  BOOST_TEST(report().traffic.failures == cases.size());
  client = bystander;
  upstream_end = std::move(bystanders_end);
  BOOST_TEST(exchange(call(2), {}) == reply_to(call(2)));
  BOOST_TEST(report().state == "up");
}

BOOST_AUTO_TEST_CASE(a_malformed_callback_costs_one_connection) {
  start(4);
  exchange(call(1), {});
  upstream_end->put(rpc_call(5, 1, 1) + Data(1));
  expect_failure("malformed callback");
  expect_recovery();
}

BOOST_AUTO_TEST_CASE(an_upstream_that_never_answers_is_given_up) {
  start(4);
  Message read = call(1);
  read.writes = {client->sink({100000})};
  pass(read);
  scheduler.run_for(299s);
  BOOST_TEST(!client->is_closed());
  scheduler.run_for(2s);
  expect_failure("unanswered");
  expect_recovery();
}

BOOST_AUTO_TEST_CASE(an_idle_close_reaches_the_client_after_its_last_reply) {
  start(4);
  const Data data = pattern(500000);
  Message read = call(1);
  read.writes = {client->sink({500000})};
  pass(read);
  upstream_end->put(rpc_reply(1) + compound_of(1) + read_result(data));
  upstream_end->close();
  await(step, [&] { return client->is_closed(); });
  BOOST_CHECK(client->contents(client->take().writes.at(0)) == data);
  BOOST_TEST(report().state == "idle");
  BOOST_TEST(report().last_error == "it closed the connection");
  BOOST_TEST(report().traffic.failures == 0);
}

BOOST_AUTO_TEST_CASE(a_callback_is_answered_while_a_call_holds_the_whole_pool) {
  options.pool_budget = size_t{2200} << 10;
  start(4);
  exchange(call(1), {});
  for (const uint32_t xid : {2, 3}) {
    Message read = call(xid);
    read.writes = {client->sink({1 << 20})};
    xid == 2 ? pass(read) : client->put(read);
  }
  step();
  BOOST_TEST(report().traffic.pending_calls == 1);

  // With the xid of a call in flight, and a credential and a verifier of the upstream's own.
  const Data callback = call_of(2, 0x40000000, 1, 1, gss_credential(2)) + pattern(100);
  upstream_end->put(callback, 50);
  BOOST_TEST(next() == (Message{.xid = 2, .payload = callback}));
  const Data answer = words({2, 1, 0, 6}) + opaque(pattern(28)) + words({0}) + pattern(40);
  client->put(Message{.xid = 2, .payload = answer});
  BOOST_CHECK(upstream_end->take() == answer);
  BOOST_TEST(report().traffic.callbacks == 1);
  BOOST_TEST(report().traffic.callback_replies == 1);

  upstream_end->put(rpc_reply(2) + compound_of(0));
  BOOST_CHECK(upstream_end->take() == call(3).payload);
}

BOOST_AUTO_TEST_CASE(a_flood_of_callbacks_keeps_to_the_clients_credits) {
  start(4);
  exchange(call(1), {});
  constexpr uint32_t count = 100;
  for (uint32_t xid = 0; xid < count; ++xid) {
    upstream_end->put(rpc_call(xid, 0x40000000, 1));
  }
  await(step, [&] { return report().traffic.callbacks >= 32; });
  step();
  BOOST_TEST(report().traffic.callbacks == 32);
  for (uint32_t xid = 0; xid < count; ++xid) {
    BOOST_TEST(next().xid == xid);
    client->put(Message{.xid = xid, .credits = 1, .payload = rpc_reply(xid)});
    BOOST_CHECK(upstream_end->take() == rpc_reply(xid));
  }
}

BOOST_AUTO_TEST_CASE(a_client_that_leaves_a_callback_unanswered_is_closed) {
  start(4);
  exchange(call(1), {});
  for (const uint32_t xid : {5, 6, 6}) {
    upstream_end->put(rpc_call(xid, 0x40000000, 1));
  }
  await(step, [&] { return report().traffic.callbacks == 3; });
  BOOST_TEST(next().xid == 5);
  scheduler.run_for(29s);
  client->put(Message{.xid = 5, .credits = 1, .payload = rpc_reply(5)});
  BOOST_TEST(next().xid == 6);
  scheduler.run_for(29s);
  BOOST_TEST(!client->is_closed());
  scheduler.run_for(2s);
  BOOST_TEST(client->is_closed());
  BOOST_TEST(server->counter("connection_faults") == 1);
  BOOST_TEST(report().traffic.failures == 0);
  BOOST_TEST(report().traffic.connections == 0);
}

BOOST_AUTO_TEST_CASE(a_callback_that_cannot_be_delivered_is_refused_or_forgotten) {
  start(4);
  exchange(call(1), {});
  upstream_end->put(rpc_call(5, 0x40000000, 1) + pattern(4096));
  BOOST_CHECK(upstream_end->take() == rpc_reply(5, 5));
  upstream_end->put(rpc_call(6, 0x40000000, 1));
  BOOST_TEST(next().xid == 6);
  leave();
  BOOST_TEST(upstream_end->take().empty());
  BOOST_TEST(report().traffic.callback_replies == 0);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim
