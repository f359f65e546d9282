// Calls that wait for a worker, or for a Waker.
#include <future>

#include "svc/inspection/inspector.h"
#include "tests/support/fixture.h"

namespace rdmarpc::test {
namespace {

using namespace std::chrono_literals;

/// These take a storage domain. That of `hung` blocks until the test lets it go.
constexpr auto on_disk = procedure<uint32_t, uint32_t>(1);
constexpr auto change_disk = procedure<uint32_t, uint32_t>(2, false);
constexpr uint32_t hung = 1;
/// It takes whether it may be cancelled.
constexpr auto take_lock = procedure<bool, uint32_t>(3);
constexpr auto one_way = procedure<uint32_t, xdr::Void>(4);
constexpr uint32_t try_later = 99;

struct Blocked : Fixture {
  Blocked() {
    options.workers = 1;
    const auto describe = [](const CallHeader&, Bytes) { return CallDescription{"the disk"}; };
    const auto handler = [this](Call call) { spawn(use_disk(std::move(call))); };
    program.add(on_disk.number, {.handler = handler,
                                 .max_results = 4,
                                 .idempotent = true,
                                 .caller_expects_reply = true,
                                 .describe = describe});
    program.add(change_disk.number, {.handler = handler,
                                     .max_results = 4,
                                     .retransmits_on_open_connection = true,
                                     .caller_expects_reply = true});
    program.add(
        one_way,
        [this](uint32_t) {
          ++runs;
          return xdr::Void{};
        },
        Runs::on_worker);
    program.add(take_lock, [this](Call& call, bool may_cancel) -> Task<uint32_t> {
      Callback<void(Waker)> register_waker = [this](Waker waker) { wakers.put(std::move(waker)); };
      const IfAbandoned how = may_cancel ? IfAbandoned::cancel : IfAbandoned::go_on;
      co_await call.wait(std::move(register_waker), how);
      ++runs;
      co_return call.on_worker() ? 1 : 0;
    });
  }

  ~Blocked() {
    let_go();
    server.reset();
  }

  void serve_tcp() {
    serve();
    url = server->listen("tcp://127.0.0.1:0").to_string();
  }

  /// Its calls run in order, and block until the test lets them go.
  RawProcedure held_in_order() {
    const auto handler = [this](Call call) {
      ++runs;
      released.wait();
      call.reply();
    };
    return {.handler = handler,
            .max_results = 0,
            .idempotent = true,
            .blocking = true,
            .in_order = true};
  }

  Task<> use_disk(Call call) {
    uint32_t domain = 0;
    try {
      if (call.decode(domain)) {
        co_await call.resume_on_worker(domain, IfAbandoned::cancel);
        const uint32_t run = ++runs;
        if (domain == hung) {
          released.wait();
        }
        call.reply(run);
      }
    } catch (const StorageStuck&) {
      call.reply(try_later);
    } catch (const Cancelled& cancelled) {
      call.close_connection(cancelled.what());
    }
  }

  void let_go() {
    if (!std::exchange(is_let_go, true)) {
      release.set_value();
    }
  }

  bool have(size_t calls, std::string_view waiting_for) {
    return eventually([&] {
      return std::ranges::count(svc::Inspector(*server).calls(1000), waiting_for,
                                &svc::CallReport::waiting_for) == static_cast<ptrdiff_t>(calls);
    });
  }

  std::atomic<uint32_t> runs{0};
  Mailbox<Waker> wakers;
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  bool is_let_go = false;
};

constexpr std::string_view a_worker = "a free worker";
constexpr std::string_view a_lock = "a lock or another call";

}  // namespace

BOOST_FIXTURE_TEST_SUITE(workers, Blocked)

BOOST_AUTO_TEST_CASE(a_call_that_has_not_begun_goes_with_its_connection_unless_it_may_be_one_way) {
  serve_tcp();
  const Client first(url);
  start(first, on_disk, hung);
  BOOST_TEST_REQUIRE(eventually([&] { return runs == 1; }));
  {
    const Client client(url);
    for (int i = 0; i < 10; ++i) {
      start(client, on_disk, hung);
      start(client, one_way);
    }
    BOOST_TEST(have(20, a_worker));
  }
  BOOST_TEST(have(10, a_worker));
  let_go();
  BOOST_TEST(eventually([&] { return svc::Inspector(*server).calls(1).empty(); }));
  BOOST_TEST(runs == 11U);
}

BOOST_AUTO_TEST_CASE(a_brief_procedure_that_blocks_for_once_holds_up_no_other_call) {
  constexpr auto mostly_brief = procedure<bool, xdr::Void>(5);
  program.add(
      mostly_brief,
      [this](bool blocks) {
        if (blocks) {
          ++runs;
          released.wait();
        }
        return xdr::Void{};
      },
      Runs::on_worker);
  options.workers = 16;
  serve_tcp();
  const Client client(url);
  for (uint32_t blocked = 1; blocked <= 4; ++blocked) {
    for (int i = 0; i < 100; ++i) {
      client.call(mostly_brief, false).value();
    }
    // These two are queued together, so the second is left to the thread that takes the first.
    start(client, mostly_brief, true);
    client.call(mostly_brief, false).value();
    BOOST_TEST_REQUIRE(eventually([&] { return runs == blocked; }));
  }
}

BOOST_AUTO_TEST_CASE(calls_that_run_in_order_are_dropped_together) {
  constexpr auto ordered = procedure<xdr::Void, xdr::Void>(5);
  program.add(ordered.number, held_in_order());
  options.workers = 4;
  options.transport.max_payload = 4096;
  serve_tcp();
  const std::vector<std::byte> too_much(10'000);
  const Client client(url);
  for (int i = 0; i < 10; ++i) {
    start(client, ordered);
  }
  BOOST_TEST(have(9, a_worker));
  // A record over the limit makes the connection fail.
  start(client, procedure<xdr::Bulk, xdr::Void>(5), {too_much});
  BOOST_TEST(have(0, a_worker));
  let_go();
  BOOST_TEST(eventually([&] { return svc::Inspector(*server).calls(1).empty(); }));
  BOOST_TEST(runs == 1U);
}

BOOST_AUTO_TEST_CASE(calls_that_run_in_order_have_their_domain_and_go_on_any_close_if_awaited) {
  constexpr auto ordered = procedure<xdr::Void, xdr::Void>(5);
  RawProcedure awaited = held_in_order();
  awaited.caller_expects_reply = true;
  awaited.storage_domain = [](const CallHeader&, Bytes) { return hung; };
  program.add(ordered.number, std::move(awaited));
  options.stuck_timeout = 50ms;
  serve_tcp();
  {
    const Client client(url);
    for (int i = 0; i < 4; ++i) {
      start(client, ordered);
    }
    BOOST_TEST(have(3, a_worker));
    BOOST_TEST(reaches("stuck_domains", 1));
  }
  BOOST_TEST(have(0, a_worker));
  let_go();
  BOOST_TEST(eventually([&] { return svc::Inspector(*server).calls(1).empty(); }));
  BOOST_TEST(runs == 1U);
}

BOOST_AUTO_TEST_CASE(a_retransmission_runs_in_place_of_a_call_that_was_dropped) {
  serve_tcp();
  const Client client(url);
  start(client, on_disk, hung);
  BOOST_TEST_REQUIRE(eventually([&] { return runs == 1; }));
  std::optional<Client> lost(std::in_place, url);
  start(*lost, change_disk, hung, {.xid = 7});
  BOOST_TEST(have(1, a_worker));
  {
    const Client lost_too(url);
    start(lost_too, change_disk, hung, {.xid = 7});
    BOOST_TEST(have(1, "the call that it repeats"));
  }
  BOOST_TEST(have(0, "the call that it repeats"));

  Mailbox<uint32_t> results;
  client.call_async(change_disk, hung,
                    [&](const Result<uint32_t>& result) { results.put(result ? *result : 0); },
                    {.xid = 7});
  BOOST_TEST(have(1, "the call that it repeats"));
  lost.reset();
  BOOST_TEST(have(0, "the call that it repeats"));
  let_go();
  BOOST_TEST(results.take() == 2U);
}

BOOST_AUTO_TEST_CASE(stuck_workers_are_replaced_and_the_calls_behind_them_are_turned_away) {
  options.stuck_timeout = 50ms;
  serve_tcp();
  const Client client(url);
  start(client, on_disk, hung);
  BOOST_TEST_REQUIRE(eventually([&] { return runs == 1; }));
  BOOST_TEST(client.call(on_disk, hung).value() == try_later);
  BOOST_TEST(client.call(on_disk, hung + 1).value() == 2U);
  BOOST_TEST(reaches("stuck_domains", 1));
  let_go();
  BOOST_TEST(ended.take() == Code::ok);
  BOOST_TEST(eventually([&] { return counter("stuck_domains") == 0; }));
  BOOST_TEST(client.call(on_disk, hung).value() == 3U);
}

BOOST_AUTO_TEST_CASE(a_wait_holds_no_thread_and_goes_on_on_a_worker) {
  serve_tcp();
  const Client client(url);
  Mailbox<uint32_t> results;
  for (int i = 0; i < 50; ++i) {
    client.call_async(take_lock, true,
                      [&](const Result<uint32_t>& result) { results.put(result ? *result : 0); });
  }
  BOOST_TEST(have(50, a_lock));
  BOOST_TEST(client.call(on_disk, hung + 1).value() == 1U);
  for (int i = 0; i < 50; ++i) {
    BOOST_TEST(wakers.take()());
    BOOST_TEST(results.take() == 1U);
  }
  // These race with the coroutine's suspension.
  for (int i = 0; i < 200; ++i) {
    start(client, take_lock, true);
    BOOST_TEST_REQUIRE(wakers.take()());
    BOOST_TEST_REQUIRE(ended.take() == Code::ok);
  }
}

BOOST_AUTO_TEST_CASE(only_a_wait_that_allows_it_is_cancelled_when_its_caller_goes) {
  serve_tcp();
  {
    const Client client(url);
    start(client, take_lock, true);
    start(client, take_lock, false);
    BOOST_TEST(have(2, a_lock));
  }
  BOOST_TEST(have(1, a_lock));
  BOOST_TEST(!wakers.take()());
  BOOST_TEST(wakers.take()());
  BOOST_TEST(eventually([&] { return runs == 1; }));
}

BOOST_AUTO_TEST_CASE(a_wait_ends_with_its_waker_or_its_server) {
  options.shutdown_timeout = 1ms;
  serve_tcp();
  const Client client(url);
  start(client, take_lock, false);
  wakers.take();
  BOOST_TEST(ended.take() == Code::connection_lost);
  start(client, take_lock, false);
  BOOST_TEST(have(1, a_lock));
  server.reset();
  BOOST_TEST(!wakers.take()());
  BOOST_TEST(runs == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
