// The responder's handling of chunks, against a scripted requester. Cases name their RFC section.
#include <boost/test/unit_test.hpp>

#include "tests/xprt/rdma/fixture.h"

namespace rdmarpc::sim {
namespace {

// Where the data of the first argument starts.
constexpr uint32_t first_position = call_header_size + 4;

/// The XDR of Items once both Bulks are in chunks.
Data reduced_items(uint32_t first, uint32_t second, const Data& tail = {}) {
  return words({first, 7, second}) + opaque(tail);
}

/// A mirror call whose first argument is `data`, in `chunk`.
Message call_with_read_chunk(uint32_t size, const Chunk& chunk) {
  Message message = call_to(mirror.number, reduced_items(size, 0));
  message.add_read_chunk(first_position, chunk);
  return message;
}

Message long_call(ScriptedPeer& peer, const Data& arguments, const Words& cuts = {}) {
  Message message = call_to(mirror.number, arguments);
  message.type = rdma_nomsg;
  message.add_read_chunk(0, peer.source(std::exchange(message.payload, {}), cuts));
  return message;
}

BOOST_FIXTURE_TEST_SUITE(chunks, Fixture)

BOOST_AUTO_TEST_CASE(rfc8166_3_4_5_segments_of_any_length_join_in_list_order) {
  ScriptedPeer& peer = connect();
  const Data data = pattern(1001);
  const Message call = call_with_read_chunk(1001, peer.source(data, {1, 0, 2, 501, 7}));
  BOOST_TEST(peer.exchange(call) == reply_to(call, items(data)));
}

BOOST_AUTO_TEST_CASE(rfc8166_3_4_5_a_position_counts_earlier_chunks_and_their_padding) {
  ScriptedPeer& peer = connect();
  const Data first = pattern(101, 1);
  const Data second = pattern(202, 2);
  Message call = call_to(mirror.number, reduced_items(101, 202, pattern(5)));
  call.add_read_chunk(first_position, peer.source(first, {50}));
  call.add_read_chunk(first_position + 104 + 8, peer.source(second, {3}));
  BOOST_TEST(peer.exchange(call) == reply_to(call, items(first, second, pattern(5))));
}

BOOST_AUTO_TEST_CASE(rfc8166_3_4_5_a_position_is_a_multiple_of_four_within_the_message) {
  ScriptedPeer& peer = connect();
  for (const uint32_t position : {first_position + 1, first_position + 16, 0xfffffffc}) {
    Message call = call_to(mirror.number, reduced_items(8, 0));
    call.add_read_chunk(position, peer.source(pattern(8)));
    BOOST_TEST(peer.exchange(call) == chunk_error(call));
  }
  BOOST_TEST(server_fabric.counters().reads == 0U);
}

BOOST_AUTO_TEST_CASE(rfc8166_3_4_5_2_a_read_chunk_may_hold_its_padding_or_not) {
  ScriptedPeer& peer = connect();
  const Data data = pattern(101);
  for (const Chunk& chunk :
       {peer.source(data), peer.source(data + Data(3)), peer.source(data + Data(3), {101})}) {
    const Message call = call_with_read_chunk(101, chunk);
    BOOST_TEST(peer.exchange(call) == reply_to(call, items(data)));
  }
}

BOOST_AUTO_TEST_CASE(rfc8166_3_4_5_an_empty_argument_may_have_an_empty_read_chunk) {
  ScriptedPeer& peer = connect();
  const Message call = call_with_read_chunk(0, peer.source({}));
  BOOST_TEST(peer.exchange(call) == reply_to(call, items({})));
}

BOOST_AUTO_TEST_CASE(rfc8166_3_5_3_a_long_call_is_legal_at_any_size) {
  ScriptedPeer& peer = connect();
  const Message tiny = long_call(peer, items({}), {1, 2});
  BOOST_TEST(peer.exchange(tiny) == reply_to(tiny, items({})));

  const Data arguments = items(pattern(30'001), {}, pattern(70'002));
  Message large = long_call(peer, arguments, {99, 65536});
  large.reply = peer.sink({200'000});
  const Message reply = peer.exchange(large);
  BOOST_TEST((peer.contents(reply.reply.value()) == rpc_reply(large.xid) + arguments));
}

BOOST_AUTO_TEST_CASE(rfc8267_6_4_2_a_position_zero_chunk_with_a_read_chunk_of_16_segments_each) {
  ScriptedPeer& peer = connect();
  const Data data = pattern(1601);
  // The other chunk goes in the middle of one of this one's segments.
  Message call = long_call(peer, reduced_items(1601, 0, pattern(99)), Words(15, 7));
  call.add_read_chunk(first_position, peer.source(data, Words(15, 100)));
  call.writes = {peer.sink(Words(16, 101))};
  Message expected = reply_to(call, reduced_items(1601, 0, pattern(99)));
  expected.writes[0] = filled(call.writes[0], Words(16, 101));
  expected.writes[0].back().length = 86;
  BOOST_TEST(peer.exchange(call) == expected);
  BOOST_TEST((peer.contents(expected.writes[0]) == data));
}

BOOST_AUTO_TEST_CASE(rfc8166_3_4_5_1_no_reply_comes_before_the_reads_are_over) {
  ScriptedPeer& peer = connect();
  peer.own_end().ignore_reads();
  // Not even for a procedure that does not exist.
  Message call = call_to(99, reduced_items(8, 0));
  call.add_read_chunk(first_position, peer.source(pattern(8)));
  peer.put(call);
  BOOST_TEST(peer.drain().size() + server_fabric.counters().reads == 1U);
}

BOOST_AUTO_TEST_CASE(rfc8166_3_4_4_chunk_sizes_are_bounded_locally) {
  options.transport.max_payload = 8192;
  ScriptedPeer& peer = connect();
  const Message largest = store_call(peer, 8192);
  BOOST_TEST(peer.exchange(largest) == reply_to(largest, words({8192})));
  const uint64_t reads = server_fabric.counters().reads;
  // The sum of the last two wraps round in 32 bits.
  for (const Chunk& chunk : {Chunk{{1, 16384, 0}}, Chunk{{1, 0xffffffff, 0}},
                             Chunk{{1, 0x80000000, 0}, {1, 0x80000008, 0}}}) {
    const Message call = call_with_read_chunk(length_of(chunk), chunk);
    BOOST_TEST(peer.exchange(call) == chunk_error(call));
  }
  BOOST_TEST(server_fabric.counters().reads == reads);
}

BOOST_AUTO_TEST_CASE(rfc8166_3_4_6_results_fill_their_chunks_in_order_and_without_gaps) {
  ScriptedPeer& peer = connect();
  const Data first = pattern(1001, 1);
  const Data second = pattern(1, 2);
  Message call = call_to(mirror.number, items(first, second));
  call.writes = {peer.sink({3, 0, 499, 600, 50}), peer.sink({4096})};
  Message expected = reply_to(call, reduced_items(1001, 1));
  expected.writes = {filled(call.writes[0], {3, 0, 499, 499, 0}), filled(call.writes[1], {1})};
  BOOST_TEST(peer.exchange(call) == expected);
  // 3.4.6.2: no padding is written, though there is room for it.
  BOOST_TEST((peer.contents(call.writes[0]) == first + ScriptedPeer::blank(151)));
  BOOST_TEST((peer.contents(call.writes[1]) == second + ScriptedPeer::blank(4095)));
}

BOOST_AUTO_TEST_CASE(rfc8166_3_4_6_2_a_write_chunk_needs_no_room_for_padding) {
  ScriptedPeer& peer = connect();
  for (const uint32_t size : {1U, 4097U, 65'535U, 1U << 20}) {
    const Message call = fetch_call(peer, size);
    Message expected = reply_to(call, words({size}));
    expected.writes = call.writes;
    BOOST_TEST(peer.exchange(call) == expected);
    BOOST_TEST((peer.contents(call.writes[0]) == pattern(size)));
  }
}

BOOST_AUTO_TEST_CASE(rfc8267_6_4_1_results_past_the_last_chunk_stay_inline) {
  ScriptedPeer& peer = connect();
  Message call = call_to(mirror.number, items(pattern(9), pattern(10)));
  call.writes = {peer.sink({9})};
  Message expected = reply_to(call, words({9, 7}) + opaque(pattern(10)) + opaque({}));
  expected.writes = call.writes;
  BOOST_TEST(peer.exchange(call) == expected);
}

BOOST_AUTO_TEST_CASE(rfc8166_4_3_2_2_an_unused_chunk_returns_with_its_segments_empty) {
  ScriptedPeer& peer = connect();
  for (const uint32_t procedure : {0U, 99U}) {
    Message call = call_to(procedure);
    call.writes = {peer.sink({10, 20, 30}), peer.sink({40})};
    Message expected = reply_to(call, {}, procedure == 0 ? 0 : 3);
    expected.writes = {filled(call.writes[0], {0, 0, 0}), filled(call.writes[1], {0})};
    BOOST_TEST(peer.exchange(call) == expected);
  }
  BOOST_TEST(server_fabric.counters().writes == 0U);
}

BOOST_AUTO_TEST_CASE(rfc8166_4_3_2_3_an_empty_chunk_asks_for_its_result_inline) {
  ScriptedPeer& peer = connect();
  Message call = call_to(mirror.number, items(pattern(9), pattern(10)));
  call.writes = {{}, peer.sink({10})};
  Message expected = reply_to(call, opaque(pattern(9)) + words({7, 10, 0}));
  expected.writes = call.writes;
  BOOST_TEST(peer.exchange(call) == expected);
  BOOST_TEST((peer.contents(call.writes[1]) == pattern(10)));
}

BOOST_AUTO_TEST_CASE(rfc8166_4_3_2_2_and_rfc8267_6_4_1_the_binding_decides_on_a_missing_result) {
  ScriptedPeer& peer = connect();
  for (const uint32_t consumes : {0U, 1U}) {
    Message call = call_to(skip_number, words({consumes}) + opaque(pattern(9)));
    call.writes = {peer.sink({16}), peer.sink({16})};
    Message expected = reply_to(call, words({9}));
    expected.writes[consumes][0].length = 9;
    BOOST_TEST(peer.exchange(call) == expected);
    BOOST_TEST((peer.contents(expected.writes[consumes]) == pattern(9)));
  }
}

BOOST_AUTO_TEST_CASE(rfc8166_4_3_3_a_reply_chunk_is_used_only_past_the_threshold) {
  ScriptedPeer& peer = connect(private_data(4, 1));
  // A header with a Reply chunk of two segments takes 64 bytes.
  constexpr uint32_t fits = 1024 - 64 - reply_header_size - 16;
  Message call = call_to(mirror.number, items({}, {}, pattern(fits)));
  call.reply = peer.sink({101, 2000});
  BOOST_TEST(peer.exchange(call) == reply_to(call, items({}, {}, pattern(fits))));

  call.payload = call_to(mirror.number, items({}, {}, pattern(fits + 1)), call.xid).payload;
  const Message expected{
      .xid = call.xid, .type = rdma_nomsg, .reply = filled(*call.reply, {101, 863})};
  BOOST_TEST(peer.exchange(call) == expected);
  BOOST_TEST(
      (peer.contents(*expected.reply) == rpc_reply(call.xid) + items({}, {}, pattern(fits + 1))));
}

BOOST_AUTO_TEST_CASE(rfc8166_3_5_3_a_reply_is_reduced_before_it_goes_in_the_reply_chunk) {
  ScriptedPeer& peer = connect(private_data(4, 1));
  Message call = call_to(mirror.number, items(pattern(2001, 1), pattern(11, 2)));
  call.writes = {peer.sink({2001})};
  call.reply = peer.sink({4096});
  BOOST_TEST(peer.exchange(call).type == rdma_msg);

  // The second Bulk has no Write chunk, so it goes in the Reply chunk with its padding.
  call.payload =
      call_to(mirror.number, items(pattern(2001, 3), pattern(1001, 4)), call.xid).payload;
  const Data rest = rpc_reply(call.xid) + words({2001, 7}) + opaque(pattern(1001, 4)) + opaque({});
  const Message expected{.xid = call.xid,
                         .type = rdma_nomsg,
                         .writes = call.writes,
                         .reply = filled(*call.reply, {static_cast<uint32_t>(rest.size())})};
  BOOST_TEST(peer.exchange(call) == expected);
  BOOST_TEST((peer.contents(call.writes[0]) == pattern(2001, 3)));
  BOOST_TEST((peer.contents(*expected.reply) == rest));
}

BOOST_AUTO_TEST_CASE(rfc8166_2_3_2_the_writes_go_ahead_of_the_send) {
  server_fabric.device().limits.queues.send = 4;
  ScriptedPeer& peer = connect();
  Message call = call_to(fetch.number, words({1000}));
  call.writes = {peer.sink(Words(10, 100))};
  peer.put(call);
  BOOST_REQUIRE(scheduler.run_until([&] { return server_fabric.counters().sends == 1; }));
  BOOST_TEST(server_fabric.counters().writes == 10U);
  BOOST_REQUIRE(scheduler.run_until([&] { return !peer.inbox.empty(); }));
  BOOST_TEST((peer.contents(call.writes[0]) == pattern(1000)));
}

BOOST_AUTO_TEST_CASE(rfc8166_4_5_3_a_reply_that_fits_nowhere_is_err_chunk_before_any_write) {
  ScriptedPeer& peer = connect(private_data(4, 1));
  const Message plain = call_to(mirror.number, items(pattern(100), pattern(1500)));
  std::vector<Message> calls(4, plain);
  calls[1].writes = {peer.sink({100}), peer.sink({1000, 499})};
  calls[2].writes = {peer.sink({100})};
  calls[3].writes = {peer.sink({100})};
  calls[3].reply = peer.sink({reply_header_size + 16 + 1500 - 1});
  calls.push_back(call_to(fetch.number, words({100'000})));
  calls.push_back(calls.back());
  calls.back().writes = {peer.sink({99'999})};
  for (const Message& call : calls) {
    BOOST_TEST(peer.exchange(call) == chunk_error(call));
  }
  BOOST_TEST(server_fabric.counters().writes == 0U);
}

BOOST_AUTO_TEST_CASE(rfc8166_4_5_3_a_write_list_that_cannot_be_returned_is_err_chunk) {
  ScriptedPeer& peer = connect(private_data(4, 1));
  Message call = call_to(mirror.number, items(pattern(8)));
  call.writes = {peer.sink(Words(64, 4))};
  BOOST_TEST(peer.exchange(call) == chunk_error(call));
}

BOOST_AUTO_TEST_CASE(rfc8267_6_4_2_lists_past_the_limits_are_err_chunk) {
  options.transport.max_chunks = 2;
  options.transport.max_segments = 16;
  ScriptedPeer& peer = connect();
  std::vector<Message> calls(5, call_to(mirror.number, items({})));
  calls[0].writes = {peer.sink({4}), peer.sink({4}), peer.sink({4})};
  calls[1].writes = {peer.sink(Words(17, 4))};
  calls[2].reply = peer.sink(Words(17, 4));
  calls[3].add_read_chunk(first_position, peer.source(pattern(68), Words(16, 4)));
  for (const uint32_t position : {44U, 52U, 60U}) {
    calls[4].add_read_chunk(position, peer.source(pattern(4)));
  }
  for (const Message& call : calls) {
    BOOST_TEST(peer.exchange(call) == chunk_error(call));
  }
  BOOST_TEST(service.runs == 0U);
}

BOOST_AUTO_TEST_CASE(rfc8166_4_5_2_chunks_that_disagree_with_the_xdr_are_garbage_args) {
  ScriptedPeer& peer = connect();
  for (const uint32_t claimed : {0U, 96U, 101U, 104U}) {
    const Message call = call_with_read_chunk(claimed, peer.source(pattern(100)));
    BOOST_TEST(peer.exchange(call) == reply_to(call, {}, garbage_args));
  }
  const Message cut_short = call_to(mirror.number, words({8}));
  BOOST_TEST(peer.exchange(cut_short) == reply_to(cut_short, {}, garbage_args));
  BOOST_TEST(service.runs == 0U);
}

// RFC 8267 4 and 6.1 list what is eligible in NFS. Here that is what a program marks as Bulk.
BOOST_AUTO_TEST_CASE(rfc8166_6_1_only_eligible_items_move_in_chunks) {
  ScriptedPeer& peer = connect();
  Message reduced_tail = call_to(mirror.number, words({0, 7, 0, 100}));
  reduced_tail.add_read_chunk(call_header_size + 16, peer.source(pattern(100)));
  BOOST_TEST(peer.exchange(reduced_tail) == reply_to(reduced_tail, {}, garbage_args));

  Message reduced_header = call_to(mirror.number, items({}));
  reduced_header.add_read_chunk(8, peer.source(slice(reduced_header.payload, 8, 16)));
  reduced_header.payload = slice(reduced_header.payload, 0, 8) + slice(reduced_header.payload, 24);
  const Message answer = peer.exchange(reduced_header);
  BOOST_TEST((answer == chunk_error(reduced_header) ||
              answer == reply_to(reduced_header, {}, garbage_args)));
  BOOST_TEST(service.runs == 0U);

  Message call = call_to(mirror.number, items({}, {}, pattern(100)));
  call.writes = {peer.sink({100}), peer.sink({100}), peer.sink({100})};
  BOOST_TEST(peer.exchange(call) == reply_to(call, items({}, {}, pattern(100))));
}

BOOST_AUTO_TEST_CASE(rfc8166_4_5_3_a_segment_that_cannot_be_reached_ends_the_connection) {
  peer_fabric.device().misbehaves = true;
  for (const bool read : {true, false}) {
    ScriptedPeer& peer = connect();
    const Message call = read ? store_call(peer, 5000) : fetch_call(peer, 5000);
    peer.remote_regions.clear();
    peer.put(call);
    BOOST_TEST(peer.drain().empty());
    BOOST_TEST(peer.is_closed());
  }
  BOOST_TEST(server_fabric.counters().endpoints == 0U);
}

BOOST_AUTO_TEST_CASE(rfc8166_8_1_padding_never_shows_old_bytes) {
  ScriptedPeer& peer = connect(private_data(4, 1));
  for (uint32_t size = 3008; size > 3000; --size) {
    Message call = call_to(fetch.number, words({size}));
    call.reply = peer.sink({4096});
    const Message reply = peer.exchange(call);
    BOOST_TEST((peer.contents(reply.reply.value()) == rpc_reply(call.xid) + opaque(pattern(size))));
    const Message small = call_to(fetch.number, words({size - 2500}));
    BOOST_TEST(peer.exchange(small) == reply_to(small, opaque(pattern(size - 2500))));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim
