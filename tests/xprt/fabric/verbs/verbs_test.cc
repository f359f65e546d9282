// What the verbs fabric does beyond the contract, on the device at RDMARPC_TEST_URL=rdma://ADDRESS.
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <boost/test/unit_test.hpp>
#include <cstdlib>
#include <map>

#include "rdmarpc/client.h"
#include "rdmarpc/server.h"
#include "runtime/memory/mapping.h"
#include "tests/support/errors.h"
#include "tests/xprt/fabric/memory/end.h"
#include "tests/xprt/fabric/verbs/spy.h"
#include "xprt/fabric/verbs/listen_policy.h"
#include "xprt/net/socket.h"

namespace rdmarpc::test {
namespace {

using namespace std::chrono_literals;
using sim::Data;
using sim::End;
using Use = MemoryDomain::Use;
namespace fabric = xprt::fabric;
using fabric::Opcode;
using Access = fabric::RemoteRegion::Access;

constexpr size_t bulk_size = 32 << 10;
constexpr uint32_t alibaba = 0x1ded;
constexpr uint32_t broadcom = 0x14e4;
constexpr uint32_t chelsio = 0x1425;
constexpr uint32_t intel = 0x8086;
constexpr uint32_t mellanox = 0x02c9;
constexpr uint32_t qlogic = 0x1077;

Address device_address() {
  const char* const url = std::getenv("RDMARPC_TEST_URL");
  BOOST_REQUIRE_MESSAGE(url != nullptr, "this needs an RDMA device: run tests/lab/run");
  return Address::parse(Url::parse(url).host).value();
}

struct Rig {
  Rig() { spy = {}; }

  void wait(const std::function<bool()>& done) {
    for (const auto end = Clock::now() + 20s; !done(); loop.run_once(100ms)) {
      BOOST_REQUIRE((Clock::now() < end));
    }
  }

  /// Opened and attached, but not started.
  End& open(fabric::QueueSizes sizes = {16, 16}, const TransportOptions& options = {}) {
    End& end = ends.emplace_back(verbs->dial(listener->address(), {}, options));
    end.open(loop, sizes);
    return end;
  }

  /// Returns the passive end.
  End& connect(End& client) {
    client->start({});
    wait([&] { return !requests.waiting.empty(); });
    End& server = ends.emplace_back(requests.take());
    server.open(loop, {16, 16});
    BOOST_REQUIRE(server.receive(7, server.buffer(Data(8))));
    server->start({});
    wait([&] { return client.is_established && server.is_established; });
    return server;
  }

  /// Ends every connection, so that the next one opens the device anew and hears this of it.
  void pose_as(uint32_t vendor) {
    ends.clear();
    spy = {.vendor = vendor};
  }

  void listen(const TransportOptions& options) {
    listener = verbs->listen(loop, device_address(), 16, options, requests);
  }

  static bool on_iwarp() {
    return spy.queue_pairs.back()->context->device->transport_type == IBV_TRANSPORT_IWARP;
  }

  Loop loop{{.index = 1}};
  std::shared_ptr<fabric::Fabric> verbs = fabric::make_verbs_fabric();
  sim::Requests requests;
  std::unique_ptr<fabric::Listener> listener =
      verbs->listen(loop, device_address(), 16, {}, requests);
  std::deque<End> ends;
};

BOOST_FIXTURE_TEST_SUITE(any_device, Rig)

BOOST_AUTO_TEST_CASE(a_refused_queue_pair_is_made_smaller_and_works) {
  spy.most_send_entries = 20;
  spy.most_inline = 50;
  End& client = open({256, 8});
  BOOST_TEST(client->limits().queues.send == 16U);
  BOOST_TEST(client->limits().queues.receive == 8U);
  BOOST_TEST(client->limits().max_inline == 48U);
  const End& server = connect(client);
  BOOST_REQUIRE(client.send(sim::pattern(8)));
  wait([&] { return server.receipts.size() == 1; });

  spy.most_send_entries = 0;
  CHECK_FAILS(open(), "cannot make a queue pair");
}

BOOST_AUTO_TEST_CASE(a_refused_queue_pair_keeps_the_receives_for_two_credits) {
  spy.most_receive_entries = 4;
  BOOST_TEST(open({256, 130})->limits().queues.receive == 4U);
  spy.most_receive_entries = 3;
  CHECK_FAILS(open({256, 130}), "cannot make a queue pair");
}

BOOST_AUTO_TEST_CASE(a_passing_shortage_of_memory_leaves_no_mark_on_a_queue_pair) {
  const auto size_of = [](const End& end) {
    const fabric::Limits& got = end->limits();
    return std::vector{got.queues.send, got.queues.receive, got.max_sge, got.max_inline};
  };
  for (const uint32_t most : {UINT32_MAX, 100U}) {
    spy.most_send_entries = most;
    const auto usual = size_of(open({256, 130}));
    for (const unsigned count : {1U, 8U, 30U, 80U}) {
      spy.starved_requests = count;
      BOOST_TEST(size_of(open({256, 130})) == usual, boost::test_tools::per_element());
    }
  }
  spy.starved_requests = UINT_MAX;
  CHECK_FAILS(open(), "cannot make a queue pair");
}

BOOST_AUTO_TEST_CASE(queues_larger_than_the_device_allows_are_cut_to_fit) {
  spy.most_send_entries = 1024;
  const End& end = open({UINT32_MAX, 4});
  BOOST_TEST(end->limits().queues.send <= 1024U);
  BOOST_TEST(end->limits().queues.send >= 512U);
}

BOOST_AUTO_TEST_CASE(invalidation_needs_a_driver_that_is_known_to_do_it) {
  BOOST_TEST(open()->limits().can_invalidate);
  for (const uint32_t vendor : {broadcom, chelsio, mellanox, 0x1234U}) {
    pose_as(vendor);
    BOOST_TEST(open()->limits().can_invalidate == (vendor == mellanox), vendor);
  }
}

BOOST_AUTO_TEST_CASE(a_read_has_one_sink_on_iwarp_whatever_the_device_says) {
  spy.max_read_sge = 4;
  const uint32_t sinks = open()->limits().max_read_sge;
  BOOST_TEST(sinks == (on_iwarp() ? 1U : 4U));
}

BOOST_AUTO_TEST_CASE(completion_queues_are_shared_and_never_overbooked) {
  spy.most_completions = 4096;
  for (int i = 0; i < 40; ++i) {
    open({200, 100});
  }
  std::map<ibv_cq*, int> booked;
  for (const ibv_qp* qp : spy.queue_pairs) {
    booked[qp->send_cq] += 200;
    booked[qp->recv_cq] += 100;
  }
  BOOST_TEST(booked.size() == 4U);
  for (const auto& [queue, entries] : booked) {
    BOOST_TEST(entries <= queue->cqe);
  }
}

BOOST_AUTO_TEST_CASE(room_comes_back_once_the_queue_has_been_emptied) {
  open();
  for (int i = 0; i < 20; ++i) {
    open({1000, 1000}).destroy();
    loop.run_once(0s);
  }
  BOOST_TEST(spy.completion_queues.size() == 1U);
  open({1000, 1000}).destroy();
  open({1000, 1000});
  BOOST_TEST(spy.completion_queues.size() == 2U);
}

BOOST_AUTO_TEST_CASE(the_loop_and_the_options_choose_the_vector) {
  open();
  BOOST_REQUIRE(spy.queue_pairs.back()->context->num_comp_vectors >= 2);
  BOOST_TEST(spy.completion_queues.back().vector == 1);
  open({16, 16}, {.completion_vectors = {1, 0}});
  BOOST_TEST(spy.completion_queues.back().vector == 0);
  CHECK_FAILS(open({16, 16}, {.completion_vectors = {9999}}), "no completion vector");
}

BOOST_AUTO_TEST_CASE(a_successor_gets_none_of_the_completions_of_its_slot) {
  End& client = open();
  End& server = connect(client);
  server.detach();
  End& successor = open();
  BOOST_REQUIRE(client.send(sim::pattern(8)));
  wait([&] { return !client.completions.empty(); });
  // The Receive has completed by the time a later connection is up.
  connect(successor);
  BOOST_TEST(successor.receipts.empty());
  BOOST_TEST(server.receipts.empty());
}

// A peer that leaves at the wrong instant takes siw down the same path as this key does.
BOOST_AUTO_TEST_CASE(a_failed_send_is_a_fault_unless_siw_fails_it) {
  End& client = open();
  End& server = connect(client);
  client.receive(0, client.buffer(Data(bulk_size)));
  fabric::Sge message = server.buffer(Data(bulk_size));
  message.key ^= 0x5500;
  const fabric::WorkRequest send{.signalled = true, .sges = {&message, 1}};
  BOOST_REQUIRE(server->post({&send, 1}) == 1U);
  wait([&] { return server.close_reason.has_value(); });
  BOOST_TEST(server.close_was_fault == !on_iwarp(), *server.close_reason);
}

// siw tells of the disconnect before the fault, which the loop can come between.
BOOST_AUTO_TEST_CASE(a_refused_read_is_a_fault_every_time) {
  const Data secret = sim::pattern(64);
  for (int round = 0; round < 40; ++round) {
    End& client = open();
    End& server = connect(client);
    const fabric::RemoteRegion& region = client.expose(secret, Access::remote_read);
    const fabric::Sge sink = server.buffer(Data(secret.size()));
    BOOST_REQUIRE(server.post(
        {Opcode::read, true, false, 1, {&sink, 1}, region.rkey(), region.offset() + 1}));
    // siw's fault is at the end that refuses, and rxe's at the end that asks.
    const End& told = on_iwarp() ? client : server;
    wait([&] { return told.close_reason.has_value(); });
    BOOST_TEST(told.close_was_fault, *told.close_reason);
    ends.clear();
  }
}

BOOST_AUTO_TEST_CASE(a_send_does_not_complete_before_an_earlier_read) {
  End& client = open();
  End& server = connect(client);
  const Data source = sim::pattern(bulk_size);
  const fabric::RemoteRegion& region = client.expose(source, Access::remote_read);
  client.receive(0, client.buffer(Data(8)));
  const fabric::Sge sink = server.buffer(Data(bulk_size));
  const fabric::Sge message = server.buffer(Data(8));
  const std::array<fabric::WorkRequest, 2> chain{{
      {Opcode::read, true, false, 1, {&sink, 1}, region.rkey(), region.offset()},
      {.signalled = true, .id = 2, .sges = {&message, 1}},
  }};
  BOOST_REQUIRE(server->post(chain) == 2U);
  wait([&] { return server.completions.size() == 2; });
  BOOST_TEST(server.completions == (std::vector{1U, 2U}));
}

// It takes a slow network, which the lab makes, for this to go wrong.
BOOST_AUTO_TEST_CASE(an_unsignalled_write_is_done_with_its_buffer_at_the_next_completion) {
  End& client = open();
  End& server = connect(client);
  Data target(bulk_size);
  const fabric::RemoteRegion& region = client.expose(target, Access::remote_write);
  client.receive(0, client.buffer(Data(8)));
  const fabric::Sge source = server.buffer(sim::pattern(bulk_size));
  BOOST_REQUIRE(
      server.post({Opcode::write, false, false, 1, {&source, 1}, region.rkey(), region.offset()}));
  BOOST_REQUIRE(server.send(Data(8), 2));
  wait([&] { return !server.completions.empty(); });
  std::fill_n(source.data, source.size, std::byte{0});
  wait([&] { return !client.receipts.empty(); });
  BOOST_TEST(server.completions == std::vector{2U});
  BOOST_TEST((target == sim::pattern(bulk_size)));
}

BOOST_AUTO_TEST_CASE(only_a_domain_that_no_peer_can_reach_is_shared) {
  End& first_client = open();
  End& second_client = open();
  End& first = connect(first_client);
  End& second = connect(second_client);
  BOOST_TEST(first_client->domain() != second_client->domain());
  BOOST_TEST(first_client->domain() != first->domain());
  BOOST_TEST((first->domain() == second->domain()) == !on_iwarp());

  BOOST_TEST(first->domain()->is_shared() == !on_iwarp());
  BOOST_TEST(!first_client->domain()->is_shared());

  constexpr unsigned local = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING;
  first.buffer(Data(8), Use::messages);
  BOOST_TEST(spy.last_access == local);
  first.buffer(Data(8), Use::bulk);
  BOOST_TEST(spy.last_access == (local | (on_iwarp() ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0)));
  first_client.buffer(Data(8), Use::windows);
  BOOST_TEST(spy.last_access == (local | IBV_ACCESS_MW_BIND));
}

BOOST_AUTO_TEST_CASE(each_end_chooses_relaxed_ordering_for_itself) {
  const Data memory(8);
  const auto is_relaxed = [] { return (spy.last_access & IBV_ACCESS_RELAXED_ORDERING) != 0; };
  for (const bool on_server : {true, false}) {
    listen({.relaxed_ordering = on_server});
    End& client = open({16, 16}, {.relaxed_ordering = !on_server});
    connect(client).buffer(memory);
    BOOST_TEST(is_relaxed() == on_server);
    client.buffer(memory);
    BOOST_TEST(is_relaxed() == !on_server);
    client.expose(memory, Access::remote_read);
    BOOST_TEST(is_relaxed() == !on_server);
  }
  ends.clear();
}

BOOST_AUTO_TEST_CASE(windows_need_a_driver_that_is_known_to_have_them) {
  const bool has_windows = open()->limits().has_windows;
  BOOST_TEST(has_windows == !on_iwarp());
  pose_as(broadcom);
  BOOST_TEST(!open()->limits().has_windows);
}

BOOST_AUTO_TEST_CASE(both_ends_name_their_device_and_port) {
  End& client = open();
  const End& server = connect(client);
  const std::pair<std::string, unsigned> expected{spy.queue_pairs.back()->context->device->name, 1};
  BOOST_TEST((client->device_port() == expected));
  BOOST_TEST((server->device_port() == expected));
}

BOOST_AUTO_TEST_CASE(a_domain_outlives_every_connection_and_listener) {
  const auto domain = open()->domain();
  ends.clear();
  listener.reset();
  Data memory(4096);
  BOOST_TEST((domain->register_memory(memory, Use::bulk) != nullptr));
}

BOOST_AUTO_TEST_CASE(a_failed_registration_names_the_limit) {
  const auto domain = open()->domain();
  Data memory(1 << 20);
  rlimit before{};
  getrlimit(RLIMIT_MEMLOCK, &before);
  const rlimit low{64 << 10, before.rlim_max};
  BOOST_REQUIRE(setrlimit(RLIMIT_MEMLOCK, &low) == 0);
  CHECK_FAILS(domain->register_memory(memory, Use::bulk), "RLIMIT_MEMLOCK is 64 KiB; raise it");
  setrlimit(RLIMIT_MEMLOCK, &before);
}

BOOST_AUTO_TEST_CASE(a_child_gets_no_registered_pages_that_the_kernel_would_share) {
  const auto domain = open()->domain();
  for (const bool unsafe : {false, true}) {
    spy.fork_is_unsafe = unsafe;
    const Mapping mapping(page_size, domain.get(), Use::messages);
    const pid_t child = fork();
    if (child == 0) {
      unsigned char resident = 0;
      _exit(mincore(mapping.bytes().data(), page_size, &resident) == 0 ? 0 : 1);
    }
    int status = 0;
    BOOST_REQUIRE(waitpid(child, &status, 0) == child);
    BOOST_TEST(WEXITSTATUS(status) == (unsafe ? 1 : 0));
  }
}

BOOST_AUTO_TEST_CASE(siw_is_safe_by_default_only_where_it_is_allowed) {
  open();
  for (const char* const value : {"", "0", "1"}) {
    setenv("RDMARPC_ALLOW_SIW", value, 1);
    BOOST_TEST(fabric::verbs::is_safe_to_listen_on(device_address()) ==
               (!on_iwarp() || value[0] == '1'));
  }
}

BOOST_AUTO_TEST_CASE(an_address_without_a_device_may_yet_get_one) {
  const auto listen_on = [&](const char* host) {
    verbs->listen(loop, Address::parse(host).value(), 1, {}, requests);
  };
  CHECK_FAILS_WITH(xprt::AddressUnavailable, listen_on("192.0.2.1"), "address");
  CHECK_FAILS_WITH(xprt::AddressUnavailable, listen_on("2001:db8::1"), "address");
}

BOOST_AUTO_TEST_CASE(an_ipv6_listener_leaves_ipv4_to_another) {
  const auto six = verbs->listen(loop, Address::parse("::").value(), 1, {}, requests);
  const uint16_t port = six->address().port();
  End& client = ends.emplace_back(verbs->dial(device_address().with_port(port), {}, {}));
  client.open(loop, {4, 4});
  client->start({});
  wait([&] { return client.close_reason.has_value(); });
  BOOST_TEST(requests.waiting.empty());
  listener = verbs->listen(loop, Address::parse("0.0.0.0", port).value(), 1, {}, requests);
  BOOST_TEST(listener->address().port() == port);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(roce, Rig)

BOOST_AUTO_TEST_CASE(a_queue_serves_one_queue_pair_unless_sharing_is_known_to_be_safe) {
  for (const uint32_t vendor : {chelsio, qlogic, alibaba, 0x1234U}) {
    pose_as(vendor);
    End& client = open();
    const End& server = connect(client);
    open().destroy();
    loop.run_once(0s);
    open();
    BOOST_REQUIRE(client.send(sim::pattern(8)));
    wait([&] { return server.receipts.size() == 1 && client.completions.size() == 1; });
    BOOST_TEST(spy.completion_queues.size() == 4U);
    BOOST_TEST(spy.completion_queues.back().size == 32);
  }
}

BOOST_AUTO_TEST_CASE(a_shared_queue_is_one_short_of_a_power_of_two) {
  for (const uint32_t vendor : {mellanox, intel, broadcom}) {
    pose_as(vendor);
    for (int i = 0; i < 6; ++i) {
      open({256, 130});
    }
    BOOST_REQUIRE(spy.completion_queues.size() == 2U);
    BOOST_TEST(spy.completion_queues[0].size == 2047);
    BOOST_TEST(spy.completion_queues[1].size == 8191);
  }
}

BOOST_AUTO_TEST_CASE(the_queues_of_a_nic_count_against_the_limit_on_locked_memory) {
  rlimit before{};
  getrlimit(RLIMIT_MEMLOCK, &before);
  const auto connections_within_8_mib = [&] {
    const rlimit usual{8 << 20, before.rlim_max};
    BOOST_REQUIRE(setrlimit(RLIMIT_MEMLOCK, &usual) == 0);
    Server server({.allow = {Network::parse(device_address().host())}, .shards = 1});
    const std::string url = server.listen("rdma://" + device_address().to_string()).to_string();
    // The clients are in this process too, and only the server's own sums are in question.
    setrlimit(RLIMIT_MEMLOCK, &before);
    std::deque<Client> clients;
    CHECK_FAILS(while (clients.size() < 100) { clients.emplace_back(url); }, "rejected");
    return clients.size();
  };
  BOOST_TEST(connections_within_8_mib() >= 40U);
  pose_as(mellanox);
  BOOST_TEST(connections_within_8_mib() == 10U);
}

BOOST_AUTO_TEST_CASE(only_an_active_port_whose_peers_can_be_checked_is_safe_by_default) {
  using fabric::verbs::is_safe_to_listen_on;
  BOOST_TEST(is_safe_to_listen_on(listener->address()));
  for (const char* const host : {"127.0.0.1", "::1", "0.0.0.0", "::", "192.0.2.1"}) {
    BOOST_TEST(!is_safe_to_listen_on(Address::parse(host).value()), host);
  }
  spy = {.port_state = IBV_PORT_DOWN};
  BOOST_TEST(!is_safe_to_listen_on(device_address()));
  spy = {.link_layer = IBV_LINK_LAYER_INFINIBAND};
  BOOST_TEST(!is_safe_to_listen_on(device_address()));
}

// There a GID is no IP address.
BOOST_AUTO_TEST_CASE(on_infiniband_any_possible_claim_is_taken) {
  spy = {.link_layer = IBV_LINK_LAYER_INFINIBAND, .claim = Address::parse("192.0.2.7", 1)};
  BOOST_TEST(connect(open())->peer_address().host() == "192.0.2.7");
  for (const char* const host : {"127.0.0.1", "2001:db8::7"}) {
    spy.claim = Address::parse(host, 1);
    End& client = open();
    client->start({});
    wait([&] { return client.close_reason || !requests.waiting.empty(); });
    BOOST_TEST(requests.waiting.empty(), host);
  }
}

BOOST_AUTO_TEST_CASE(each_side_sets_its_own_type_of_service_and_ack_timeout) {
  const auto expect = [](size_t from_last, int type_of_service, int ack_timeout) {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr initial{};
    BOOST_REQUIRE(ibv_query_qp(spy.queue_pairs.rbegin()[from_last], &attributes,
                               IBV_QP_AV | IBV_QP_TIMEOUT, &initial) == 0);
    BOOST_TEST(attributes.ah_attr.grh.traffic_class == type_of_service);
    BOOST_TEST(attributes.timeout == ack_timeout);
  };
  const TransportOptions clients{.type_of_service = 104, .ack_timeout = 21};
  connect(open({16, 16}, clients));
  expect(1, 104, 21);
  expect(0, 104, 21);

  listen({.type_of_service = 40, .ack_timeout = 20});
  connect(open({16, 16}, clients));
  expect(1, 104, 21);
  expect(0, 40, 20);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::test
