// Handlers and callers that are coroutines.
#include "tests/support/fixture.h"

namespace rdmarpc::test {
namespace {

using namespace std::chrono_literals;

constexpr auto slow = procedure<uint32_t, uint32_t>(1);
constexpr auto relayed = procedure<uint32_t, uint32_t>(2);
constexpr auto text = procedure<std::string, std::string>(3);

}  // namespace

BOOST_FIXTURE_TEST_SUITE(waiting_handlers, Fixture)

BOOST_AUTO_TEST_CASE(a_handler_that_sleeps_keeps_its_arguments_and_holds_up_no_other) {
  program.add(text, [](Call& call, const std::string& word) -> Task<std::string> {
    if (word != "now") {
      co_await call.executor().sleep_for(word == "never" ? 1h : 1ms, call.stop_token());
    }
    co_return word + word;
  });
  serve();
  const Client client(url);
  BOOST_TEST(*client.call(text, "now") == "nownow");
  start(client, text, "never");
  const std::string word(100, 'x');
  BOOST_TEST(*client.call(text, word) == word + word);
  BOOST_TEST(ended.size() == 0U);
}

BOOST_AUTO_TEST_CASE(offloaded_work_runs_once_on_a_worker_and_comes_back) {
  std::atomic<int> starts{0};
  program.add(slow, [&](Call& call, uint32_t number) -> Task<uint32_t> {
    ++starts;
    const auto work = [&] {
      if (number == 0) {
        throw std::runtime_error("on purpose");
      }
      return call.on_worker() ? number : 0;
    };
    const uint32_t result = co_await call.offload(work);
    co_return call.executor().is_current() && !call.on_worker() ? result : 0;
  });
  serve();
  const Client client(url);
  BOOST_TEST(*client.call(slow, 5) == 5U);
  BOOST_TEST(starts == 1);
  BOOST_TEST(client.call(slow, 0).status().code == Code::system_err);
}

BOOST_AUTO_TEST_CASE(whoever_awaits_a_task_goes_on_where_it_ended) {
  const auto go_to_worker = [](Call& call) -> Task<> { co_await call.resume_on_worker(); };
  program.add(slow, [&](Call& call, uint32_t) -> Task<uint32_t> {
    co_await go_to_worker(call);
    const bool first = call.on_worker();
    co_await call.executor().schedule();
    const bool second = call.on_worker();
    co_await go_to_worker(call);
    co_return first && !second && call.on_worker() ? 1 : 0;
  });
  serve();
  const Client client(url);
  for (int i = 0; i < 300; ++i) {
    BOOST_TEST_REQUIRE(*client.call(slow) == 1U);
  }
}

BOOST_AUTO_TEST_CASE(a_handler_awaits_another_call_and_stays_on_its_shard) {
  std::optional<Client> upstream;
  program.add(slow, [](uint32_t number) { return number + 1; });
  program.add(relayed, [&](Call& call, uint32_t number) -> Task<uint32_t> {
    const Result<uint32_t> result = co_await upstream->co_call(slow, number);
    co_return call.executor().is_current() ? *result : 0;
  });
  serve();
  upstream.emplace(url);
  const Client client(url);
  BOOST_TEST(*sync_wait(client.co_call(relayed, 41)) == 42U);
  BOOST_TEST(sync_wait(client.co_call(relayed, -1)).status().code == Code::cannot_send);
}

BOOST_AUTO_TEST_CASE(a_handler_learns_that_its_caller_has_gone) {
  Mailbox<std::string> steps;
  program.add(slow, [&](Call& call, uint32_t) -> Task<uint32_t> {
    steps.put("waiting");
    try {
      co_await call.executor().sleep_for(1h, call.stop_token());
    } catch (const Cancelled&) {
      steps.put("cancelled");
    }
    co_return 0;
  });
  serve();
  std::optional<Client> client(std::in_place, url);
  start(*client, slow);
  BOOST_TEST(steps.take() == "waiting");
  client.reset();
  BOOST_TEST(steps.take() == "cancelled");
  BOOST_TEST(server->stop());
}

BOOST_AUTO_TEST_CASE(stopping_ends_handlers_that_wait_for_a_timer_or_a_worker) {
  const auto frames = std::make_shared<int>();
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  program.add(slow, [&](Call& call, uint32_t kind) -> Task<uint32_t> {
    const std::shared_ptr<const int> counted = frames;
    if (kind == 0) {
      co_await call.executor().sleep_for(1h);
    } else {
      co_await call.offload([&] { released.wait(); });
    }
    co_return *counted;
  });
  options.workers = 1;
  options.shutdown_timeout = 1ms;
  serve();
  const Client client(url);
  BOOST_TEST(client.call(null).status().code == Code::ok);
  for (const uint32_t kind : {0, 1, 1}) {
    start(client, slow, kind);
  }
  BOOST_TEST(eventually([&] { return frames.use_count() == 4; }));
  BOOST_TEST(!server->stop());
  release.set_value();
  server.reset();
  BOOST_TEST(frames.use_count() == 1);
  for (int i = 0; i < 3; ++i) {
    BOOST_TEST(ended.take() == Code::connection_lost);
  }
}

BOOST_AUTO_TEST_CASE(a_responder_answers_later_with_its_own_type) {
  Mailbox<Responder<uint32_t>> parked;
  program.add(slow,
              [&, only_moved = std::make_unique<int>()](Responder<uint32_t> responder, uint32_t) {
                parked.put(std::move(responder));
              });
  serve();
  const Client client(url);
  Mailbox<Result<uint32_t>> results;
  const auto answered = [&](auto value) {
    client.call_async(slow, 0, [&, only_moved = std::make_unique<int>()](Result<uint32_t> result) {
      results.put(std::move(result));
    });
    parked.take().reply(value);
    return results.take();
  };
  BOOST_TEST(*answered(size_t{7}) == 7U);
  BOOST_TEST(answered(-1).status().code == Code::system_err);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
