// When memory is registered, by counting: in a server whose pool is full, and in a client.
#include <boost/test/unit_test.hpp>

#include "runtime/memory/mapping.h"
#include "tests/xprt/rdma/fixture.h"

namespace rdmarpc::sim {
namespace {

using namespace std::chrono_literals;

/// Hosts whose calls reserve pool memory, and are held until the test answers them.
struct Crowd : Fixture {
  static constexpr uint32_t credits = 16;

  explicit Crowd(MemoryRules rules = MemoryRules::roce) : Fixture(rules) {
    options.shards = 8;
    options.transport.credits = credits;
    peer_receives = credits + 2;
    // A call that has begun its reply keeps its block while it is held.
    service.holds = [](Call& call, const Items&) { return !call.buffer(4).empty(); };
  }

  void join(uint32_t count) {
    while (peers.size() < count) {
      ScriptedPeer& peer =
          *peers.emplace_back(&connect_from(static_cast<uint32_t>(peers.size() + 1)));
      while (peer.credits < credits) {
        peer.exchange(call_to(0));
      }
    }
  }

  static void ask(ScriptedPeer& peer, uint32_t room) {
    Message call = call_to(mirror.number, items({}));
    call.reply = {{1, room, 0}};
    peer.put(call);
  }

  void fill(std::initializer_list<uint32_t> rooms) {
    for (ScriptedPeer* const peer : peers) {
      for (uint32_t i = 0; i < credits; ++i) {
        ask(*peer, random.pick(rooms));
      }
    }
    scheduler.settle();
  }

  /// Answers calls in any order. Each host replaces those of its own.
  void churn(unsigned calls, std::initializer_list<uint32_t> rooms) {
    while (calls-- != 0) {
      BOOST_REQUIRE(!service.held.empty());
      service.answer(random.below(service.held.size()));
      scheduler.settle();
      for (ScriptedPeer* const peer : peers) {
        for (; !peer->inbox.empty(); peer->inbox.pop_front()) {
          ask(*peer, random.pick(rooms));
        }
      }
      scheduler.settle();
    }
  }

  void finish() {
    while (!service.held.empty()) {
      service.answer_all();
      scheduler.run_for(10ms);
    }
    server().audit();
  }

  uint64_t registrations() const { return server_fabric.counters().registrations; }

  Random random{1};
  std::vector<ScriptedPeer*> peers;
};

BOOST_AUTO_TEST_SUITE(server_registration)

BOOST_AUTO_TEST_CASE(eight_shards_share_a_full_pool_and_register_nothing) {
  const auto run = [](size_t budget, std::initializer_list<uint32_t> rooms) {
    BOOST_TEST_INFO_SCOPE("a budget of " << budget << " and " << rooms.size() << " sizes");
    Crowd crowd;
    crowd.options.pool_budget = budget;
    crowd.join(48);
    crowd.fill(rooms);
    crowd.churn(600, rooms);
    const uint64_t registrations = crowd.registrations();
    const uint64_t waits = crowd.server().counter("pool_waits");
    crowd.churn(600, rooms);
    BOOST_TEST(crowd.registrations() == registrations);
    BOOST_TEST(crowd.server().counter("pool_waits") > waits + 300);
    BOOST_TEST(crowd.server().counter("pool_bytes") > budget / 4 * 3);
    BOOST_TEST(crowd.server().counter("pool_bytes") <= budget);
    crowd.finish();
  };
  // The first is what 8 MiB of locked memory leave.
  run(4779 << 10, {1 << 20});
  run(size_t{256} << 20, {1 << 20});
  run(size_t{256} << 20, {1 << 20, 1 << 20, 1 << 20, 256 << 10, 8192});
}

BOOST_FIXTURE_TEST_CASE(a_large_pool_is_a_few_aligned_arenas_which_go_at_rest, Crowd) {
  options.pool_budget = size_t{256} << 20;
  join(8);
  std::vector<Bytes> arenas;
  server_fabric.on_registration = [&](Bytes memory) { arenas.push_back(memory); };
  fill({1 << 20});
  server_fabric.on_registration = {};
  BOOST_TEST(service.held.size() == 128U);
  BOOST_TEST(arenas.size() <= 128U / 11 + 8);
  for (const Bytes arena : arenas) {
    BOOST_TEST(reinterpret_cast<uintptr_t>(arena.data()) % huge_page_size == 0U);
    BOOST_TEST(arena.size() == 6 * huge_page_size);
  }
  finish();

  // A trickle of calls on every shard must not keep the arenas that its slabs happen to lie in.
  for (int second = 0; second < 12; ++second) {
    for (ScriptedPeer* const peer : peers) {
      ask(*peer, 1 << 20);
    }
    scheduler.run_for(1s);
    finish();
    scheduler.run_for(1s);
  }
  BOOST_TEST(server().counter("pool_bytes") <= 12 * huge_page_size);
  scheduler.run_for(10s);
  BOOST_TEST(server().counter("pool_bytes") <= options.pool_budget / 20);
}

BOOST_FIXTURE_TEST_CASE(calls_that_never_end_cannot_keep_the_gaps_between_them_from_others, Crowd) {
  options.shards = 1;
  options.pool_budget = size_t{40} << 20;
  join(24);
  fill({128 << 10});
  while (service.held.size() > 200) {
    for (size_t i = 0; i < service.held.size(); i += 2) {
      service.answer(i);
    }
    scheduler.settle();
  }
  const size_t held = service.held.size();
  BOOST_TEST(server().counter("pool_bytes") <= options.pool_budget);
  for (uint32_t host = 100; host < 104; ++host) {
    ask(connect_from(host), 1 << 20);
  }
  scheduler.run_for(5ms);
  BOOST_TEST(service.held.size() == held + 4);
  BOOST_TEST(server().counter("pool_bytes") > options.pool_budget);
  finish();
}

BOOST_FIXTURE_TEST_CASE(a_device_that_refuses_an_arena_still_gets_a_slab, Crowd) {
  options.pool_budget = size_t{256} << 20;
  server_fabric.device().lockable = 4 << 20;
  ScriptedPeer& peer = connect();
  BOOST_TEST(peer.exchange(store_call(peer, 1 << 20)).type == rdma_msg);
  BOOST_TEST(server().counter("pool_bytes") == (1U << 20) + page_size);
}

BOOST_AUTO_TEST_CASE(on_an_iwarp_device_no_peer_gets_memory_that_another_could_write) {
  Crowd crowd(MemoryRules::iwarp_device);
  crowd.options.pool_budget = 4 << 20;
  std::vector<bool> was_clean;
  crowd.extend = [&](Program& program) {
    program.add(30, {.handler = [&](Call call) {
                  const std::span<std::byte> memory = call.buffer(1 << 20);
                  was_clean.push_back(copy_of(memory) == Data(1 << 20));
                  call.reply();
                }});
  };
  crowd.join(8);
  for (size_t i = 0; i + 1 < crowd.peers.size(); i += 2) {
    ScriptedPeer& writer = *crowd.peers[i];
    ScriptedPeer& next = *crowd.peers[i + 1];
    writer.exchange(store_call(writer, 1 << 20));
    Message look = call_to(30);
    look.reply = {{1, (1 << 20) + 1024, 0}};
    next.exchange(look);
  }
  BOOST_TEST(was_clean == std::vector<bool>(4, true));
}

BOOST_AUTO_TEST_SUITE_END()

struct Windowed : Fixture {
  Windowed() : Fixture(MemoryRules::roce) {
    client_fabric.device().limits.has_windows = true;
    client_options.transport.max_payload = 32 << 10;
    client_options.transport.credits = 8;
  }
  ~Windowed() {
    service.held.clear();
    client_.reset();
  }

  SteppedClient& client() {
    if (!client_) {
      server();
      client_.emplace(scheduler, client_fabric, address, client_options, service.program());
    }
    return *client_;
  }

  /// Makes calls of every kind at once: with a Write chunk, a Read chunk, both, and long ones.
  void call_all_kinds() {
    unsigned right = 0;
    const auto mirror_back = [&](const Items& sent) {
      client().call_async(mirror, sent, [&right, sent](const Result<Items>& got) {
        right += got && copy_of(got->first.bytes) == copy_of(sent.first.bytes) &&
                 copy_of(got->second.bytes) == copy_of(sent.second.bytes) &&
                 copy_of(got->tail.bytes) == copy_of(sent.tail.bytes);
      });
    };
    client().call_async(fetch, 9001, [&](const Result<xdr::Bulk>& got) {
      right += got && copy_of(got->bytes) == pattern(9001);
    });
    client().call_async(store, {data},
                        [&](const Result<uint32_t>& got) { right += got && *got == data.size(); });
    mirror_back({{data}, 7, {Bytes(data).subspan(3, 5001)}});
    mirror_back({.first = {Bytes(data).first(5)}, .tail = {data}});
    scheduler.settle();
    BOOST_TEST(right == 4U);
  }

  const FabricCounters& counters() const { return client_fabric.counters(); }

  const Data data = pattern(10'002, 5);
  ClientOptions client_options;
  std::optional<SteppedClient> client_;
};

BOOST_FIXTURE_TEST_SUITE(client_registration, Windowed)

BOOST_AUTO_TEST_CASE(a_steady_client_registers_nothing) {
  server().shard().set_slowness(1000);
  for (int i = 0; i < 10; ++i) {
    call_all_kinds();
  }
  const FabricCounters before = counters();
  for (int i = 0; i < 20; ++i) {
    call_all_kinds();
    scheduler.run_for(500ms);
  }
  BOOST_TEST(counters().registrations == before.registrations);
  BOOST_TEST(counters().exposures == 0U);
  BOOST_TEST(counters().binds == before.binds + uint64_t{20} * 9);
  client().audit();

  scheduler.run_for(5s);
  BOOST_TEST(counters().windows == 0U);
  call_all_kinds();
}

BOOST_AUTO_TEST_CASE(without_windows_or_against_the_option_each_chunk_is_exposed) {
  for (const bool by_option : {false, true}) {
    client_fabric.device().limits.has_windows = by_option;
    client_options.transport.memory_windows = !by_option;
    const uint64_t before = counters().exposures;
    call_all_kinds();
    BOOST_TEST(counters().exposures == before + 9);
    client_.reset();
  }
  BOOST_TEST(counters().binds + server().counter("remote_invalidations") == 0U);
}

BOOST_AUTO_TEST_CASE(the_server_closes_a_sole_window_and_the_client_any_other) {
  call_all_kinds();
  BOOST_TEST(server().counter("remote_invalidations") == 2U);
  BOOST_TEST(counters().local_invalidations == 7U);
  client_.reset();
  client_options.transport.remote_invalidation = false;
  call_all_kinds();
  BOOST_TEST(server().counter("remote_invalidations") == 2U);
  BOOST_TEST(counters().local_invalidations == 7U + 9);
}

BOOST_AUTO_TEST_CASE(a_result_keeps_its_bytes_through_other_calls_and_past_its_client) {
  std::vector<Result<Items>> results;
  results.reserve(300);
  for (size_t i = 0; i < 300; ++i) {
    Procedure<Items, Items> procedure = mirror;
    procedure.max_results = {16, 5000};
    results.push_back(client().call(procedure, {{Bytes(data).subspan(i, 5000)}}));
  }
  scheduler.settle();
  BOOST_TEST(counters().windows < 270U);
  scheduler.run_for(5s);
  BOOST_TEST(counters().windows == 0U);
  results.push_back(client().call(mirror, {{Bytes(data).subspan(300, 5000)}}));
  client_.reset();
  BOOST_TEST(counters().regions == 0U);
  for (size_t i = 0; i < results.size(); ++i) {
    BOOST_TEST((copy_of(results[i]->first.bytes) == copy_of(Bytes(data).subspan(i, 5000))));
  }
}

BOOST_AUTO_TEST_CASE(calls_take_turns_at_scarce_memory_and_fail_only_if_none_fits) {
  client_options.transport.credits = 4;
  BOOST_REQUIRE(client().call(store, {}));
  const size_t contexts = counters().registered_bytes;
  client_fabric.device().lockable = contexts + (100 << 10);
  for (int i = 0; i < 5; ++i) {
    call_all_kinds();
  }
  scheduler.run_for(5s);
  client_fabric.device().lockable = contexts;
  BOOST_TEST((client().call(store, {data}).status().code == Code::cannot_send));
  BOOST_TEST(client().call(store, {}).status().ok());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim
