// Our client against a scripted responder. Cases name their RFC section.
#include <boost/test/unit_test.hpp>

#include "tests/xprt/rdma/fixture.h"

namespace rdmarpc::sim {
namespace {

using namespace std::chrono_literals;

Chunk read_chunk_at(const Message& call, uint32_t position) {
  Chunk chunk;
  for (const ReadSegment& read : call.reads) {
    if (read.position == position) {
      chunk.push_back(read.target);
    }
  }
  return chunk;
}

struct Requester : Fixture {
  ~Requester() {
    service.held.clear();
    client.reset();
  }

  /// Makes a client, which connects for a first call, and answers that call.
  ScriptedPeer& accept(const Data& data = private_data(4, 4), uint32_t grant = 8) {
    client.reset();
    client.emplace(scheduler, client_fabric, listener->address(), client_options,
                   service.program());
    ping();
    ScriptedPeer& peer = take_request(data);
    answer(peer, peer.take(), grant);
    BOOST_REQUIRE((std::exchange(endings, {}) == Endings{Code::ok}));
    return peer;
  }

  ScriptedPeer& take_request(const Data& data = private_data(4, 4)) {
    scheduler.settle();
    return add_peer(requests.take(), data, 4096);
  }

  /// The results are kept as XDR.
  template <class A, class R>
  void call(const Procedure<A, R>& procedure, const std::type_identity_t<A>& arguments,
            const CallOptions& call_options = {}) {
    client->call_async(
        procedure, arguments,
        [this](const Result<R>& result) {
          endings.push_back(result.status().code);
          status = result.status();
          results.resize(65536);
          xdr::Encoder encoder(results);
          encoder(*result);
          results.resize(encoder.size());
        },
        call_options);
  }

  void ping(const CallOptions& call_options = {}) {
    call(Procedure<xdr::Void, xdr::Void>{program_number, 1, 0}, {}, call_options);
  }

  void answer(ScriptedPeer& peer, const Message& message, uint32_t grant = 8) {
    Message reply = reply_to(message);
    reply.credits = grant;
    deliver(peer, reply);
  }

  void deliver(ScriptedPeer& peer, const Message& reply) {
    peer.put(reply);
    scheduler.settle();
  }

  Requests requests;
  std::unique_ptr<fabric::Listener> listener =
      peer_fabric.listen(peer_loop, *Address::parse("127.0.0.1"), 16, {}, requests);
  ClientOptions client_options;
  std::optional<SteppedClient> client;
  Endings endings;
  Status status;
  Data results;
};

BOOST_FIXTURE_TEST_SUITE(requester, Requester)

BOOST_AUTO_TEST_CASE(rfc8166_4_2_a_small_call_is_a_short_message) {
  ScriptedPeer& peer = accept();
  const Data data = pattern(101);
  call(store, {data}, {.xid = 5});
  BOOST_TEST(peer.take() == call_to(store.number, opaque(data), 5));
  // 4.2.3: it asks for as many credits as it has calls.
  BOOST_TEST(peer.credits == 1U);
  ping();
  ping();
  peer.drain();
  BOOST_TEST(peer.credits == 3U);
}

BOOST_AUTO_TEST_CASE(rfc8166_3_3_3_one_call_goes_out_until_the_first_reply) {
  accept().destroy();
  scheduler.settle();
  for (int i = 0; i < 10; ++i) {
    ping();
  }
  ScriptedPeer& peer = take_request();
  answer(peer, peer.take(), 4);
  BOOST_TEST(peer.drain().size() == 4U);
}

BOOST_AUTO_TEST_CASE(rfc8166_3_3_1_the_last_grant_and_the_request_both_bound_the_calls) {
  client_options.transport.credits = 3;
  ScriptedPeer& peer = accept(private_data(4, 4), 0xffffffff);
  for (int i = 0; i < 10; ++i) {
    ping();
  }
  const std::vector<Message> calls = peer.drain();
  BOOST_REQUIRE(calls.size() == 3U);
  answer(peer, calls[2], 1);
  answer(peer, {.xid = calls[0].xid - 1000}, 100);
  answer(peer, calls[0], 1);
  BOOST_TEST(peer.drain().empty());
  // A grant of 0 is forbidden, and must not stop the client for good.
  answer(peer, calls[1], 0);
  peer.take();
}

BOOST_AUTO_TEST_CASE(rfc8166_3_4_5_a_large_argument_goes_in_a_read_chunk_without_padding) {
  ScriptedPeer& peer = accept();
  const Data first = pattern(5001, 1);
  const Data second = pattern(6002, 2);
  call(mirror, {{first}, 7, {second}});
  const Message message = peer.take();
  BOOST_TEST(
      (message.payload == call_to(mirror.number, words({5001, 7, 6002, 0}), message.xid).payload));
  BOOST_TEST((peer.read(read_chunk_at(message, 44)) == first));
  BOOST_TEST((peer.read(read_chunk_at(message, 44 + 5004 + 8)) == second));
  client.reset();
}

BOOST_AUTO_TEST_CASE(rfc8166_3_5_3_a_call_past_the_threshold_is_long) {
  constexpr Procedure<xdr::Opaque, xdr::Void> ineligible{program_number, 1, 9};
  // RFC 8797 4.2 and 5.1: the server's receive size counts, or 1024 if it names none.
  for (const uint32_t threshold : {1024U, 2048U}) {
    ScriptedPeer& peer = accept(threshold == 1024 ? Data{} : private_data(4, 2));
    const uint32_t fits = threshold - short_header_size - call_header_size - 4;
    call(ineligible, {pattern(fits)}, {.xid = 5});
    BOOST_TEST(peer.take() == call_to(9, opaque(pattern(fits)), 5));
    call(ineligible, {pattern(fits + 1)}, {.xid = 6});
    const Message message = peer.take();
    BOOST_TEST((message.type == rdma_nomsg && message.payload.empty()));
    BOOST_TEST(
        (peer.read(read_chunk_at(message, 0)) == call_to(9, opaque(pattern(fits + 1)), 6).payload));
    client.reset();
    endings.clear();
  }
}

BOOST_AUTO_TEST_CASE(rfc8166_3_4_6_1_a_result_is_taken_from_its_write_chunk) {
  ScriptedPeer& peer = accept();
  for (const uint32_t size : {0U, 1U, 9001U}) {
    call(fetch, size, {.max_bulk = 9001});
    const Message message = peer.take();
    BOOST_REQUIRE(message.writes.size() == 1U);
    BOOST_TEST(!message.reply);
    Message reply = reply_to(message, words({size}));
    reply.writes = {peer.write(message.writes[0], pattern(size))};
    deliver(peer, reply);
    BOOST_TEST((results == opaque(pattern(size))));
  }
}

BOOST_AUTO_TEST_CASE(rfc8166_6_1_a_result_that_passes_its_write_chunk_by_is_an_error) {
  ScriptedPeer& peer = accept();
  for (const bool returns_the_chunk : {true, false}) {
    call(fetch, 5U, {.max_bulk = 9001});
    Message reply = reply_to(peer.take(), opaque(pattern(5)));
    reply.writes.resize(returns_the_chunk ? 1 : 0);
    deliver(peer, reply);
  }
  // Without a chunk, inline is where it belongs.
  call(fetch, 5U, {.max_bulk = 5});
  deliver(peer, reply_to(peer.take(), opaque(pattern(5))));
  BOOST_TEST((endings == Endings{Code::bad_reply, Code::bad_reply, Code::ok}));
}

BOOST_AUTO_TEST_CASE(rfc8166_4_3_3_a_reply_chunk_is_offered_and_may_go_unused) {
  ScriptedPeer& peer = accept();
  call(mirror, {});
  Message message = peer.take();
  deliver(peer, reply_to(message, items({})));
  BOOST_TEST((results == items({})));

  call(mirror, {});
  message = peer.take();
  Message reply = reply_to(message);
  reply.type = rdma_nomsg;
  reply.writes.at(0) = peer.write(message.writes[0], pattern(5001, 1));
  const Data rest = words({5001, 7}) + opaque(pattern(6002, 2)) + opaque(pattern(7003, 3));
  reply.reply = peer.write(message.reply.value(), std::exchange(reply.payload, {}) + rest);
  deliver(peer, reply);
  BOOST_TEST((results == items(pattern(5001, 1), pattern(6002, 2), pattern(7003, 3))));
}

BOOST_AUTO_TEST_CASE(rfc8166_4_4_1_memory_is_out_of_reach_before_a_call_ends) {
  ScriptedPeer& peer = accept();
  const Data data = pattern(9000);
  std::vector<size_t> remote_regions;
  const auto start = [&] {
    client->call_async(
        mirror, {.first = {data}},
        [&](const auto&) { remote_regions.push_back(client_fabric.counters().remote_regions); },
        {.timeout = 1s});
    return peer.take();
  };
  deliver(peer, reply_to(start(), items({})));
  deliver(peer, chunk_error(start()));
  start();
  BOOST_TEST(client_fabric.counters().remote_regions != 0U);
  scheduler.run_for(2s);
  BOOST_TEST(remote_regions == (std::vector<size_t>{0, 0, 0}));
  BOOST_TEST(peer.is_closed());
}

BOOST_AUTO_TEST_CASE(rfc8166_4_4_1_windows_are_closed_before_a_call_ends) {
  client_fabric.device().limits.has_windows = true;
  ScriptedPeer& peer = accept(private_data(4, 4, 1));
  BOOST_TEST((copy_of(peer->private_data()) == private_data(4, 4, 1)));
  const Data data = pattern(9000);
  std::vector<size_t> open;
  const auto start = [&] {
    client->call_async(
        store, {data},
        [&](const auto&) { open.push_back(client_fabric.counters().remote_regions); },
        {.timeout = 1s});
    return peer.take();
  };
  const auto invalidate = [&](const Message& reply, const Message& call) {
    const fabric::Sge message = peer.buffer(reply.encode());
    peer.post({.opcode = fabric::Opcode::send_invalidate,
               .sges = {&message, 1},
               .rkey = call.reads.at(0).target.handle});
    scheduler.settle();
  };
  answer(peer, start());
  Message error = chunk_error(start());
  error.credits = 8;
  deliver(peer, error);

  // A reply closes another call's window, and then a message that is dropped closes one.
  const Message first = start();
  const Message second = start();
  Message reply = reply_to(first);
  reply.credits = 8;
  invalidate(reply, second);
  answer(peer, second);
  const Message third = start();
  invalidate(reply, third);
  answer(peer, third);
  BOOST_TEST(!peer.is_closed());

  start();
  BOOST_TEST(client_fabric.counters().remote_regions == 1U);
  scheduler.run_for(2s);
  BOOST_TEST(open == std::vector<size_t>(6, 0));
  BOOST_TEST(peer.is_closed());
}

BOOST_AUTO_TEST_CASE(rfc8166_4_5_an_error_ends_its_call_for_good) {
  ScriptedPeer& peer = accept();
  ping();
  deliver(peer, chunk_error(peer.take()));
  ping();
  const Message message = peer.take();
  deliver(peer, {.xid = message.xid, .type = rdma_error, .payload = words({err_vers, 2, 3})});
  answer(peer, message);
  BOOST_TEST((endings == Endings{Code::err_chunk, Code::err_vers}));
  BOOST_TEST((status.low == 2 && status.high == 3));
  BOOST_TEST(peer.drain().empty());
}

BOOST_AUTO_TEST_CASE(rfc8166_4_5_and_4_6_a_reply_with_a_bad_header_is_dropped) {
  ScriptedPeer& peer = accept();
  ping({.xid = 9});
  const Message message = peer.take();
  const Data reply = rpc_reply(9);
  for (const Data& bad : {
           words({9, 1, 8, rdma_msg, 0, 0}),
           words({9, 2, 8, rdma_msg, 0, 0, 0}) + reply,
           words({9, 1, 8, 5, 0, 0, 0}) + reply,
           words({9, 1, 8, rdma_msgp, 0, 0, 0, 0, 0}) + reply,
           words({9, 1, 8, rdma_done, 0, 0, 0}),
           words({9, 1, 8, rdma_msg, 0, 1, 0xffffffff}) + reply,
           words({9, 1, 8, rdma_msg, 0, 0, 0}) + rpc_reply(10),
           words({9, 1, 8, rdma_msg, 0, 0, 0}),
           words({9, 1, 8, rdma_nomsg, 0, 0, 0}),
           words({9, 1, 8, rdma_error, 3}),
           words({9, 1, 8, rdma_error, err_vers}),
       }) {
    peer.put(bad);
    BOOST_TEST(peer.drain().empty());
    BOOST_REQUIRE(endings.empty());
  }
  answer(peer, message);
  BOOST_TEST((endings == Endings{Code::ok}));
}

BOOST_AUTO_TEST_CASE(rfc8166_3_4_6_and_6_1_chunks_that_were_not_offered_never_make_a_result) {
  using Forge = void (*)(Message&);
  const std::initializer_list<Forge> forgeries{
      [](Message& reply) { reply.writes[0][0].length = 9001; },
      [](Message& reply) { reply.writes[0][0].length = 0xffffffff; },
      [](Message& reply) { reply.writes[0][0].length = 8; },
      [](Message& reply) { reply.writes[0].push_back(reply.writes[0][0]); },
      [](Message& reply) { ++reply.writes[0][0].handle; },
      [](Message& reply) { reply.writes.push_back(reply.writes[0]); },
      [](Message& reply) { reply.reads = {{24, reply.writes[0][0]}}; },
      [](Message& reply) {
        reply.type = rdma_nomsg;
        reply.reply = reply.writes[0];
        reply.payload = {};
      },
  };
  for (const Forge forge : forgeries) {
    ScriptedPeer& peer = accept();
    call(fetch, 9000, {.timeout = 1s, .max_bulk = 9000});
    const Message message = peer.take();
    Message reply = reply_to(message, words({9000}));
    reply.writes = {peer.write(message.writes.at(0), pattern(9000))};
    forge(reply);
    peer.put(reply);
    scheduler.run_for(2s);
    BOOST_TEST((endings.size() == 1 && endings[0] != Code::ok), "taken:" << reply);
    endings.clear();
  }
}

BOOST_AUTO_TEST_CASE(rfc8797_4_1_r_is_set_only_where_remote_regions_can_be_invalidated) {
  client_options.transport.inline_send = 2048;
  client_options.transport.inline_receive = 3072;
  BOOST_TEST((copy_of(accept()->private_data()) == private_data(2, 3, 0)));

  client_fabric.device().limits.peer_can_invalidate = true;
  ScriptedPeer& peer = accept(private_data(4, 4, 1));
  BOOST_TEST((copy_of(peer->private_data()) == private_data(2, 3, 1)));
  call(fetch, 0, {.max_bulk = 9000});
  const Message message = peer.take();
  const fabric::Sge reply = peer.buffer(reply_to(message, words({0})).encode());
  peer.post({.opcode = fabric::Opcode::send_invalidate,
             .sges = {&reply, 1},
             .rkey = message.writes.at(0).at(0).handle});
  scheduler.settle();
  BOOST_TEST((endings == Endings{Code::ok}));

  client_options.transport.remote_invalidation = false;
  endings.clear();
  BOOST_TEST((copy_of(accept()->private_data()) == private_data(2, 3, 0)));
}

BOOST_AUTO_TEST_CASE(rfc8267_6_7_2_an_unanswered_call_keeps_its_credit) {
  ScriptedPeer& peer = accept(private_data(4, 4), 2);
  ping({.timeout = 1s});
  const Message late = peer.take();
  scheduler.run_for(2s);
  ping();
  ping();
  peer.take();
  answer(peer, late, 2);
  peer.take();
  BOOST_TEST((endings == Endings{Code::timed_out}));
}

BOOST_AUTO_TEST_CASE(rfc8167_4_1_and_4_3_1_reverse_calls_have_their_own_credits_and_receives) {
  ScriptedPeer& peer = accept(private_data(4, 4), 1);
  ping({.xid = 77});
  ping();
  const Message forward = peer.take();
  const Message back = call_to(mirror.number, items(pattern(5)), 77);
  BOOST_TEST(peer.exchange(back) == reply_to(back, items(pattern(5))));
  BOOST_TEST(peer.credits == client_options.transport.backchannel_credits);

  service.hold_all();
  for (uint32_t i = 0; i < peer.credits; ++i) {
    peer.put(call_to(mirror.number, items({})));
  }
  answer(peer, forward, 1);
  BOOST_TEST(service.held.size() == peer.credits);
  BOOST_TEST((endings == Endings{Code::ok}));
}

BOOST_AUTO_TEST_CASE(rfc8167_5_3_a_reverse_call_with_chunks_gets_err_chunk) {
  ScriptedPeer& peer = accept();
  Message with_reply_chunk = call_to(0);
  with_reply_chunk.reply = peer.sink({100});
  Message long_call{.xid = 3, .type = rdma_nomsg};
  long_call.add_read_chunk(0, peer.source(rpc_call(3, program_number, 0)));
  for (const Message& back :
       {fetch_call(peer, 8), store_call(peer, 8), with_reply_chunk, long_call}) {
    BOOST_TEST(peer.exchange(back) == chunk_error(back));
  }
}

BOOST_AUTO_TEST_CASE(a_handshake_that_never_ends_times_out) {
  accept().destroy();
  scheduler.settle();
  ping();
  scheduler.run_for(client_options.transport.handshake_timeout - 1ms);
  BOOST_TEST(endings.empty());
  scheduler.run_for(2ms);
  BOOST_TEST((endings == Endings{Code::cannot_connect}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim
