// Every suite on the memory fabric trusts it to notice a broken rule. This breaks each one.
#include <boost/test/unit_test.hpp>

#include "rdmarpc/error.h"
#include "runtime/memory/mapping.h"
#include "tests/xprt/fabric/memory/end.h"
#include "tests/xprt/fabric/memory/memory_fabric.h"

namespace rdmarpc::sim {
namespace {

using fabric::Opcode;
using fabric::Sge;
using Access = fabric::RemoteRegion::Access;
using Use = MemoryDomain::Use;

struct Connected {
  static Device small_device() {
    Device device = Device::with(MemoryRules::iwarp_device);
    device.limits.read_depth = 1;
    device.limits.has_windows = true;
    return device;
  }

  Connected() {
    a.open(loop, {3, 2});
    a->start({});
    scheduler.settle();
    b.emplace(requests.take());
    b->open(loop, {3, 2});
    (*b)->start({});
    scheduler.settle();
    sge = a.buffer(pattern(64));
  }

  void expect(const char* words) {
    scheduler.settle();
    const std::string found = scheduler.take_violations();
    BOOST_TEST(found.find(words) != std::string::npos, words << " is not in: " << found);
  }

  bool access(Opcode opcode, const fabric::RemoteRegion& region, uint64_t skip = 0) {
    return a.post({.opcode = opcode,
                   .sges = {&sge, 1},
                   .rkey = region.rkey(),
                   .offset = region.offset() + skip});
  }

  Scheduler scheduler{1};
  Switch network{scheduler};
  MemoryFabric host{network, small_device()};
  SteppedLoop loop{scheduler};
  Requests requests;
  std::unique_ptr<fabric::Listener> listener =
      host.listen(loop, *Address::parse("127.0.0.1"), 1, {}, requests);
  Data remote = pattern(64);
  End a{host.dial(listener->address(), {}, {})};
  std::optional<End> b;
  Sge sge{};
};

BOOST_FIXTURE_TEST_SUITE(strictness, Connected)

BOOST_AUTO_TEST_CASE(unsignalled_requests_keep_their_slots) {
  const fabric::RemoteRegion& region = b->expose(remote, Access::remote_write);
  for (int i = 0; i < 3; ++i) {
    access(Opcode::write, region);
    scheduler.settle();
  }
  expect("can never drain");
}

BOOST_AUTO_TEST_CASE(windows_out_of_turn) {
  a.bind(sge, Access::remote_read);
  expect("not registered for windows");
  const Sge memory = a.buffer(remote, Use::windows);
  const End::Opening first = a.bind(memory, Access::remote_read);
  scheduler.settle();
  const End::Opening second = a.bind(memory, Access::remote_read, first.window);
  expect("aimed before it was closed");
  a.windows.erase(a.windows.begin());
  expect("destroyed while it was in use");
  for (int i = 0; i < 2; ++i) {
    a.post({.opcode = Opcode::invalidate, .rkey = second.address.rkey});
  }
  expect("invalidated twice");
}

BOOST_AUTO_TEST_CASE(overfull_queues) {
  for (uint32_t i = 0; i < 4; ++i) {
    BOOST_TEST(a.send(remote) == (i < 3));
  }
  expect("send queue is overfull");
  for (uint32_t i = 0; i < 3; ++i) {
    BOOST_TEST(b->receive(i, b->buffer(remote)) == (i < 2));
  }
  expect("receive queue is overfull");
}

BOOST_AUTO_TEST_CASE(limits_of_a_request) {
  const std::array two{sge, sge};
  a.post({.opcode = Opcode::read, .signalled = true, .sges = two});
  expect("too many SGEs");
  const Sge large = a.buffer(pattern(129));
  a.post({.signalled = true, .inlined = true, .sges = {&large, 1}});
  expect("inline request is too long");
  a.post({.opcode = Opcode::send_invalidate,
          .signalled = true,
          .inlined = true,
          .sges = {&sge, 1},
          .rkey = 1});
  expect("no plain Send");
  const fabric::RemoteRegion& region = b->expose(remote, Access::remote_read);
  access(Opcode::read, region);
  access(Opcode::read, region);
  expect("too many Reads");
}

BOOST_AUTO_TEST_CASE(an_empty_write_to_rkey_0) {
  a.post({.opcode = Opcode::write});
  expect("names rkey 0");
}

BOOST_AUTO_TEST_CASE(the_passive_side_speaking_first) {
  a.receive(0, sge);
  b->send(remote);
  expect("spoke first");
}

BOOST_AUTO_TEST_CASE(a_send_with_no_receive) {
  a.send(remote);
  expect("no Receive");
}

BOOST_AUTO_TEST_CASE(a_send_with_a_small_receive) {
  b->receive(0, b->buffer(pattern(63)));
  a.send(remote);
  expect("larger than its Receive");
}

BOOST_AUTO_TEST_CASE(a_peer_that_misbehaves_only_loses_its_connection) {
  host.device().misbehaves = true;
  a.send(remote);
  scheduler.settle();
  BOOST_TEST(scheduler.take_violations().empty());
  BOOST_TEST((a.close_was_fault && b->close_was_fault));
}

BOOST_AUTO_TEST_CASE(outside_a_remote_region) {
  access(Opcode::write, b->expose(remote, Access::remote_write), 1);
  expect("outside its remote region");
}

BOOST_AUTO_TEST_CASE(without_the_right_to_a_remote_region) {
  access(Opcode::write, b->expose(remote, Access::remote_read));
  expect("lacked the right");
}

BOOST_AUTO_TEST_CASE(a_remote_region_that_is_gone) {
  access(Opcode::read, b->expose(remote, Access::remote_read));
  b->remote_regions.clear();
  expect("named no remote region");
}

BOOST_AUTO_TEST_CASE(local_buffers_need_their_region) {
  a.receive(0, {sge.data + 1, sge.size, sge.key});
  expect("outside its region");
  a.receive(0, b->buffer(remote));
  expect("of no region in the endpoint's domain");
  sge = a.buffer(remote, Use::messages);
  access(Opcode::read, b->expose(remote, Access::remote_read));
  expect("not registered for bulk use");
}

BOOST_AUTO_TEST_CASE(a_sink_never_serves_two_connections) {
  const auto region = (*b)->domain()->register_memory({sge.data + 8, 8}, Use::messages);
  expect("serves two connections");
}

BOOST_AUTO_TEST_CASE(a_buffer_is_the_devices_until_its_completion) {
  access(Opcode::write, b->expose(remote, Access::remote_write));
  scheduler.settle();
  sge.data[5] ^= std::byte{1};
  a.destroy();
  expect("changed or reused while posted");
}

BOOST_AUTO_TEST_CASE(a_buffer_posted_twice) {
  sge = b->buffer(remote);
  b->receive(0, sge);
  b->receive(1, sge);
  a.send(remote);
  expect("changed or reused while posted");
}

BOOST_AUTO_TEST_CASE(deregistered_while_posted) {
  auto region = a->domain()->register_memory(remote, Use::messages);
  a.receive(0, {remote.data(), 64, region->key()});
  region.reset();
  expect("deregistered while work was posted");
}

BOOST_AUTO_TEST_CASE(unmapped_while_registered) {
  std::optional<Mapping> mapping(std::in_place, 4096, a->domain().get(), Use::messages);
  auto region = mapping->take_region();
  mapping.reset();
  region.reset();
  expect("unmapped while it was registered");
}

BOOST_AUTO_TEST_CASE(threads_are_kept_apart) {
  loop.post([this] { a.buffer(remote); });
  expect("registering memory blocks");
  scheduler.offload([this] { a.receive(0, sge); });
  expect("on its loop");
  loop.post([this] { a.destroy(); });
  expect("destroying an endpoint blocks");
}

BOOST_AUTO_TEST_CASE(the_life_cycle_is_kept) {
  a->start({});
  expect("start() follows attach()");
  auto region = a->expose(remote, Access::remote_read);
  a.destroy();
  expect("before its remote regions");
  End early(host.dial(listener->address(), {}, {}));
  early.open(loop, {2, 2});
  early.send(remote);
  expect("before established()");
}

BOOST_AUTO_TEST_CASE(faults_strike) {
  host.device().faults = {.open = 1, .registration = 1, .expose = 1, .post = 1};
  BOOST_CHECK_THROW(host.dial(listener->address(), {}, {})->open(loop, {2, 2}), Error);
  BOOST_CHECK_THROW(a.buffer(remote), Error);
  BOOST_CHECK_THROW(a.expose(remote, Access::remote_read), Error);
  BOOST_TEST(!a.receive(0, sge));
  BOOST_TEST(host.counters().faults == 4U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim
