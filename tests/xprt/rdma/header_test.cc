// The responder's headers, credits, errors, private data and backchannel, against a scripted
// requester. Cases name their RFC section.
#include <boost/test/unit_test.hpp>

#include "tests/xprt/rdma/fixture.h"

namespace rdmarpc::sim {
namespace {

using namespace std::chrono_literals;

constexpr uint8_t r_bit = 1;

/// Whether the longest Short reply on this connection is of exactly `threshold` bytes.
bool has_reply_threshold(ScriptedPeer& peer, uint32_t threshold) {
  const uint32_t fits = threshold - short_header_size - reply_header_size - 4;
  const Message call = call_to(fetch.number, words({fits}));
  const Message over = call_to(fetch.number, words({fits + 1}));
  return peer.exchange(call) == reply_to(call, opaque(pattern(fits))) &&
         peer.exchange(over) == chunk_error(over);
}

BOOST_FIXTURE_TEST_SUITE(header, Fixture)

BOOST_AUTO_TEST_CASE(rfc8166_4_2_a_short_message_is_seven_words_and_the_rpc_message) {
  ScriptedPeer& peer = connect();
  peer.put(words({0xfeed0001, 1, 1, 0, 0, 0, 0}) + rpc_call(0xfeed0001, program_number, 0));
  scheduler.settle();
  BOOST_REQUIRE(peer.inbox.size() == 1U);
  const uint32_t grant = word_at(peer.inbox[0], 2);
  BOOST_TEST((peer.inbox[0] == words({0xfeed0001, 1, grant, 0, 0, 0, 0}) + rpc_reply(0xfeed0001)));
}

BOOST_AUTO_TEST_CASE(rfc8166_4_1_2_and_4_3_1_lists_return_word_for_word_less_the_read_list) {
  ScriptedPeer& peer = connect();
  const Segment in = peer.source(pattern(8))[0];
  const auto high = static_cast<uint32_t>(in.offset >> 32);
  peer.put(words({5, 1, 1, 0}) +
           words({1, 44, in.handle, 8, high, static_cast<uint32_t>(in.offset), 0}) +
           words({1, 2, 11, 12, 13, 14, 21, 22, 23, 24, 0}) + words({1, 1, 31, 32, 33, 34}) +
           rpc_call(5, program_number, store.number) + words({8}));
  scheduler.settle();
  BOOST_REQUIRE(peer.inbox.size() == 1U);
  BOOST_TEST(
      (slice(peer.inbox[0], 12) == words({0, 0}) + words({1, 2, 11, 0, 13, 14, 21, 0, 23, 24, 0}) +
                                       words({1, 1, 31, 0, 33, 34}) + rpc_reply(5) + words({8})));
}

BOOST_AUTO_TEST_CASE(rfc8166_3_3_1_a_grant_is_a_total_and_never_zero) {
  options.transport.credits = 5;
  ScriptedPeer& peer = connect();
  for (const uint32_t requested : {0U, 1U, 5U, 5U, 5U, 5U, 0xffffffffU, 0U}) {
    Message call = call_to(0);
    call.credits = requested;
    peer.exchange(call);
    BOOST_TEST((peer.credits >= 1 && peer.credits <= 5));
    call.version = 2;
    peer.exchange(call);
    BOOST_TEST((peer.credits >= 1 && peer.credits <= 5));
  }
}

BOOST_AUTO_TEST_CASE(rfc8166_3_3_1_and_rfc8167_6_nothing_is_sent_unasked) {
  ScriptedPeer& peer = connect();
  scheduler.run_for(100s);
  peer.exchange(call_to(0));
  scheduler.run_for(1h);
  BOOST_TEST(server_fabric.counters().sends == 1U);
}

BOOST_AUTO_TEST_CASE(rfc8166_4_5_and_4_6_2_some_messages_are_dropped_and_cost_no_credit) {
  ScriptedPeer& peer = connect();
  const Data call = call_to(0).encode();
  for (int round = 0; round < 200; ++round) {
    for (const Data& message :
         {Data{}, slice(call, 0, 16), slice(call, 0, 27), words({1, 2, 1, 0, 0, 0}),
          words({1, 1, 1, rdma_done}), words({1, 1, 1, rdma_done, 0, 0, 0}),
          words({1, 1, 1, rdma_error, err_chunk}), words({1, 1, 1, rdma_error, err_vers, 1, 1}),
          words({1, 1, 1, rdma_error, 99, 0, 0})}) {
      peer.put(message);
      BOOST_REQUIRE(peer.drain().empty());
    }
  }
  BOOST_TEST(peer.exchange(call).type == rdma_msg);
}

BOOST_AUTO_TEST_CASE(rfc8166_4_5_1_another_version_gets_err_vers) {
  ScriptedPeer& peer = connect();
  for (const uint32_t version : {0U, 2U, 0xffffffffU}) {
    const Message expected{
        .xid = 9, .version = version, .type = rdma_error, .payload = words({err_vers, 1, 1})};
    BOOST_TEST(peer.exchange(words({9, version, 1, 77, 77, 77, 77})) == expected);
  }
}

BOOST_AUTO_TEST_CASE(rfc8166_4_5_2_and_4_6_1_a_bad_header_gets_err_chunk) {
  ScriptedPeer& peer = connect();
  const Data call = rpc_call(9, program_number, mirror.number) + items({});
  Message long_mismatch{.xid = 9, .type = rdma_nomsg};
  long_mismatch.add_read_chunk(0, peer.source(call_to(mirror.number, items({}), 10).payload));
  Message no_position_zero{.xid = 9, .type = rdma_nomsg};
  no_position_zero.add_read_chunk(4, peer.source(call));
  Message two_payloads{.xid = 9, .payload = call};
  two_payloads.add_read_chunk(0, peer.source(call));
  for (const Data& message : {
           words({9, 1, 1, 5, 0, 0, 0}) + call,
           words({9, 1, 1, rdma_msgp, 0, 0, 0, 0, 0}) + call,
           words({9, 1, 1, rdma_msg, 2, 0, 0}) + call,
           words({9, 1, 1, rdma_msg, 1, 44, 1}),
           words({9, 1, 1, rdma_msg, 0, 1, 0xffffffff}) + call,
           words({9, 1, 1, rdma_msg, 0, 0, 1, 0x10000000}) + call,
           words({9, 1, 1, rdma_msg, 0, 0, 0}),
           words({9, 1, 1, rdma_nomsg, 0, 0, 0}),
           words({9, 1, 1, rdma_nomsg, 0, 0, 0}) + call,
           words({9, 1, 1, rdma_msg, 0, 0, 0}) + call_to(mirror.number, items({}), 10).payload,
           long_mismatch.encode(),
           no_position_zero.encode(),
           two_payloads.encode(),
       }) {
    BOOST_TEST(peer.exchange(message) == chunk_error({.xid = 9}));
  }
  BOOST_TEST(service.runs == 0U);
}

BOOST_AUTO_TEST_CASE(rfc8166_4_5_4_a_reply_that_cannot_be_sent_closes_the_connection) {
  service.hold_all();
  // Half of the failed posts come with no event from the fabric.
  for (int round = 0; round < 8; ++round) {
    ScriptedPeer& peer = connect();
    peer.put(call_to(mirror.number, items({})));
    scheduler.settle();
    server_fabric.device().faults.post = 1;
    service.answer();
    BOOST_TEST(peer.drain().empty());
    BOOST_TEST(peer.is_closed());
    server_fabric.device().faults.post = 0;
  }
}

BOOST_AUTO_TEST_CASE(rfc8167_4_1_a_message_of_no_direction_requests_no_credits) {
  ScriptedPeer& peer = connect();
  peer.exchange(words({9, 1, 128, rdma_msg, 0, 0, 0}));
  const uint32_t first = peer.credits;
  for (int i = 0; i < 50; ++i) {
    peer.exchange(words({9, 1, 128, rdma_msg, 0, 0, 0}));
  }
  BOOST_TEST(peer.credits == first);
}

BOOST_AUTO_TEST_CASE(rfc8797_4_the_server_states_its_sizes) {
  options.transport.inline_send = 256 * 1024;
  options.transport.inline_receive = 1024;
  BOOST_TEST(
      (copy_of(connect(private_data(256, 256))->private_data()) == private_data(256, 1, r_bit)));
}

BOOST_AUTO_TEST_CASE(rfc8797_4_2_each_threshold_is_the_smaller_of_two_sizes) {
  options.transport.inline_send = 128 * 1024;
  options.transport.inline_receive = 256 * 1024;
  options.transport.credits = 2;
  for (const uint32_t size : {1U, 2U, 5U, 128U, 256U}) {
    ScriptedPeer& peer = connect(private_data(257 - size, size), size * 1024);
    BOOST_TEST(has_reply_threshold(peer, std::min(size, 128U) * 1024));
    const uint32_t fits = (257 - size) * 1024 - short_header_size - call_header_size - 4;
    const Message call = call_to(store.number, opaque(pattern(fits)));
    BOOST_TEST(peer.exchange(call) == reply_to(call, words({fits})));
  }
}

BOOST_AUTO_TEST_CASE(rfc8797_5_2_the_private_data_may_be_at_any_offset) {
  for (const size_t offset : {1U, 4U, 7U, 48U}) {
    BOOST_TEST(has_reply_threshold(connect(Data(offset) + private_data(2, 2, 0xfe)), 2048));
  }
}

BOOST_AUTO_TEST_CASE(rfc8797_5_1_and_rfc8166_3_3_3_without_it_the_thresholds_are_1024) {
  for (const Data& data : {Data{}, Data(56), words({0xf6ab0e18, 0x02010303}),
                           slice(private_data(4, 4, r_bit), 0, 7)}) {
    ScriptedPeer& peer = connect(data, 1024);
    BOOST_TEST(has_reply_threshold(peer, 1024));
    peer.exchange(fetch_call(peer, 100));
    BOOST_TEST(peer.exchange(call_to(store.number, opaque(pattern(952)))).type == rdma_msg);
  }
  BOOST_TEST(server_fabric.counters().invalidations == 0U);
}

BOOST_AUTO_TEST_CASE(rfc8797_4_1_invalidation_needs_a_call_with_one_handle) {
  ScriptedPeer& peer = connect(private_data(4, 4, r_bit));
  Words invalidated;
  server_fabric.on_post = [&](const fabric::WorkRequest& request) {
    if (request.opcode == fabric::Opcode::send_invalidate) {
      invalidated.push_back(request.rkey);
    }
  };
  Message split = fetch_call(peer, 100);
  const Segment whole = split.writes[0][0];
  split.writes[0] = {{whole.handle, 60, whole.offset}, {whole.handle, 40, whole.offset + 60}};
  const Message read = store_call(peer, 100);
  // As Linux does for an odd count: the last handle lasts as long as the connection.
  Message padded = call_to(fetch.number, words({99}));
  padded.writes = {peer.sink({99, 4})};
  Message both = store_call(peer, 100);
  both.reply = peer.sink({100});
  // An empty segment's handle need not name anything.
  Message empty = call_to(0);
  empty.writes = {peer.sink({0})};
  for (const Message& call : {split, read, padded, both, empty, call_to(0)}) {
    BOOST_TEST(peer.exchange(call).type == rdma_msg);
  }
  BOOST_TEST(invalidated == (Words{whole.handle, read.reads[0].target.handle}));
  server_fabric.on_post = {};
}

BOOST_AUTO_TEST_CASE(rfc8797_4_1_invalidation_needs_r_from_the_client) {
  ScriptedPeer& peer = connect(private_data(4, 4, 0xfe));
  peer.exchange(fetch_call(peer, 100));
  BOOST_TEST(server_fabric.counters().invalidations == 0U);
}

BOOST_AUTO_TEST_CASE(rfc8797_4_1_invalidation_needs_r_from_the_server) {
  for (const bool by_option : {true, false}) {
    options.transport.remote_invalidation = !by_option;
    server_fabric.device().limits.can_invalidate = by_option;
    restart();
    ScriptedPeer& peer = connect(private_data(4, 4, r_bit));
    BOOST_TEST((copy_of(peer->private_data()) == private_data(4, 4)));
    peer.exchange(fetch_call(peer, 100));
  }
  BOOST_TEST(server_fabric.counters().invalidations == 0U);
}

BOOST_AUTO_TEST_CASE(rfc8267_3_1_a_retransmission_gets_the_cached_reply_in_its_new_chunks) {
  options.shards = 2;
  const Data arguments = items(pattern(2001, 1), pattern(3, 2), pattern(1500, 3));
  const Data results = items(pattern(2001, 1), pattern(3, 2), pattern(1500, 3), 1);
  ScriptedPeer& first = connect();
  Message call = call_to(stamp.number, arguments);
  BOOST_TEST(first.exchange(call) == reply_to(call, results));

  ScriptedPeer& second = connect(private_data(4, 1));
  BOOST_TEST(second.exchange(call) == chunk_error(call));
  call.writes = {second.sink({1000, 2000})};
  call.reply = second.sink({4000});
  const Message reply = second.exchange(call);
  BOOST_TEST((second.contents(reply.writes.at(0)) == pattern(2001, 1)));
  BOOST_TEST((second.contents(reply.reply.value()) ==
              rpc_reply(call.xid) + words({2001}) + slice(results, 2008)));
  BOOST_TEST(service.runs == 1U);
}

BOOST_AUTO_TEST_CASE(rfc8267_6_7_2_a_probe_is_answered_while_every_other_credit_is_held) {
  service.hold_all();
  ScriptedPeer& peer = connect();
  peer.exchange(call_to(0));
  for (uint32_t i = 1; i < peer.credits; ++i) {
    peer.put(call_to(mirror.number, items({})));
  }
  scheduler.run_for(1h);
  const Message probe = call_to(0);
  BOOST_TEST(peer.exchange(probe) == reply_to(probe));
}

BOOST_AUTO_TEST_SUITE_END()

/// A connection on which the server may call back.
struct Backchannel : Fixture {
  Backchannel() : peer(connect(private_data(2, 1))) {
    peer.exchange(call_to(mirror.number, items({})));
  }

  ~Backchannel() { restart(); }

  void call_back(const CallOptions& call_options = {}, const Data& data = {}) {
    service.peer->call_async(
        mirror, {.middle = 7, .tail = {data}},
        [this](const Result<Items>& result) { endings.push_back(result.status().code); },
        call_options);
  }

  void answer(const Message& call, uint32_t grant) {
    Message reply = reply_to(call, items({}));
    reply.credits = grant;
    peer.put(reply);
  }

  ScriptedPeer& peer;
  Endings endings;
};

BOOST_FIXTURE_TEST_SUITE(backchannel, Backchannel)

BOOST_AUTO_TEST_CASE(rfc8167_2_4_1_and_5_1_the_two_directions_may_use_one_xid) {
  call_back({.xid = 77});
  const Message back = peer.take();
  BOOST_TEST(back == call_to(mirror.number, items({}), 77));
  BOOST_TEST(back.credits == options.transport.backchannel_credits);
  const Message forward = call_to(0, {}, 77);
  BOOST_TEST(peer.exchange(forward) == reply_to(forward));
  BOOST_TEST(endings.empty());
  answer(back, 1);
  BOOST_TEST(peer.drain().empty());
  BOOST_TEST((endings == Endings{Code::ok}));
}

BOOST_AUTO_TEST_CASE(rfc8167_4_1_reverse_credits_start_at_one_and_follow_reverse_replies_alone) {
  for (int i = 0; i < 6; ++i) {
    call_back();
  }
  const Message first = peer.take();
  peer.exchange(call_to(0));
  answer(first, 1);
  answer(peer.take(), 1000);
  const std::vector<Message> pair = peer.drain();
  BOOST_REQUIRE(pair.size() == options.transport.backchannel_credits);
  answer(pair[0], 1);
  Message error = chunk_error(pair[1]);
  error.credits = 1;
  peer.put(error);
  peer.take();
  BOOST_TEST((endings == Endings{Code::ok, Code::ok, Code::ok, Code::err_chunk}));
}

BOOST_AUTO_TEST_CASE(rfc8167_4_3_2_reverse_replies_have_receives_of_their_own) {
  call_back();
  answer(peer.take(), 2);
  call_back();
  call_back();
  const std::vector<Message> pair = peer.drain();
  peer.exchange(call_to(0));
  service.hold_all();
  for (uint32_t i = 0; i < peer.credits; ++i) {
    peer.put(call_to(mirror.number, items({})));
  }
  for (const Message& call : pair) {
    answer(call, 2);
  }
  scheduler.settle();
  BOOST_TEST((endings == Endings(3, Code::ok)));
}

BOOST_AUTO_TEST_CASE(rfc8167_4_2_and_5_3_a_reverse_call_must_fit_the_reply_threshold) {
  constexpr uint32_t fits = 1024 - short_header_size - call_header_size - 16;
  call_back({}, pattern(fits + 1));
  BOOST_TEST(peer.drain().empty());
  call_back({}, pattern(fits));
  const Message call = peer.take();
  BOOST_TEST(call.encode().size() == 1024U);
  peer.put(
      reply_to(call, items({}, {}, pattern(2048 - short_header_size - reply_header_size - 16))));
  scheduler.settle();
  BOOST_TEST((endings == Endings{Code::cannot_send, Code::ok}));
}

BOOST_AUTO_TEST_CASE(rfc8167_5_4_a_lost_connection_ends_reverse_calls_and_is_not_made_again) {
  call_back();
  call_back();
  peer.take();
  peer.destroy();
  scheduler.settle();
  BOOST_TEST((endings == Endings(2, Code::connection_lost)));
  call_back();
  scheduler.settle();
  BOOST_REQUIRE(endings.size() == 3U);
  BOOST_TEST((endings[2] != Code::ok));
  BOOST_TEST(server_fabric.counters().opens == 1U);
}

BOOST_AUTO_TEST_CASE(rfc8167_4_1_a_reverse_call_that_timed_out_keeps_its_credit) {
  call_back({.timeout = 1s});
  const Message late = peer.take();
  scheduler.run_for(2s);
  BOOST_TEST((endings == Endings{Code::timed_out}));
  call_back();
  BOOST_TEST(peer.drain().empty());
  answer(late, 1);
  answer(peer.take(), 1);
  scheduler.settle();
  BOOST_TEST((endings == Endings{Code::timed_out, Code::ok}));
}

BOOST_AUTO_TEST_CASE(rfc8166_4_5_a_reply_to_no_reverse_call_is_dropped) {
  answer({.xid = 1}, 1);
  BOOST_TEST(peer.drain().empty());
  BOOST_TEST(!peer.is_closed());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim
