// Long polls, as the manual shows them.
#include <set>

#include "tests/support/fixture.h"

namespace rdmarpc::test {
namespace {

constexpr auto next_event = procedure<xdr::Void, std::string>(1);

struct LongPoll : Fixture {
  LongPoll() {
    program.add(next_event, [this](Responder<std::string> responder, xdr::Void) {
      parked.put(std::move(responder));
    });
    options.pool_budget = 16 << 20;
    options.max_connections_per_address = 4;
  }

  std::array<std::string, 2> both_transports() {
    serve();
    return {url, server->listen("tcp://127.0.0.1:0").to_string()};
  }

  Mailbox<Responder<std::string>> parked;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(parked_calls, LongPoll)

BOOST_AUTO_TEST_CASE(abandoned_calls_do_not_lock_the_server_up) {
  std::vector<Responder<std::string>> abandoned;
  for (const std::string& where : both_transports()) {
    for (int i = 0; i < 25; ++i) {
      {
        const Client client(where);
        start(client, next_event);
        abandoned.push_back(parked.take());
      }
      BOOST_TEST_REQUIRE(reaches("connections_closed", abandoned.size()));
    }
  }
  for (Responder<std::string>& responder : abandoned) {
    responder.reply("nobody hears this");
  }
}

BOOST_AUTO_TEST_CASE(more_calls_wait_than_the_pool_has_replies_for) {
  constexpr size_t calls = 40;
  for (const std::string& where : both_transports()) {
    const Client client(where);
    // On RDMA, credits grow with the replies.
    for (int i = 0; i < 300; ++i) {
      start(client, null);
    }
    BOOST_TEST(eventually([&] { return ended.size() % 300 == 0 && ended.size() != 0; }));
    Mailbox<std::string> events;
    for (size_t i = 0; i < calls; ++i) {
      client.call_async(next_event, {}, [&](const Result<std::string>& event) {
        events.put(event ? *event : "lost");
      });
    }
    BOOST_TEST_REQUIRE(eventually([&] { return parked.size() == calls; }));
    std::multiset<std::string> sent;
    std::multiset<std::string> received;
    for (size_t i = 0; i < calls; ++i) {
      parked.take().reply(*sent.emplace(i % 2 == 0 ? i : 900'001, static_cast<char>('A' + i)));
    }
    for (size_t i = 0; i < calls; ++i) {
      received.insert(events.take());
    }
    BOOST_TEST((received == sent));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
