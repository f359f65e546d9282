// What a steady call costs the server, by counting. This replaces operator new and the locks, so
// it is a program of its own.
#include <dlfcn.h>
#include <pthread.h>

#include <boost/test/unit_test.hpp>
#include <cstdlib>

#include "tests/xprt/rdma/fixture.h"

namespace {

// Told of every allocation and every lock, while set.
void (*on_allocation)() = nullptr;
void (*on_lock)() = nullptr;

template <class Lock>
int count_and_lock(const char* name, Lock* lock) {
  if (on_lock != nullptr) {
    on_lock();
  }
  return reinterpret_cast<int (*)(Lock*)>(dlsym(RTLD_NEXT, name))(lock);
}

}  // namespace

// Kept out of line, or g++ takes the free() for a mismatch.
[[gnu::noinline]] void* operator new(size_t size, const std::nothrow_t&) noexcept {
  if (on_allocation != nullptr) {
    on_allocation();
  }
  return std::malloc(size != 0 ? size : 1);
}
[[gnu::noinline]] void* operator new(size_t size) {
  if (void* const memory = operator new(size, std::nothrow)) {
    return memory;
  }
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { std::free(memory); }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
extern "C" int pthread_mutex_lock(pthread_mutex_t* lock) { return count_and_lock(__func__, lock); }
extern "C" int pthread_rwlock_rdlock(pthread_rwlock_t* lock) {
  return count_and_lock(__func__, lock);
}
extern "C" int pthread_rwlock_wrlock(pthread_rwlock_t* lock) {
  return count_and_lock(__func__, lock);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace rdmarpc::sim {
namespace {

using MakeCall = Message (*)(ScriptedPeer&);

const std::map<std::string, MakeCall> kinds{
    {"NULL", [](ScriptedPeer&) { return call_to(0); }},
    {"inline", [](ScriptedPeer&) { return call_to(mirror.number, items(pattern(2000))); }},
    {"Read chunk", [](ScriptedPeer& peer) { return store_call(peer, 20'000); }},
    {"Write chunk", [](ScriptedPeer& peer) { return fetch_call(peer, 20'000); }},
};

struct Meter : Fixture {
  explicit Meter(MemoryRules rules = MemoryRules::roce) : Fixture(rules), peer(connect()) {
    active = this;
    on_allocation = [] { active->allocations += active->in_server() ? 1 : 0; };
    on_lock = [] { active->locks += active->in_server() ? 1 : 0; };
  }
  ~Meter() { on_allocation = on_lock = nullptr; }

  bool in_server() { return server().is_running_a_shard() && !network.posting; }

  /// Keeps `depth` calls in flight, as far as credits allow, until `count` are answered.
  void run(const Message& call, uint32_t depth, uint32_t count) {
    const Data bytes = call.encode();
    for (uint32_t sent = 0, answered = 0; answered < count; ++answered) {
      for (; sent < count && sent - answered < std::clamp(peer.credits, 1U, depth); ++sent) {
        peer.put(bytes);
      }
      BOOST_REQUIRE(scheduler.run_until([&] { return !peer.inbox.empty(); }));
      const Message reply = Message::parse(peer.inbox.front());
      peer.inbox.pop_front();
      peer.credits = reply.credits;
      BOOST_REQUIRE(reply.type == rdma_msg && word_at(reply.payload, 5) == 0);
    }
    scheduler.settle();
  }

  static inline Meter* active = nullptr;
  ScriptedPeer& peer;
  size_t allocations = 0;
  size_t locks = 0;
};

BOOST_AUTO_TEST_CASE(a_steady_call_allocates_registers_and_locks_nothing) {
  for (const MemoryRules rules :
       {MemoryRules::roce, MemoryRules::iwarp_device, MemoryRules::unregistered}) {
    for (const auto& [name, make_call] : kinds) {
      BOOST_TEST_INFO_SCOPE(name << " under rules " << static_cast<int>(rules));
      Meter meter(rules);
      const Message call = make_call(meter.peer);
      // Slowed, so that the warm-up reaches the most calls that the server can hold.
      meter.server().shard().set_slowness(1000);
      meter.run(call, 16, 1000);
      BOOST_TEST(std::exchange(meter.allocations, 0) != 0U);
      meter.locks = 0;
      const uint64_t registrations = meter.server_fabric.counters().registrations;
      meter.server().shard().set_slowness(1);
      meter.run(call, 1, 300);
      meter.run(call, 4, 300);
      BOOST_TEST(meter.allocations == 0U);
      BOOST_TEST(meter.locks == 0U);
      BOOST_TEST(meter.server_fabric.counters().registrations == registrations);
    }
  }
}

BOOST_FIXTURE_TEST_CASE(the_meter_sees_the_locks_that_connecting_takes, Meter) {
  connect();
  scheduler.settle();
  BOOST_TEST(locks != 0U);
}

BOOST_FIXTURE_TEST_CASE(the_device_moves_bulk_data_to_and_from_the_handlers_own_view, Meter) {
  std::vector<fabric::Sge> moved;
  server_fabric.on_post = [&](const fabric::WorkRequest& request) {
    if (request.opcode == fabric::Opcode::read || request.opcode == fabric::Opcode::write) {
      moved.insert(moved.end(), request.sges.begin(), request.sges.end());
    }
  };
  for (const Message& call : {store_call(peer, 100'001), fetch_call(peer, 100'001)}) {
    moved.clear();
    run(call, 1, 1);
    BOOST_REQUIRE(moved.size() == 1U);
    BOOST_TEST((moved[0].data == service.bulk.data() && moved[0].size == 100'001));
  }

  // An argument that is returned leaves from where it landed.
  moved.clear();
  Message call = call_to(mirror.number, words({9000, 7, 0, 0}));
  call.add_read_chunk(call_header_size + 4, peer.source(pattern(9000)));
  call.writes = {peer.sink({9000})};
  run(call, 1, 1);
  BOOST_REQUIRE(moved.size() == 2U);
  BOOST_TEST((moved[0].data == moved[1].data));
  server_fabric.on_post = {};
}

BOOST_AUTO_TEST_CASE(a_reply_takes_one_doorbell_and_a_busy_server_shares_it) {
  for (const auto& [name, make_call] : kinds) {
    BOOST_TEST_INFO_SCOPE(name);
    Meter meter;
    const Message call = make_call(meter.peer);
    const FabricCounters& counters = meter.server_fabric.counters();
    meter.run(call, 1, 200);
    // Pulling a Read chunk takes one more.
    BOOST_TEST(counters.send_doorbells == (call.reads.empty() ? 200U : 400U));
    if (name == "NULL") {
      BOOST_TEST(counters.signalled <= 200U / 16);
    }

    // The server is the bottleneck: much arrives between its passes.
    meter.server().shard().set_slowness(1000);
    meter.run(call, 64, 500);
    const uint64_t before = counters.send_doorbells;
    meter.run(call, 64, 2000);
    const double per_reply = static_cast<double>(counters.send_doorbells - before) / 2000;
    BOOST_TEST_MESSAGE(name << ": " << per_reply << " doorbells a reply at depth 64");
    BOOST_TEST(per_reply < 0.25);
  }
}

}  // namespace
}  // namespace rdmarpc::sim
