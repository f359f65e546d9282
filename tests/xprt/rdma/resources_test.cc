// The server under pressure: small queues and pools, limits, timeouts, and peers that misbehave.
#include <algorithm>
#include <boost/test/unit_test.hpp>

#include "rdmarpc/error.h"
#include "tests/xprt/rdma/fixture.h"

namespace rdmarpc::sim {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t mebibyte = 1 << 20;
/// What the pool takes for a payload of that size.
constexpr size_t large_block = mebibyte + 4096;

bool answers(ScriptedPeer& peer) {
  const Message call = call_to(0);
  return peer.is_established && !peer.is_closed() && peer.exchange(call) == reply_to(call);
}

void earn_credits(ScriptedPeer& peer, uint32_t credits) {
  for (int i = 0; i < 1000 && peer.credits < credits; ++i) {
    peer.exchange(call_to(0));
  }
  BOOST_REQUIRE(peer.credits >= credits);
}

struct Resources : Fixture {
  explicit Resources(MemoryRules rules = MemoryRules::roce) : Fixture(rules) {}

  /// 64 calls at once from two real clients, each with 1 MiB in both directions.
  void move_large_calls() {
    options.shards = 2;
    server();
    const Data data = pattern(mebibyte + 64);
    std::list<SteppedClient> clients;
    size_t right = 0;
    for (uint32_t i = 0; i < 64; ++i) {
      if (i % 32 == 0) {
        clients.emplace_back(scheduler, client_fabric, address, ClientOptions{}, service.program());
      }
      const Bytes sent = std::span(data).subspan(i, mebibyte);
      Procedure<Items, Items> procedure = mirror;
      procedure.max_results.stream = 16;
      clients.back().call_async(procedure, {{sent}}, [&right, sent](const Result<Items>& result) {
        right += result && result->first.bytes.size() == mebibyte &&
                 std::memcmp(result->first.bytes.data(), sent.data(), mebibyte) == 0;
      });
    }
    scheduler.settle();
    BOOST_TEST(right == 64U);
    server().audit();
  }

  /// A peer that does `harm` is closed by the stall timeout, and not before. Others carry on.
  void expect_stall(void (*harm)(ScriptedPeer&)) {
    ScriptedPeer& bystander = connect();
    ScriptedPeer& culprit = connect();
    earn_credits(culprit, 8);
    harm(culprit);
    scheduler.run_for(options.transport.stall_timeout - 1ms);
    BOOST_TEST(!culprit.is_closed());
    BOOST_TEST(bystander.exchange(store_call(bystander, mebibyte)).type == rdma_msg);
    scheduler.run_for(2ms);
    BOOST_TEST(culprit.is_closed());
    BOOST_TEST(server().counter("timeouts") == 1U);
    BOOST_TEST(answers(bystander));
    server().audit();
  }
};

BOOST_AUTO_TEST_CASE(large_calls_pass_a_send_queue_of_four_and_a_pool_for_one) {
  for (const MemoryRules rules : {MemoryRules::roce, MemoryRules::iwarp_device}) {
    for (const bool small_pool : {false, true}) {
      Resources rig(rules);
      rig.options.transport.send_queue_depth = 4;
      rig.options.pool_budget = small_pool ? 2 * large_block : rig.options.pool_budget;
      rig.move_large_calls();
      BOOST_TEST(rig.server().counter(small_pool ? "pool_waits" : "send_queue_waits") != 0U);
    }
  }
}

BOOST_FIXTURE_TEST_SUITE(resources, Resources)

BOOST_AUTO_TEST_CASE(a_client_that_stops_reading_costs_only_its_connection) {
  expect_stall([](ScriptedPeer& peer) {
    peer.own_end().stall(true);
    for (int i = 0; i < 8; ++i) {
      peer.put(fetch_call(peer, mebibyte));
    }
  });
}

BOOST_AUTO_TEST_CASE(a_client_that_never_answers_a_read_costs_only_its_connection) {
  expect_stall([](ScriptedPeer& peer) {
    peer.own_end().ignore_reads();
    for (int i = 0; i < 8; ++i) {
      peer.put(store_call(peer, mebibyte));
    }
  });
}

BOOST_AUTO_TEST_CASE(a_client_that_exceeds_its_credits_costs_only_its_connection) {
  peer_fabric.device().misbehaves = true;
  options.transport.credits = 4;
  service.hold_all();
  ScriptedPeer& bystander = connect();
  // One too many lands in a Receive of the backchannel's, and many more find none.
  for (const int calls : {5, 50}) {
    ScriptedPeer& culprit = connect();
    for (int i = 0; i < calls; ++i) {
      culprit.put(call_to(mirror.number, items(pattern(100))));
    }
    scheduler.settle();
    BOOST_TEST(culprit.is_closed());
    BOOST_TEST(answers(bystander));
  }
  service.answer_all();
  scheduler.settle();
  server().audit();
}

BOOST_AUTO_TEST_CASE(credits_start_low_grow_to_the_ceiling_and_are_always_backed) {
  ScriptedPeer& peer = connect();
  const Probe& far_end = *peer.own_end().other_end();
  BOOST_TEST(server_fabric.counters().registered_bytes <= 64U << 10);
  peer.exchange(call_to(0));
  BOOST_TEST(peer.credits <= 8U);
  // It fills every grant at once, and a Send that finds no Receive is a violation.
  uint32_t in_flight = 0;
  for (int replies = 0; replies < 1000; ++replies, --in_flight) {
    for (; in_flight < peer.credits; ++in_flight) {
      peer.put(call_to(0));
    }
    BOOST_REQUIRE(scheduler.run_until([&] { return !peer.inbox.empty(); }));
    peer.credits = Message::parse(peer.inbox.front()).credits;
    peer.inbox.pop_front();
  }
  peer.drain();
  BOOST_TEST(peer.credits == 128U);
  BOOST_TEST(far_end.posted_receives() == 130U);
}

BOOST_AUTO_TEST_CASE(rfc8166_3_3_1_a_call_that_ends_without_a_reply_returns_its_credit) {
  constexpr uint32_t system_err = 5;
  options.transport.credits = 4;
  service.hold_all();
  ScriptedPeer& peer = connect();
  for (int i = 0; i < 20; ++i) {
    const Message call = call_to(stamp.number, items({}));
    peer.put(call);
    scheduler.settle();
    service.held.at(0).call.end_without_reply();
    service.held.clear();
    BOOST_REQUIRE(peer.take() == reply_to(call, {}, system_err));
    BOOST_REQUIRE(peer.exchange(call) == reply_to(call, {}, system_err));
  }
  BOOST_TEST(service.runs == 20U);
  BOOST_TEST(server().counter("rpc_errors") + server().counter("rdma_errors") == 0U);
  server().audit();
}

BOOST_AUTO_TEST_CASE(an_error_raises_the_grant_no_faster_than_a_reply) {
  ScriptedPeer& peer = connect();
  peer.exchange(call_to(0));
  for (int i = 0; i < 1000 && peer.credits < 64; ++i) {
    Message call = fetch_call(peer, mebibyte);
    call.writes.clear();
    const uint32_t before = peer.credits;
    BOOST_REQUIRE(peer.exchange(call) == chunk_error(call));
    BOOST_REQUIRE(peer.credits <= before + 1);
  }
  BOOST_TEST(peer.credits == 64U);
}

BOOST_AUTO_TEST_CASE(credits_wait_for_memory_that_cannot_be_registered) {
  ScriptedPeer& peer = connect();
  server_fabric.device().faults.registration = 1;
  for (int i = 0; i < 50; ++i) {
    peer.exchange(call_to(0));
  }
  BOOST_TEST(peer.credits + 2 == peer.own_end().other_end()->posted_receives());
  BOOST_TEST(server_fabric.counters().faults == 1U);
  server_fabric.device().faults = {};
  scheduler.run_for(2s);
  earn_credits(peer, 128);
}

BOOST_AUTO_TEST_CASE(credits_come_from_the_queue_that_was_granted) {
  for (const uint32_t granted : {2U, 3U, 9U}) {
    server_fabric.device().limits.queues = {.send = 1, .receive = granted};
    ScriptedPeer& peer = connect();
    for (int i = 0; i < 50; ++i) {
      peer.exchange(store_call(peer, 100));
    }
    BOOST_TEST(peer.credits == granted - std::min(granted / 2, 2U));
  }
  server_fabric.device().limits.queues.receive = 1;
  BOOST_TEST(connect_from(1).is_closed());
  BOOST_TEST(server().counter("rejected_no_resources") == 1U);
}

BOOST_AUTO_TEST_CASE(a_handshake_that_never_ends_is_closed) {
  ScriptedPeer& peer = dial();
  peer.own_end().stall(true);
  scheduler.run_for(options.transport.handshake_timeout - 1ms);
  BOOST_TEST(server_fabric.counters().endpoints == 1U);
  scheduler.run_for(2ms);
  BOOST_TEST(server_fabric.counters().endpoints == 0U);
  BOOST_TEST(server().counter("timeouts") == 1U);
}

BOOST_AUTO_TEST_CASE(an_idle_connection_is_closed_but_not_one_with_a_call_running) {
  ScriptedPeer& idle = connect();
  ScriptedPeer& busy = connect();
  service.hold_all();
  busy.put(call_to(mirror.number, items({})));
  scheduler.run_for(100s);
  idle.exchange(call_to(0));
  scheduler.run_for(options.transport.idle_timeout - 1ms);
  BOOST_TEST(!idle.is_closed());
  scheduler.run_for(2ms);
  BOOST_TEST((idle.is_closed() && !idle.close_was_fault));
  scheduler.run_for(1h);
  service.answer();
  BOOST_TEST(busy.take().type == rdma_msg);
}

BOOST_AUTO_TEST_CASE(past_the_backlog_a_request_is_refused_at_once) {
  options.accept_backlog = 3;
  scheduler.helpers().hold(true);
  size_t refused = 0;
  for (int i = 0; i < 30; ++i) {
    refused += connect_from(1).is_closed();
  }
  // A few are being set up already, and so are not in the backlog.
  BOOST_TEST(refused == 30U - 3 - 4);
  BOOST_TEST(server().counter("rejected_backlog") == refused);
  BOOST_TEST(log_lines.size() <= 11U);
  scheduler.helpers().hold(false);
  scheduler.settle();
  BOOST_TEST(server().counter("connections_opened") == 7U);
}

BOOST_AUTO_TEST_CASE(limits_and_the_allow_list_refuse_before_anything_is_spent) {
  options.max_connections = 3;
  options.max_connections_per_address = 2;
  options.allow = {Network::parse("127.0.0.0/29")};
  BOOST_TEST(connect_from(8).is_closed());
  ScriptedPeer& first = connect_from(1);
  BOOST_TEST(answers(connect_from(1)));
  BOOST_TEST(connect_from(1).is_closed());
  BOOST_TEST(answers(connect_from(2)));
  BOOST_TEST(connect_from(3).is_closed());
  BOOST_TEST(server().counter("rejected_not_allowed") == 1U);
  BOOST_TEST(server().counter("rejected_too_many") == 2U);
  BOOST_TEST(server_fabric.counters().opens == 3U);
  BOOST_TEST(log_lines.size() == 3U);
  first.destroy();
  scheduler.settle();
  BOOST_TEST(answers(connect_from(1)));
}

BOOST_AUTO_TEST_CASE(on_defaults_3200_clients_get_in_at_once_and_are_spread) {
  options.shards = 4;
  peer_receives = 1;
  scheduler.helpers().hold(true);
  for (uint32_t host = 1; host <= 3200; ++host) {
    dial(host);
  }
  scheduler.settle();
  scheduler.helpers().hold(false);
  scheduler.settle();
  BOOST_TEST(server().counter("connections_opened") == 3200U);
  BOOST_TEST(server().connections_by_shard() == std::vector<size_t>(4, 800));
}

BOOST_AUTO_TEST_CASE(an_idle_pool_shrinks_to_its_low_watermark) {
  options.pool_budget = 40 * large_block;
  options.pool_low_watermark = 10;
  ScriptedPeer& peer = connect();
  earn_credits(peer, 16);
  // A call that has begun its reply keeps its block while it is held.
  service.holds = [](Call& call, const Items&) { return !call.buffer(4).empty(); };
  for (int i = 0; i < 16; ++i) {
    Message call = call_to(mirror.number, items({}));
    call.reply = peer.sink({mebibyte});
    peer.put(call);
  }
  scheduler.run_for(10s);
  BOOST_TEST(server().counter("pool_bytes") == 16 * large_block);
  service.answer_all();
  scheduler.run_for(10s);
  BOOST_TEST(server().counter("pool_bytes") <= 4 * large_block);
  BOOST_TEST(server().counter("pool_bytes") >= 3 * large_block);
  BOOST_TEST(server_fabric.counters().registered_bytes < 5 * large_block);
}

BOOST_AUTO_TEST_CASE(above_the_high_watermark_spare_memory_goes_back_first) {
  options.pool_budget = 8 * large_block;
  options.pool_high_watermark = 25;
  ScriptedPeer& peer = connect();
  for (uint32_t size = mebibyte; size >= 4096; size /= 2) {
    peer.exchange(store_call(peer, size));
    BOOST_TEST(server().counter("pool_bytes") <= 2 * large_block);
  }
}

BOOST_AUTO_TEST_CASE(one_client_cannot_take_the_whole_pool) {
  options.shards = 3;
  options.pool_budget = 8 * large_block;
  service.hold_all();
  for (int connections = 0; connections < 12; ++connections) {
    ScriptedPeer& greedy = connect_from(1);
    earn_credits(greedy, 8);
    for (int i = 0; i < 8; ++i) {
      Message call = call_to(mirror.number, items({}));
      call.reply = {{1, mebibyte, 0}};
      greedy.put(call);
    }
    scheduler.settle();
    // Its first connection gets half, and all of them together two thirds, rounded up.
    BOOST_TEST(service.held.size() == std::min(4U + connections, 6U));
    ScriptedPeer& other = connect_from(2);
    BOOST_TEST(other.exchange(store_call(other, mebibyte)).type == rdma_msg);
    if (connections == 8) {
      greedy.destroy();
    }
  }
  while (!service.held.empty()) {
    service.answer();
    scheduler.settle();
  }
  BOOST_TEST(service.runs == 11U * 8);
  server().audit();
}

BOOST_AUTO_TEST_CASE(calls_beside_parked_ones_start_when_other_connections_free_the_quota) {
  options.shards = 3;
  options.pool_budget = 16 * large_block;
  service.hold_all();
  const auto park = [&](ScriptedPeer& peer, int calls) {
    for (int i = 0; i < calls; ++i) {
      Message call = call_to(mirror.number, items({}));
      call.reply = peer.sink({mebibyte});
      peer.put(call);
    }
    scheduler.settle();
  };
  const std::array peers{&connect(), &connect(), &connect(), &connect()};
  for (ScriptedPeer* peer : peers) {
    earn_credits(*peer, 8);
  }
  park(*peers[0], 8);
  for (ScriptedPeer* waiting : std::span(peers).subspan(1)) {
    park(*waiting, 1);
    waiting->put(store_call(*waiting, mebibyte));
    BOOST_TEST(waiting->drain().empty());
  }
  // The first in turn leaves, and must not take the others' turn with it.
  peers[1]->destroy();
  for (int i = 0; i < 4; ++i) {
    service.answer();
  }
  scheduler.settle();
  BOOST_TEST(peers[2]->drain().size() == 1U);
  BOOST_TEST(peers[3]->drain().size() == 1U);
  service.answer_all();
  scheduler.settle();
  server().audit();
}

BOOST_AUTO_TEST_CASE(memory_that_the_system_refuses_closes_the_connection_without_an_error_reply) {
  ScriptedPeer& peer = connect();
  server_fabric.device().lockable = mebibyte;
  peer.put(store_call(peer, mebibyte));
  BOOST_TEST(peer.drain().empty());
  BOOST_TEST(peer.is_closed());
  BOOST_TEST(server().counter("pool_bytes") == 0U);
  ScriptedPeer& next = connect();
  BOOST_TEST(next.exchange(store_call(next, 9000)).type == rdma_msg);
}

BOOST_AUTO_TEST_CASE(a_removed_device_is_let_go_and_served_again_on_its_return) {
  service.hold_all();
  ScriptedPeer& peer = connect();
  Message call = call_to(mirror.number, words({9000, 7, 0, 0}));
  call.add_read_chunk(call_header_size + 4, peer.source(pattern(9000)));
  peer.put(call);
  scheduler.settle();
  server_fabric.set_plugged(false);
  scheduler.run_for(5s);
  BOOST_TEST(peer.is_closed());
  BOOST_TEST(server_fabric.counters().endpoints + server_fabric.counters().regions == 0U);
  BOOST_TEST((copy_of(service.held.at(0).results.first.bytes) == pattern(9000)));
  BOOST_TEST(connect_from(1).is_closed());
  service.answer();

  server_fabric.set_plugged(true);
  scheduler.run_for(2s);
  BOOST_TEST(answers(connect()));
  server().audit();
}

BOOST_AUTO_TEST_CASE(a_listener_can_wait_for_its_device) {
  server();
  server_fabric.set_plugged(false);
  BOOST_CHECK_THROW(server().listen(20049), Error);
  address = server().listen(20049, {.wait_for_address = true});
  scheduler.run_for(1min);
  server_fabric.set_plugged(true);
  scheduler.run_for(2s);
  BOOST_TEST(answers(connect()));
}

BOOST_AUTO_TEST_CASE(a_shutdown_delivers_a_reply_that_was_posted_before_it) {
  ScriptedPeer& peer = connect();
  peer.own_end().stall(true);
  peer.put(call_to(0));
  scheduler.settle();
  Timer recover([&] { peer.own_end().stall(false); });
  recover.start(peer_loop, 1s);
  BOOST_TEST(server().stop());
  BOOST_TEST(peer.take().type == rdma_msg);
  BOOST_TEST(peer.is_closed());
}

BOOST_AUTO_TEST_CASE(a_call_that_outlasts_the_shutdown_timeout_gets_no_reply) {
  service.hold_all();
  ScriptedPeer& peer = connect();
  peer.put(call_to(mirror.number, items({})));
  peer.put(call_to(mirror.number, items({})));
  scheduler.settle();
  Timer finish_one([&] { service.answer(); });
  finish_one.start(peer_loop, 1s);
  BOOST_TEST(!server().stop());
  service.held.clear();
  BOOST_TEST(word_at(peer.take().payload, 5) == 0U);
  BOOST_TEST(peer.is_closed());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim
