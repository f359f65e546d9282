// What fabric.h promises, held against every fabric: the one in memory under each of its memory
// rules, and our own iWARP. With RDMARPC_TEST_URL=rdma://ADDRESS, against that device instead.
#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <cstdlib>

#include "rdmarpc/error.h"
#include "tests/xprt/fabric/memory/end.h"
#include "tests/xprt/fabric/memory/memory_fabric.h"

namespace rdmarpc::sim {
namespace {

using namespace std::chrono_literals;
using fabric::Opcode;
using fabric::Sge;
using fabric::WorkRequest;
using Access = fabric::RemoteRegion::Access;

Data contents(const Sge& sge) { return copy_of({sge.data, sge.size}); }

Sge part(const Sge& whole, uint32_t start, uint32_t size) {
  return {whole.data + start, size, whole.key};
}

// InfiniBand pads private data with zeros.
bool starts_with(Bytes bytes, Bytes prefix) {
  return bytes.size() >= prefix.size() && std::ranges::equal(bytes.first(prefix.size()), prefix);
}

std::optional<Url> device_url() {
  const char* const text = std::getenv("RDMARPC_TEST_URL");
  const auto url = text != nullptr ? std::optional(Url::parse(text)) : std::nullopt;
  return url && url->scheme == "rdma" ? url : std::nullopt;
}

/// A listener and the two ends of a connection, all on one loop.
class Rig {
 public:
  explicit Rig(MemoryRules rules) : simulated_(true), loop_(scheduler_.loop_options()) {
    Device device = Device::with(rules);
    device.misbehaves = true;
    device.limits.has_windows = rules == MemoryRules::roce;
    scheduler_.add(loop_);
    listen(std::make_shared<MemoryFabric>(network_, device), "127.0.0.1");
  }
  Rig(std::shared_ptr<fabric::Fabric> real, const std::string& address) {
    listen(std::move(real), address);
  }

  void finish() {
    for (std::optional<End>* end : {&client, &server}) {
      BOOST_TEST(!(*end && (*end)->misordered));
      end->reset();
    }
    requests.waiting.clear();
    listener.reset();
    host.reset();
    BOOST_TEST(scheduler_.take_violations() == "");
  }

  Loop& loop() { return loop_; }

  bool wait(const std::function<bool()>& done) {
    if (simulated_) {
      return scheduler_.run_until(done);
    }
    const TimePoint end = Clock::now() + 20s;
    while (!done() && Clock::now() < end) {
      loop_.run_once(100ms);
    }
    return done();
  }

  void dial(const Address& address, Bytes private_data = {}, fabric::QueueSizes sizes = {16, 16}) {
    client.emplace(host->dial(address, {}, {}));
    client->open(loop_, sizes);
    (*client)->start(private_data);
  }

  void request(Bytes private_data = {}, fabric::QueueSizes sizes = {16, 16}) {
    dial(listener->address(), private_data, sizes);
    BOOST_REQUIRE(wait([&] { return !requests.waiting.empty(); }));
    server.emplace(requests.take());
  }

  /// On iWARP the active side speaks first, so this ends with a Send that both sides forget.
  void accept(Bytes private_data = {}, fabric::QueueSizes sizes = {16, 16}) {
    server->open(loop_, sizes);
    BOOST_REQUIRE(server->receive(0, server->buffer(Data(8))));
    (*server)->start(private_data);
    BOOST_REQUIRE(wait([&] { return client->is_established; }));
    BOOST_REQUIRE(client->send(pattern(8)));
    BOOST_REQUIRE(wait([&] { return !server->receipts.empty() && !client->completions.empty(); }));
    server->receipts.clear();
    client->completions.clear();
  }

  void connect(fabric::QueueSizes sizes = {16, 16}) {
    request({}, sizes);
    accept({}, sizes);
  }

  /// The server reads or writes all of `sge`.
  void access(Opcode opcode, const Sge& sge, uint32_t rkey, uint64_t offset) {
    BOOST_REQUIRE(server->post(
        {.opcode = opcode, .signalled = true, .sges = {&sge, 1}, .rkey = rkey, .offset = offset}));
  }

  void expect_refusal() {
    BOOST_REQUIRE(wait([&] { return client->close_reason.has_value(); }));
    BOOST_TEST(!client->is_established);
    BOOST_TEST(client->close_was_fault);
    BOOST_TEST(!client->close_reason->empty());
  }

  /// The side that notices calls it a fault. The other may see only a disconnect, and only once
  /// the first has let go.
  void expect_break(bool is_fault = true) {
    BOOST_REQUIRE(wait([&] { return client->close_reason || server->close_reason; }));
    End& first = client->close_reason ? *client : *server;
    first.destroy();
    BOOST_REQUIRE(wait([&] { return client->close_reason && server->close_reason; }));
    BOOST_TEST((!is_fault || client->close_was_fault || server->close_was_fault),
               *client->close_reason << "; " << *server->close_reason);
  }

 private:
  void listen(std::shared_ptr<fabric::Fabric> made, const std::string& address) {
    host = std::move(made);
    listener = host->listen(loop_, Address::parse(address).value(), 16, {}, requests);
  }

  bool simulated_ = false;
  Scheduler scheduler_{1};
  Switch network_{scheduler_};
  Loop loop_;

 public:
  /// For remote_regions, which it must outlive.
  Data memory;
  std::shared_ptr<fabric::Fabric> host;
  Requests requests;
  std::unique_ptr<fabric::Listener> listener;
  std::optional<End> client;
  std::optional<End> server;
};

void on_every_fabric(void (*test)(Rig&)) {
  const auto run = [test](const char* name, Rig&& rig) {
    BOOST_TEST_CONTEXT("on " << name) {
      test(rig);
      rig.finish();
    }
  };
  if (const std::optional<Url> url = device_url()) {
    run("the device", Rig(fabric::make_verbs_fabric(), url->host));
    return;
  }
  run("memory, as RoCE", Rig(MemoryRules::roce));
  run("memory, as an iWARP device", Rig(MemoryRules::iwarp_device));
  run("memory, unregistered", Rig(MemoryRules::unregistered));
  run("our iWARP", Rig(fabric::make_iwarp_fabric(), "127.0.0.1"));
}

#define CONTRACT(name)                                       \
  void name##_on(Rig& rig);                                  \
  BOOST_AUTO_TEST_CASE(name) { on_every_fabric(name##_on); } \
  void name##_on(Rig& rig)

BOOST_AUTO_TEST_SUITE(contract)

CONTRACT(a_handshake_carries_addresses_and_private_data) {
  BOOST_TEST(rig.listener->address().port() != 0);
  rig.request(pattern(56, 1), {9, 5});
  End& client = *rig.client;
  End& server = *rig.server;
  BOOST_TEST(starts_with(server->private_data(), pattern(56, 1)));
  rig.accept(pattern(8, 2), {9, 5});
  BOOST_TEST(starts_with(client->private_data(), pattern(8, 2)));
  BOOST_TEST(client->peer_address().to_string() == rig.listener->address().to_string());
  BOOST_TEST(server->local_address().to_string() == rig.listener->address().to_string());
  BOOST_TEST(server->peer_address().host() == client->local_address().host());
  for (const fabric::Limits& limits : {client->limits(), server->limits()}) {
    BOOST_TEST((limits.queues.send >= 1 && limits.queues.send <= 9));
    BOOST_TEST((limits.queues.receive >= 1 && limits.queues.receive <= 5));
    BOOST_TEST((limits.max_sge >= 1 && limits.max_read_sge >= 1));
  }
  BOOST_TEST(server->limits().read_depth >= 1U);
}

CONTRACT(a_port_has_one_listener) {
  BOOST_CHECK_THROW(rig.host->listen(rig.loop(), rig.listener->address(), 1, {}, rig.requests),
                    Error);
}

CONTRACT(dialling_a_closed_port_fails) {
  const Address address = rig.listener->address();
  rig.listener.reset();
  rig.dial(address);
  rig.expect_refusal();
}

CONTRACT(a_peer_that_is_not_allowed_is_never_requested) {
  rig.requests.allow = false;
  rig.dial(rig.listener->address());
  rig.expect_refusal();
  BOOST_TEST(rig.requests.waiting.empty());
}

CONTRACT(a_rejection_carries_private_data) {
  rig.request();
  (*rig.server)->reject(pattern(8));
  rig.server.reset();
  rig.expect_refusal();
  BOOST_TEST(starts_with((*rig.client)->private_data(), pattern(8)));
}

CONTRACT(a_request_destroyed_unopened_is_rejected) {
  rig.request();
  rig.server.reset();
  rig.expect_refusal();
}

CONTRACT(a_request_destroyed_unstarted_is_rejected) {
  rig.request();
  rig.server->open(rig.loop(), {4, 4});
  rig.server->receive(0, rig.server->buffer(Data(8)));
  rig.server.reset();
  rig.expect_refusal();
}

CONTRACT(a_request_outlives_its_listener) {
  rig.request();
  rig.listener.reset();
  rig.accept();
  BOOST_TEST(rig.server->is_established);
}

CONTRACT(sends_arrive_whole_and_in_order) {
  rig.connect();
  const std::array<uint32_t, 6> sizes{0, 1, 3, 4096, 70'001, 262'144};
  std::vector<Sge> sinks;
  for (const uint32_t size : sizes) {
    sinks.push_back(rig.server->buffer(Data(size + 1)));
    BOOST_REQUIRE(rig.server->receive(size, sinks.back()));
    BOOST_REQUIRE(rig.client->send(pattern(size, size), ~size));
  }
  BOOST_REQUIRE(rig.wait([&] {
    return rig.server->receipts.size() == sizes.size() &&
           rig.client->completions.size() == sizes.size();
  }));
  for (size_t i = 0; i < sizes.size(); ++i) {
    BOOST_TEST(rig.server->receipts[i].id == sizes[i]);
    BOOST_TEST(rig.server->receipts[i].size == sizes[i]);
    BOOST_TEST((contents(part(sinks[i], 0, sizes[i])) == pattern(sizes[i], sizes[i])));
    BOOST_TEST(rig.client->completions[i] == ~sizes[i]);
  }
}

CONTRACT(a_send_gathers_and_its_list_is_copied) {
  rig.connect();
  const uint32_t count = std::min((*rig.client)->limits().max_sge, 32U);
  const Sge source = rig.client->buffer(pattern(count * 7));
  const Sge sink = rig.server->buffer(Data(count * 7));
  std::vector<Sge> sges;
  sges.reserve(count);
  for (uint32_t i = 0; i < count; ++i) {
    sges.push_back(part(source, i * 7, 7));
  }
  rig.server->receive(0, sink);
  BOOST_REQUIRE(rig.client->post({.sges = sges}));
  std::ranges::fill(sges, Sge{});
  BOOST_REQUIRE(rig.wait([&] { return !rig.server->receipts.empty(); }));
  BOOST_TEST((contents(sink) == contents(source)));
}

CONTRACT(an_inline_send_needs_no_region_and_frees_its_buffer_at_once) {
  rig.connect();
  const uint32_t size = (*rig.client)->limits().max_inline;
  const Sge sink = rig.server->buffer(Data(size + 1));
  rig.server->receive(0, sink);
  Data message = pattern(size);
  const Sge source{message.data(), size, 0};
  BOOST_REQUIRE(rig.client->post({.inlined = true, .sges = {&source, size != 0 ? 1U : 0U}}));
  std::ranges::fill(message, std::byte{});
  BOOST_REQUIRE(rig.wait([&] { return !rig.server->receipts.empty(); }));
  BOOST_TEST((contents(part(sink, 0, rig.server->receipts[0].size)) == pattern(size)));
}

CONTRACT(one_signalled_request_frees_the_whole_queue) {
  rig.connect({8, 8});
  const uint32_t depth = (*rig.server)->limits().queues.send;
  rig.memory.resize(64);
  const fabric::RemoteRegion& region = rig.client->expose(rig.memory, Access::remote_write);
  const Sge source = rig.server->buffer(pattern(64));
  std::vector<WorkRequest> chain(depth, {.opcode = Opcode::write,
                                         .id = 999,
                                         .sges = {&source, 1},
                                         .rkey = region.rkey(),
                                         .offset = region.offset()});
  chain.back().signalled = true;
  for (uint32_t round = 0; round < 20; ++round) {
    chain.back().id = round;
    BOOST_REQUIRE((*rig.server)->post(chain) == depth);
    BOOST_REQUIRE(rig.wait([&] { return rig.server->completions.size() > round; }));
    BOOST_REQUIRE(rig.server->completions.size() == round + 1);
    BOOST_TEST(rig.server->completions.back() == round);
  }
}

CONTRACT(writes_are_placed_before_the_send_behind_them) {
  rig.connect();
  constexpr uint32_t size = (1 << 20) + 3;
  rig.memory.resize(size + 2);
  const fabric::RemoteRegion& region = rig.client->expose(rig.memory, Access::remote_write);
  rig.client->receive(0, rig.client->buffer(Data(8)));
  const Sge source = rig.server->buffer(pattern(size), MemoryDomain::Use::messages);
  const std::array sges{part(source, 0, 5), part(source, 5, size - 5), part(source, 0, 8)};
  const std::array<WorkRequest, 3> chain{{
      {Opcode::write, false, false, 0, {&sges[0], 1}, region.rkey(), region.offset() + 1},
      {Opcode::write, false, false, 0, {&sges[1], 1}, region.rkey(), region.offset() + 6},
      {.signalled = true, .sges = {&sges[2], 1}},
  }};
  BOOST_REQUIRE((*rig.server)->post(chain) == chain.size());
  BOOST_REQUIRE(rig.wait([&] { return !rig.client->receipts.empty(); }));
  BOOST_TEST((copy_of(std::span(rig.memory).subspan(1, size)) == pattern(size)));
  BOOST_TEST((rig.memory.front() == std::byte{} && rig.memory.back() == std::byte{}));
}

CONTRACT(reads_scatter_and_complete_in_order_at_full_depth) {
  rig.connect();
  const fabric::Limits& limits = (*rig.server)->limits();
  const uint32_t reads = std::min(limits.read_depth, limits.queues.send);
  const uint32_t pieces = std::min(limits.max_read_sge, 3U);
  constexpr uint32_t piece = 33'333;
  rig.memory = pattern(reads * pieces * piece);
  const fabric::RemoteRegion& region = rig.client->expose(rig.memory, Access::remote_read);
  const Sge sink = rig.server->buffer(Data(rig.memory.size()));
  for (uint32_t i = 0; i < reads; ++i) {
    std::vector<Sge> sges;
    sges.reserve(pieces);
    for (uint32_t j = 0; j < pieces; ++j) {
      sges.push_back(part(sink, (i * pieces + j) * piece, piece));
    }
    BOOST_REQUIRE(rig.server->post(
        {Opcode::read, true, false, i, sges, region.rkey(), region.offset() + i * pieces * piece}));
  }
  BOOST_REQUIRE(rig.wait([&] { return rig.server->completions.size() == reads; }));
  BOOST_TEST(std::ranges::is_sorted(rig.server->completions));
  BOOST_TEST((contents(sink) == rig.memory));
}

// A closing connection uses one to learn that its unsignalled Sends have gone.
CONTRACT(an_empty_write_needs_no_remote_region) {
  rig.connect();
  rig.client->receive(0, rig.client->buffer(Data(8)));
  WorkRequest empty = fabric::empty_write();
  empty.signalled = true;
  BOOST_REQUIRE(rig.server->post(empty));
  BOOST_REQUIRE(rig.wait([&] { return !rig.server->completions.empty(); }));
  rig.server->send(pattern(8));
  BOOST_TEST(rig.wait([&] { return !rig.client->receipts.empty(); }));
}

CONTRACT(a_write_past_a_remote_region_breaks_the_connection) {
  rig.connect();
  rig.memory.resize(128);
  const auto& region = rig.client->expose(std::span(rig.memory).first(64), Access::remote_write);
  rig.access(Opcode::write, rig.server->buffer(pattern(64)), region.rkey(), region.offset() + 1);
  rig.expect_break();
  BOOST_TEST((rig.memory[64] == std::byte{}));
}

CONTRACT(a_remote_region_for_reading_cannot_be_written) {
  rig.connect();
  rig.memory.resize(64);
  const fabric::RemoteRegion& region = rig.client->expose(rig.memory, Access::remote_read);
  rig.access(Opcode::write, rig.server->buffer(pattern(64)), region.rkey(), region.offset());
  rig.expect_break();
  BOOST_TEST((rig.memory == Data(64)));
}

CONTRACT(a_remote_region_for_writing_cannot_be_read) {
  rig.connect();
  rig.memory = pattern(64);
  const fabric::RemoteRegion& region = rig.client->expose(rig.memory, Access::remote_write);
  const Sge sink = rig.server->buffer(Data(64));
  rig.access(Opcode::read, sink, region.rkey(), region.offset());
  BOOST_REQUIRE(rig.wait([&] {
    return !rig.server->completions.empty() || rig.client->close_reason || rig.server->close_reason;
  }));
  BOOST_REQUIRE_MESSAGE(rig.server->completions.empty(),
                        "the Read succeeded, as it does on the siw of Linux before 6.1.193; see "
                        "\"The lab\" in CONTRIBUTING.md");
  rig.expect_break();
  BOOST_TEST(rig.server->completions.empty());
  BOOST_TEST((contents(sink) != rig.memory));
}

CONTRACT(a_destroyed_remote_region_is_out_of_reach) {
  rig.connect();
  rig.memory.resize(64);
  const fabric::RemoteRegion& region = rig.client->expose(rig.memory, Access::remote_write);
  const uint32_t rkey = region.rkey();
  const uint64_t offset = region.offset();
  rig.client->remote_regions.clear();
  rig.access(Opcode::write, rig.server->buffer(pattern(64)), rkey, offset);
  // siw closes on a Write to an unknown key, but raises no event and fails no request.
  rig.expect_break(!device_url());
  BOOST_TEST((rig.memory == Data(64)));
}

CONTRACT(an_invalidated_remote_region_is_out_of_reach) {
  rig.connect();
  if (!(*rig.server)->limits().can_invalidate || !(*rig.client)->limits().peer_can_invalidate) {
    BOOST_TEST_MESSAGE("this fabric does not promise invalidation");
    return;
  }
  rig.memory.resize(64);
  const fabric::RemoteRegion& region = rig.client->expose(rig.memory, Access::remote_write);
  rig.client->receive(0, rig.client->buffer(Data(64)));
  const Sge source = rig.server->buffer(pattern(64));
  rig.access(Opcode::send_invalidate, source, region.rkey(), 0);
  BOOST_REQUIRE(rig.wait([&] { return !rig.client->receipts.empty(); }));
  rig.access(Opcode::write, source, region.rkey(), region.offset());
  rig.expect_break();
  BOOST_TEST((rig.memory == Data(64)));
}

/// Connects, and opens a window for writing on the middle of a new buffer of the client's.
struct Windowed {
  explicit Windowed(Rig& its_rig) : rig(its_rig) {
    rig.connect();
    if (!(*rig.client)->limits().has_windows) {
      BOOST_TEST_MESSAGE("this fabric does not promise windows");
      return;
    }
    memory = rig.client->buffer(Data(192), MemoryDomain::Use::windows);
    source = rig.server->buffer(pattern(64));
    open();
  }

  void open() {
    opening = rig.client->bind(part(memory, 64, 64), Access::remote_write, opening.window);
    await_client();
  }

  void await_client() {
    BOOST_REQUIRE(rig.wait([&] { return !rig.client->completions.empty(); }));
    rig.client->completions.clear();
  }

  void close_by(bool by_peer) {
    if (by_peer) {
      rig.client->receipts.clear();
      rig.client->receive(0, rig.client->buffer(Data(64)));
      rig.access(Opcode::send_invalidate, source, opening.address.rkey, 0);
      BOOST_REQUIRE(rig.wait([&] { return !rig.client->receipts.empty(); }));
      BOOST_TEST(std::exchange(rig.client->invalidations, {}) == std::vector{opening.address.rkey});
    } else {
      rig.client->post(
          {.opcode = Opcode::invalidate, .signalled = true, .rkey = opening.address.rkey});
      await_client();
    }
  }

  void expect_refused(Opcode opcode, fabric::RemoteAddress address) {
    rig.access(opcode, source, address.rkey, address.offset);
    rig.expect_break();
    BOOST_TEST((contents(memory) == Data(192)));
  }

  Rig& rig;
  Sge memory{};
  Sge source{};
  End::Opening opening{};
};

CONTRACT(a_window_serves_again_after_either_side_has_closed_it) {
  Windowed with(rig);
  for (uint32_t round = 0; round < 6 && with.opening.window != nullptr; ++round) {
    rig.server->completions.clear();
    rig.access(Opcode::write, rig.server->buffer(pattern(64, round)), with.opening.address.rkey,
               with.opening.address.offset);
    BOOST_REQUIRE(rig.wait([&] { return !rig.server->completions.empty(); }));
    with.close_by(round % 2 == 0);
    BOOST_REQUIRE(rig.wait([&] { return rig.server->completions.size() == 2 - round % 2; }));
    BOOST_TEST((contents(part(with.memory, 64, 64)) == pattern(64, round)));
    with.open();
  }
}

CONTRACT(a_closed_window_is_out_of_reach_also_once_it_is_open_again) {
  for (const int way : {0, 1, 2}) {
    if (Windowed with(rig); with.opening.window != nullptr) {
      const fabric::RemoteAddress old = with.opening.address;
      with.close_by(way == 0);
      if (way == 2) {
        with.open();
      }
      with.expect_refused(Opcode::write, old);
    }
  }
}

CONTRACT(a_window_gives_only_its_own_bytes_and_its_own_right) {
  // rxe checks only the bounds of the region under a window; see docs/security.md.
  const int outside = device_url() ? 65 : 1;
  for (const int shift : {-outside, outside, 0}) {
    if (Windowed with(rig); with.opening.window != nullptr) {
      with.expect_refused(shift == 0 ? Opcode::read : Opcode::write,
                          {with.opening.address.rkey, with.opening.address.offset + shift});
    }
  }
}

CONTRACT(a_send_too_large_for_its_receive_breaks_the_connection) {
  rig.connect();
  const Sge sink = rig.server->buffer(Data(128));
  rig.server->receive(0, part(sink, 0, 64));
  rig.client->send(pattern(65));
  rig.expect_break();
  BOOST_TEST(rig.server->receipts.empty());
  BOOST_TEST((contents(part(sink, 64, 64)) == Data(64)));
}

CONTRACT(a_disconnect_by_either_side_is_no_fault) {
  for (const bool by_client : {true, false}) {
    rig.connect();
    End& leaver = by_client ? *rig.client : *rig.server;
    End& stayer = by_client ? *rig.server : *rig.client;
    leaver.receive(1, leaver.buffer(Data(8)));
    stayer.receive(1, stayer.buffer(Data(8)));
    leaver.destroy();
    BOOST_REQUIRE(rig.wait([&] { return stayer.close_reason.has_value(); }));
    BOOST_TEST(!stayer.close_was_fault, *stayer.close_reason);
    BOOST_TEST(stayer.receipts.empty());
  }
}

// A server that shuts down counts on this for its last replies.
CONTRACT(a_completed_send_arrives_ahead_of_the_disconnect) {
  rig.connect();
  rig.client->receive(0, rig.client->buffer(Data(64)));
  rig.server->send(pattern(64));
  BOOST_REQUIRE(rig.wait([&] { return !rig.server->completions.empty(); }));
  rig.server->destroy();
  BOOST_REQUIRE(rig.wait([&] { return rig.client->close_reason.has_value(); }));
  BOOST_TEST(rig.client->receipts.size() == 1U);
}

CONTRACT(detaching_within_an_event_ends_the_events) {
  struct Leaver final : End {
    using End::End;
    void received(uint32_t id, uint32_t size) override {
      End::received(id, size);
      detach();
    }
  };
  rig.dial(rig.listener->address());
  BOOST_REQUIRE(rig.wait([&] { return !rig.requests.waiting.empty(); }));
  Leaver server(rig.requests.take());
  server.open(rig.loop(), {4, 4});
  for (uint32_t id = 0; id < 4; ++id) {
    server.receive(id, server.buffer(Data(8)));
  }
  server->start({});
  BOOST_REQUIRE(rig.wait([&] { return rig.client->is_established; }));
  const Sge source = rig.client->buffer(pattern(8));
  const std::vector<WorkRequest> chain(4, {.sges = {&source, 1}});
  BOOST_REQUIRE((*rig.client)->post(chain) == chain.size());
  BOOST_REQUIRE(rig.wait([&] { return !server.receipts.empty(); }));
  rig.loop().run_once({});
  server.destroy();
  BOOST_REQUIRE(rig.wait([&] { return rig.client->close_reason.has_value(); }));
  BOOST_TEST(server.receipts.size() == 1U);
  BOOST_TEST(!server.misordered);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim
