#include <isa-l/crc.h>
#include <sched.h>
#include <sys/resource.h>

#include <atomic>
#include <future>
#include <set>

#include "clnt/connector.h"
#include "rdmarpc/error.h"
#include "svc/resolve.h"
#include "tests/support/fixture.h"

namespace rdmarpc::test {
namespace {

using namespace std::chrono_literals;

constexpr auto number = procedure<uint32_t, uint32_t>(1);
constexpr auto other = procedure<uint32_t, uint32_t>(2);
constexpr auto count = procedure<xdr::Bulk, uint32_t>(3, false);

struct Counting : Fixture {
  Counting() {
    program.add(count, [this](const xdr::Bulk&) { return ++runs; });
  }
  std::atomic<uint32_t> runs{0};
};

}  // namespace

BOOST_FIXTURE_TEST_CASE(what_is_not_served_gets_its_own_error, Fixture) {
  program.add(number, [](uint32_t value) { return value; });
  serve();
  server->add(Program("later", program_number, 3));
  const Client client(url);
  const auto status = [&](uint32_t which, uint32_t version, uint32_t proc) {
    return client.call(Procedure<xdr::Void, xdr::Void>{which, version, proc}).status();
  };
  BOOST_TEST(status(program_number + 1, 1, 0).code == Code::prog_unavail);
  BOOST_TEST(status(program_number, 1, 9).code == Code::proc_unavail);
  BOOST_TEST(status(program_number, 1, 1).code == Code::garbage_args);
  const Status mismatch = status(program_number, 2, 0);
  BOOST_TEST((mismatch.code == Code::prog_mismatch && mismatch.low == 1 && mismatch.high == 3));
  BOOST_TEST(counter("rpc_errors") == 4);
  BOOST_CHECK_THROW(Program("wrong", 1, 1).add(number, [](uint32_t v) { return v; }),
                    InvalidArgument);
}

BOOST_FIXTURE_TEST_CASE(credentials_are_checked_unless_a_procedure_takes_any, Fixture) {
  program.add(number, [](Call& call, uint32_t) {
    return call.auth_sys() != nullptr ? call.auth_sys()->uid : 0;
  });
  program.add(other.number,
              {.handler = [](Call call) { call.reply(call.header().credential.flavor); },
               .any_credential = true});
  serve();
  const Client client(url, {.credential = Credential::sys({.uid = 1234})});
  BOOST_TEST(client.call(number).value() == 1234U);

  Credential cut = Credential::of_process();
  cut.body.resize(12);
  const Credential gss{AuthFlavor::rpcsec_gss, {}};
  BOOST_TEST((client.call(number, 0, {.credential = &cut}).status().auth == AuthStat::badcred));
  BOOST_TEST(
      (client.call(number, 0, {.credential = &gss}).status().auth == AuthStat::rejectedcred));
  BOOST_TEST(client.call(other, 0, {.credential = &gss}).value() == 6U);
}

BOOST_FIXTURE_TEST_CASE(a_handler_that_drops_or_throws_costs_one_system_err, Fixture) {
  program.add(number, [](Call, uint32_t) {});
  program.add(
      other, [](uint32_t) -> uint32_t { throw std::runtime_error("on purpose"); }, Runs::on_worker);
  serve();
  const Client client(url);
  BOOST_TEST(client.call(number).status().code == Code::system_err);
  BOOST_TEST(client.call(other).status().code == Code::system_err);
  BOOST_TEST(client.call(null).status().code == Code::ok);
  BOOST_TEST(counter("replies") == 3);
}

BOOST_FIXTURE_TEST_CASE(the_program_table_changes_while_running, Fixture) {
  const auto captured = std::make_shared<int>();
  program.add(number, [this, captured](Call call, uint32_t) { held.put(std::move(call)); });
  serve();
  const Client client(url);
  client.call(null).value();
  start(client, number);
  Call call = held.take();
  server->remove(program_number, 1);
  BOOST_TEST(client.call(null).status().code == Code::prog_unavail);

  // The call in flight still has its handler, and is the last to.
  call.move_to_worker();
  call = held.take();
  BOOST_TEST(call.on_worker());
  call.reply(uint32_t{1});
  BOOST_TEST(ended.take() == Code::ok);
  BOOST_TEST(eventually([&] { return captured.use_count() == 1; }));

  server->set_catch_all(RawProcedure{[](Call any) { any.reply(any.header().program); }});
  BOOST_TEST(client.call(number).value() == program_number);
}

BOOST_FIXTURE_TEST_CASE(a_raw_handler_sees_the_chunks_and_sends_an_encoded_reply, Fixture) {
  const std::vector<std::byte> data = random_bytes(9001, 2);
  Mailbox<std::vector<size_t>> seen;
  program.add(1, {.handler = [&](Call call) {
                seen.put({call.chunks().read[0].size(), call.chunks().write[0]});
                std::array<std::byte, 28> head{};
                xdr::Encoder encoder(head);
                encoder(call.header().xid, 1, 0, 0, 0, 0, 9001);
                call.reply_encoded(std::array<xdr::Piece, 2>{{{head}, {data, true}}});
              }});
  program.add(2, {.handler = [](Call call) { call.fail_chunks(); }});
  program.add(3, {.handler = [](Call call) { call.close_connection("on purpose"); }});
  serve();
  const Client client(url);
  auto result = client.call(procedure<xdr::Bulk, xdr::Bulk>(1), {data}, {.max_bulk = 10'000});
  BOOST_TEST(same(result.value().bytes, data));
  BOOST_TEST(seen.take() == (std::vector<size_t>{9001, 10'000}));
  BOOST_TEST(client.call(other).status().code == Code::err_chunk);
  BOOST_TEST(client.call(count).status().code == Code::connection_lost);
}

BOOST_FIXTURE_TEST_CASE(state_lasts_for_one_connection, Fixture) {
  Mailbox<std::weak_ptr<uint32_t>> states;
  program.add(number, [&](Call& call, uint32_t) {
    states.put(call.peer().state<uint32_t>());
    return ++*call.peer().state<uint32_t>();
  });
  serve();
  for (int round = 0; round < 2; ++round) {
    const Client client(url);
    BOOST_TEST(client.call(number).value() == 1U);
    BOOST_TEST(client.call(number).value() == 2U);
  }
  BOOST_TEST(eventually([state = states.take()] { return state.expired(); }));
}

BOOST_FIXTURE_TEST_CASE(a_blocking_call_on_a_thread_that_carries_calls_fails, Fixture) {
  Mailbox<Peer> peers;
  hold(other);
  program.add(number, [&](Call& call, uint32_t) {
    ended.put(call.peer().call(null).status().code);
    ended.put(peers.take().call(null).status().code);
    return 0U;
  });
  serve();
  const Client on_another_shard(url);
  on_another_shard.call_async(other, 0, [](const Result<uint32_t>&) {});
  peers.put(held.take().peer());
  const Client client(url);
  client.call_async(number, 0,
                    [&](const Result<uint32_t>&) { ended.put(client.call(null).status().code); });
  BOOST_TEST(ended.take() == Code::cannot_send);
  BOOST_TEST(ended.take() == Code::cannot_send);
  BOOST_TEST(ended.take() == Code::cannot_send);
}

BOOST_FIXTURE_TEST_CASE(a_hung_domain_leaves_workers_for_the_others, Fixture) {
  std::promise<void> release;
  std::atomic<int> hung{0};
  program.add(number, [&, released = release.get_future().share()](Call call, uint32_t domain) {
    if (!call.on_worker()) {
      call.move_to_worker(domain);
      return;
    }
    if (domain == 1) {
      ++hung;
      released.wait();
    }
    call.reply(domain);
  });
  options.workers = 4;
  serve();
  std::deque<Client> clients;
  for (int i = 0; i < 8; ++i) {
    start(clients.emplace_back(url), number, 1);
  }
  BOOST_TEST(eventually([&] { return hung == 3 && counter("calls") == 8; }));
  BOOST_TEST(Client(url).call(number, 2).status().code == Code::ok);
  BOOST_TEST(hung == 3);
  release.set_value();
  for (int i = 0; i < 8; ++i) {
    BOOST_TEST(ended.take() == Code::ok);
  }
}

BOOST_FIXTURE_TEST_CASE(the_reply_cache_tells_calls_apart, Counting) {
  serve();
  const Client client(url);
  const Client elsewhere(url, {.source = Address::parse("127.0.0.2")});
  const Credential someone = Credential::sys({.uid = 5});
  std::vector<std::byte> data = random_bytes(50'000, 3);
  BOOST_TEST(client.call(count, {data}, {.xid = 1}).value() == 1U);
  BOOST_TEST(Client(url).call(count, {data}, {.xid = 1}).value() == 1U);
  BOOST_TEST(client.call(count, {data}, {.xid = 2}).value() == 2U);
  BOOST_TEST(elsewhere.call(count, {data}, {.xid = 1}).value() == 3U);
  BOOST_TEST(client.call(count, {data}, {.credential = &someone, .xid = 1}).value() == 4U);
  data.back() ^= std::byte{1};
  BOOST_TEST(client.call(count, {data}, {.xid = 1}).value() == 5U);
  BOOST_TEST(counter("reply_cache_hits") == 1);
}

BOOST_FIXTURE_TEST_CASE(the_reply_cache_tells_apart_blocks_that_end_in_their_own_crc, Counting) {
  serve();
  const Client client(url);
  for (uint32_t seed = 1; seed <= 2; ++seed) {
    std::vector<std::byte> block = random_bytes(4096, seed);
    const uint32_t crc = crc32_iscsi(reinterpret_cast<unsigned char*>(block.data()), 4092, ~0U);
    std::memcpy(&block[4092], &crc, sizeof crc);
    BOOST_TEST(client.call(count, {block}, {.xid = 1}).value() == seed);
  }
}

BOOST_FIXTURE_TEST_CASE(the_reply_cache_evicts_the_oldest, Counting) {
  options.reply_cache_size = 8192;
  serve();
  const Client client(url);
  for (uint32_t xid = 1; xid <= 200; ++xid) {
    BOOST_TEST_REQUIRE(client.call(count, {}, {.xid = xid}).value() == xid);
  }
  BOOST_TEST(counter("reply_cache_bytes") <= 8192U);
  BOOST_TEST(client.call(count, {}, {.xid = 200}).value() == 200U);
  BOOST_TEST(client.call(count, {}, {.xid = 1}).value() == 201U);
}

BOOST_FIXTURE_TEST_CASE(a_flood_of_other_calls_pushes_no_reply_out_of_the_cache, Counting) {
  constexpr auto flood = procedure<uint32_t, uint32_t>(4, false);
  program.add(flood, [](uint32_t value) { return value; });
  options.reply_cache_size = 16 << 10;
  serve();
  const Client client(url);
  BOOST_TEST(client.call(count, {}, {.xid = 1}).value() == 1U);
  const Client same_host(url);
  const Client other_host(url, {.source = Address::parse("127.0.0.2")});
  for (uint32_t xid = 2; xid < 300; ++xid) {
    client.call(flood, xid, {.xid = xid}).value();
    same_host.call(count, {}, {.xid = xid}).value();
    other_host.call(count, {}, {.xid = xid}).value();
    Client(url, {.source = Address::parse("127.0.0.3")}).call(count, {}, {.xid = xid}).value();
  }
  BOOST_TEST(counter("reply_cache_bytes") <= 16U << 10);
  BOOST_TEST(Client(url).call(count, {}, {.xid = 1}).value() == 1U);
}

BOOST_FIXTURE_TEST_CASE(the_reply_cache_forgets_after_its_lifetime, Counting) {
  options.reply_cache_lifetime = 20ms;
  serve();
  const Client client(url);
  BOOST_TEST(eventually([&] { return client.call(count, {}, {.xid = 1}).value() == 2; }));
}

BOOST_FIXTURE_TEST_CASE(connections_are_spread_over_pinned_shards, Fixture) {
  const auto cpu = static_cast<unsigned>(sched_getcpu());
  Mailbox<std::thread::id> threads;
  program.add(number, [&](uint32_t) {
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    threads.put(std::this_thread::get_id());
    return CPU_COUNT(&set) == 1 && CPU_ISSET(cpu, &set) ? 1U : 0U;
  });
  options.shards = 0;
  options.cpus = {cpu, cpu, cpu};
  serve();
  std::deque<Client> clients;
  std::set<std::thread::id> shards;
  for (int i = 0; i < 3; ++i) {
    BOOST_TEST(clients.emplace_back(url).call(number).value() == 1U);
    shards.insert(threads.take());
  }
  BOOST_TEST(shards.size() == 3);
  BOOST_CHECK_THROW(Server({.cpus = {CPU_SETSIZE - 1}}), Error);
}

BOOST_FIXTURE_TEST_CASE(on_defaults_3200_clients_connecting_at_once_all_get_in, Fixture) {
  constexpr size_t clients = 3200;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  BOOST_TEST_REQUIRE(files.rlim_max > 2 * clients + 100, "the hard limit on open files is too low");
  setrlimit(RLIMIT_NOFILE, &files);
  options = {};
  serve();

  // They share one loop here, in place of a thread each.
  const svc::Resolved target = svc::resolve(url);
  const auto shard = svc::Shard::make(svc::Engine::for_server(options), 0);
  const detail::CallSpec spec{program_number, 1, 0, {}, nullptr, [](xdr::Encoder&, const void*) {}};
  std::deque<clnt::Connector> links;
  for (size_t i = 0; i < clients; ++i) {
    const std::string host = "127.1." + std::to_string(i / 200) + "." + std::to_string(i % 200 + 1);
    clnt::Connector& link = links.emplace_back(*shard, target.transport, Address::parse(host));
    link.connect(target.addresses[0], {});
    svc::OutgoingCall::start(
        svc::OutgoingCall::make(link, 4096, spec, {}, {}), &shard->loop(), link,
        [&](detail::CallPointer call) { ended.put(detail::take_status(*call).code); });
  }
  while (ended.size() < clients) {
    shard->loop().run_once();
  }
  BOOST_TEST(counter("connections_opened") == clients);
  BOOST_TEST(shard->counters()[Counter::replies_received] == clients);
  shard->close_all("the test is over");
  while (!shard->is_inactive()) {
    shard->loop().run_once();
  }
  shard->finish();
}

}  // namespace rdmarpc::test
