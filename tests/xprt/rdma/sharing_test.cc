// A polite client beside a hung domain, a greedy host and slow readers, on the virtual clock.
#include <boost/test/unit_test.hpp>

#include "tests/clnt/two_paths.h"
#include "tests/support/seeded.h"
#include "tests/xprt/rdma/fixture.h"

namespace rdmarpc::sim {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t transfer = 256 << 10;
constexpr uint32_t depth = 16;
/// Its argument is its storage domain.
constexpr uint32_t storage_call = 20;
constexpr uint32_t healthy_domain = 1;
constexpr uint32_t hung_domain = 2;
constexpr Duration longest_delay = 8ms;

struct Neighbourhood : Fixture {
  explicit Neighbourhood(MemoryRules rules = MemoryRules::roce, uint64_t seed = 1)
      : Fixture(rules), random(seed) {
    options.transport.max_payload = transfer;
    options.transport.credits = depth;
    options.pool_budget = 32 * size_t{transfer};
    peer_receives = depth + 2;
    extend = [this](Program& program) {
      const auto domain_of = [](const CallHeader&, Bytes arguments) {
        uint32_t domain = 0;
        return xdr::Decoder(arguments)(domain) ? domain : 0;
      };
      program.add(
          storage_call,
          {.handler =
               [this, domain_of](Call call) {
                 const bool hangs = domain_of(call.header(), call.arguments()) == hung_domain;
                 const Duration delay = 1ms * random.between(1, longest_delay / 1ms);
                 on_disk.emplace(hangs ? TimePoint::max() : scheduler.now() + delay,
                                 std::move(call));
               },
           .name = "WORK",
           .idempotent = true,
           .storage_domain = domain_of,
           .describe = [](const CallHeader&, Bytes) { return CallDescription{"the disk"}; }});
    };
  }

  ~Neighbourhood() { restart(); }

  ScriptedPeer& join(uint32_t host) {
    ScriptedPeer& peer = connect_from(host);
    while (peer.credits < depth) {
      peer.exchange(call_to(0));
    }
    return peer;
  }

  /// The reply is short, but the chunk makes the server reserve `room` for it.
  static void ask(ScriptedPeer& peer, uint32_t domain, uint32_t room) {
    Message call = call_to(storage_call, words({domain}));
    call.reply = {{1, room, 0}};
    peer.put(call);
  }

  ScriptedPeer& flood(uint32_t host, uint32_t domain) {
    ScriptedPeer& peer = join(host);
    for (uint32_t i = 0; i < depth; ++i) {
      ask(peer, domain, transfer);
    }
    scheduler.settle();
    return peer;
  }

  void read_nothing(uint32_t host) {
    ScriptedPeer& peer = join(host);
    const Message call = fetch_call(peer, transfer);
    peer.own_end().stall(true);
    for (uint32_t i = 0; i < depth; ++i) {
      peer.put(call);
    }
    scheduler.settle();
  }

  void tick() {
    scheduler.run_for(1ms);
    while (!on_disk.empty() && on_disk.begin()->first <= scheduler.now()) {
      on_disk.extract(on_disk.begin()).mapped().reply();
    }
    scheduler.settle();
    for (ScriptedPeer* const peer : greedy) {
      for (size_t answered = peer->drain().size(); answered != 0; --answered) {
        ++greedy_calls;
        ask(*peer, healthy_domain, transfer);
      }
    }
    scheduler.settle();
  }

  Duration time_call(ScriptedPeer& peer, uint32_t room) {
    const TimePoint start = scheduler.now();
    ask(peer, healthy_domain, room);
    while (peer.drain().empty() && scheduler.now() - start < 1s) {
      tick();
    }
    return scheduler.now() - start;
  }

  Random random;
  std::multimap<TimePoint, Call> on_disk;
  std::vector<ScriptedPeer*> greedy;
  size_t greedy_calls = 0;
};

BOOST_AUTO_TEST_SUITE(sharing)

BOOST_AUTO_TEST_CASE(a_polite_client_keeps_making_progress) {
  const uint64_t only = from_environment("RDMARPC_SEED", 0);
  for (uint64_t seed = std::max<uint64_t>(only, 1); seed <= (only != 0 ? only : 28); ++seed) {
    BOOST_TEST_CONTEXT("replay with RDMARPC_SEED=" << seed) {
      Neighbourhood rig(seed % 2 == 0 ? MemoryRules::roce : MemoryRules::iwarp_device, seed);
      rig.options.shards = rig.random.between(1, 3);
      rig.options.pool_budget *= rig.random.pick({4U, 8U});
      // Each combination of the three comes four times.
      const uint64_t troubles = seed % 7 + 1;
      for (uint32_t i = (troubles & 1) != 0 ? rig.random.between(16, 24) : 0; i != 0; --i) {
        rig.flood(10 + i % 4, hung_domain);
      }
      for (uint32_t i = (troubles & 2) != 0 ? rig.random.between(16, 20) : 0; i != 0; --i) {
        rig.read_nothing(20 + i % 3);
      }
      for (uint32_t i = (troubles & 4) != 0 ? rig.random.between(10, 16) : 0; i != 0; --i) {
        rig.greedy.push_back(&rig.flood(30, healthy_domain));
      }
      BOOST_TEST(rig.server().counter("pool_waits") != 0U);

      ScriptedPeer& polite = rig.join(2);
      for (int i = 0; i < 3; ++i) {
        BOOST_TEST((rig.time_call(polite, 8192) <= longest_delay));
        BOOST_TEST((rig.time_call(polite, transfer) <= 2 * longest_delay));
      }
      BOOST_TEST(rig.greedy.empty() == (rig.greedy_calls == 0));
    }
  }
}

/// One connection has sent a long queue of calls, and another a single call right behind them.
struct LongQueue : Fixture {
  static constexpr uint32_t length = 100;

  LongQueue() {
    options.shards = 1;
    extend = [this](Program& program) {
      program.add(storage_call, {.handler = [this](Call call) { begun.push_back(std::move(call)); },
                                 .max_results = 0,
                                 .idempotent = true});
    };
    greedy = &connect_from(1);
    polite = &connect_from(2);
    for (uint32_t i = 0; greedy->credits < length; ++i) {
      BOOST_REQUIRE(i < 1000);
      greedy->exchange(call_to(0));
    }
    server().shard().hold(true);
    for (uint32_t i = 0; i < length; ++i) {
      greedy->put(call_to(storage_call, words({i})));
    }
    scheduler.settle();
    polite->put(call_to(storage_call, words({length})));
    scheduler.settle();
    server().shard().hold(false);
  }

  ~LongQueue() {
    begun.clear();
    restart();
  }

  std::vector<uint32_t> order() const {
    std::vector<uint32_t> numbers;
    for (const Call& call : begun) {
      xdr::Decoder(call.arguments())(numbers.emplace_back());
    }
    return numbers;
  }

  ScriptedPeer* greedy = nullptr;
  ScriptedPeer* polite = nullptr;
  std::vector<Call> begun;
};

BOOST_FIXTURE_TEST_CASE(a_long_queue_begins_in_order_and_lets_another_connection_pass, LongQueue) {
  scheduler.settle();
  std::vector<uint32_t> numbers = order();
  BOOST_REQUIRE(numbers.size() == length + 1);
  const auto other = std::ranges::find(numbers, length);
  const std::ptrdiff_t place = other - numbers.begin();
  BOOST_TEST(place < length / 2);
  numbers.erase(other);
  BOOST_TEST(std::ranges::is_sorted(numbers));
}

BOOST_FIXTURE_TEST_CASE(what_is_left_of_a_long_queue_goes_with_its_connection, LongQueue) {
  scheduler.run_until([&] { return begun.size() > 20; });
  begun.front().peer().close("for the test");
  scheduler.settle();
  BOOST_TEST(begun.size() < length / 2);
}

BOOST_FIXTURE_TEST_CASE(a_small_call_finds_room_however_many_hosts_hold_the_pool, Neighbourhood) {
  for (uint32_t host = 10; host < 50; ++host) {
    read_nothing(host);
  }
  BOOST_TEST(server().counter("pool_bytes") > options.pool_budget / 8 * 7);
  BOOST_TEST((time_call(join(2), 8192) <= longest_delay));
}

BOOST_FIXTURE_TEST_CASE(a_hung_domain_holds_up_no_other_on_the_same_connection, Neighbourhood) {
  flood(1, hung_domain);
  ScriptedPeer& peer = join(1);
  for (uint32_t i = 1; i < depth; ++i) {
    ask(peer, hung_domain, transfer);
  }
  BOOST_TEST((time_call(peer, transfer) <= longest_delay));
  BOOST_TEST(server().counter("pool_waits") >= depth - 2);
}

BOOST_FIXTURE_TEST_CASE(hosts_that_fill_a_domain_leave_room_for_a_newcomer_to_it, Neighbourhood) {
  for (uint32_t host = 10; host < 13; ++host) {
    flood(host, hung_domain);
  }
  const size_t before = on_disk.size();
  BOOST_TEST(before < 3 * depth);
  ask(join(2), hung_domain, transfer);
  scheduler.settle();
  BOOST_TEST(on_disk.size() == before + 1);
}

BOOST_FIXTURE_TEST_CASE(a_stuck_domain_is_logged_once_as_it_comes_and_goes, Neighbourhood) {
  options.shards = 2;
  const auto lines_with = [&](std::string_view text) {
    return std::ranges::count_if(
        log_lines, [&](const std::string& line) { return line.find(text) != line.npos; });
  };
  flood(1, hung_domain);
  flood(2, hung_domain).destroy();
  scheduler.run_for(options.stuck_timeout - 1ms);
  BOOST_TEST(server().counter("stuck_domains") == 0U);
  scheduler.run_for(1min);
  BOOST_TEST(server().counter("stuck_domains") == 1U);
  while (!on_disk.empty()) {
    on_disk.extract(on_disk.begin()).mapped().reply();
    scheduler.settle();
  }
  scheduler.run_for(2s);
  BOOST_TEST(server().counter("stuck_domains") == 0U);
  BOOST_TEST(lines_with("the disk is stuck: WORK has had no answer for 1") == 1);
  server().audit();
}

BOOST_FIXTURE_TEST_CASE(late_replies_wait_their_turn_for_registered_memory, Neighbourhood) {
  options.pool_budget = 4 * size_t{transfer};
  options.pool_low_watermark = 0;
  service.hold_all();
  const Data event = pattern(transfer - 100);
  const std::array peers{&join(1), &join(2)};
  std::vector<Message> calls;
  for (ScriptedPeer* const peer : peers) {
    for (uint32_t i = 0; i < depth; ++i) {
      Message& call = calls.emplace_back(call_to(mirror.number, items({})));
      call.reply = peer->sink({transfer});
      peer->put(call);
    }
  }
  scheduler.run_for(10s);
  BOOST_TEST(service.held.size() == 2 * depth);
  BOOST_TEST(server().counter("pool_bytes") == 0U);

  peers[1]->own_end().stall(true);
  for (Service::Held& held : service.held) {
    held.results.tail = {event};
  }
  service.answer_all();
  BOOST_TEST(peers[0]->drain().size() == depth);
  const Data results = items({}, {}, event);
  for (const Message& call : std::span(calls).first(depth)) {
    const Data expected = rpc_reply(call.xid, 0) + results;
    Data written = peers[0]->contents(call.reply.value_or(Chunk{}));
    written.resize(expected.size());
    BOOST_TEST((written == expected));
  }
  // The other's replies are still waiting when its connection goes.
  peers[1]->destroy();
  scheduler.run_for(1min);
  server().audit();
}

BOOST_FIXTURE_TEST_CASE(a_late_reply_that_others_overtake_is_not_lost_to_its_session, World) {
  Service service;
  service.hold_all();
  TwoPaths world(scheduler);
  world.options.pool_low_watermark = 0;
  world.options.transport.credits = 4;
  world.start(service.program());
  BOOST_TEST_REQUIRE(world.becomes_whole());
  const Data event = pattern(100'000);
  std::optional<size_t> received;
  world.session->call_async(
      stamp, {},
      [&](const Result<Items>& result) { received = result ? result->tail.bytes.size() : 0; },
      {.timeout = 1h});
  scheduler.run_for(10s);

  // Without its helpers the pool cannot grow, while heartbeats go on.
  scheduler.helpers().hold(true);
  service.held.at(0).results.tail = {event};
  service.answer();
  scheduler.run_for(20s);
  BOOST_TEST(!received.has_value());
  for (const size_t path : {0, 1}) {
    std::ranges::for_each(world.server_ends(path), &Probe::sever);
  }
  scheduler.settle();
  scheduler.helpers().hold(false);
  scheduler.run_for(1min);
  BOOST_TEST(service.runs == 1U);
  BOOST_TEST(received.value_or(0) == event.size());
}

BOOST_FIXTURE_TEST_CASE(the_reply_cache_empties_at_rest, Neighbourhood) {
  join(1).exchange(call_to(stamp.number, items({})));
  scheduler.run_for(options.reply_cache_lifetime - 1s);
  BOOST_TEST(server().counter("reply_cache_bytes") != 0U);
  scheduler.run_for(10s);
  BOOST_TEST(server().counter("reply_cache_bytes") == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim
