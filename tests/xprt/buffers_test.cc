// The memory that a call takes, and replies from a program's own. This runs on every transport.
#include "tests/support/fixture.h"

namespace rdmarpc::test {
namespace {

struct TwoParts {
  xdr::Bulk first;
  xdr::Bulk second;
};

constexpr auto sized_read = procedure<uint32_t, xdr::Bulk>(1);
constexpr auto two_parts = procedure<xdr::Void, TwoParts>(2, false);

}  // namespace

BOOST_FIXTURE_TEST_SUITE(buffers, Fixture)

BOOST_AUTO_TEST_CASE(a_reply_is_a_chain_whose_owners_are_released_after_it) {
  const auto large = std::make_shared<std::vector<std::byte>>(random_bytes(300'001, 1));
  const std::vector<std::byte> small = random_bytes(5, 2);
  std::atomic<int> releases{0};
  program.add(two_parts, [&](Call& call, xdr::Void) {
    // Its owner spoils it, which the client would see if that came too early.
    auto copy = std::make_unique<std::vector<std::byte>>(*large);
    const Bytes bytes = *copy;
    Buffer first(bytes, [&releases, copy = std::move(copy)] {
      std::ranges::fill(*copy, std::byte{0});
      ++releases;
    });
    call.attach(Buffer(large));
    return TwoParts{call.attach(std::move(first)), call.attach(Buffer(small, {}))};
  });
  serve();
  const Client client(url);
  // The second is a retransmission, whose reply comes from the cache.
  for (int i = 0; i < 2; ++i) {
    const Result<TwoParts> result = client.call(two_parts, {}, {.xid = 1});
    BOOST_TEST((same(result->first.bytes, *large) && same(result->second.bytes, small)));
    BOOST_TEST(eventually([&] { return releases == 1 && large.use_count() == 1; }));
  }
}

BOOST_AUTO_TEST_CASE(owners_are_released_when_the_client_or_the_server_has_gone) {
  const auto data = std::make_shared<std::string>(100'000, 'x');
  hold(sized_read);
  options.shutdown_timeout = {};
  serve();
  for (const bool server_goes : {false, true}) {
    std::optional<Client> client(std::in_place, url);
    start(*client, sized_read);
    Call call = held.take();
    const xdr::Bulk bulk = call.attach(Buffer(data));
    server_goes ? server.reset() : client.reset();
    call.reply(bulk);
    BOOST_TEST(eventually([&] { return data.use_count() == 1; }));
  }
}

BOOST_AUTO_TEST_CASE(a_call_takes_only_the_memory_that_its_arguments_ask_for) {
  constexpr size_t calls = 8;
  constexpr uint32_t size = 4096;
  hold(sized_read);
  program.bound_results(sized_read, [](uint32_t wanted) { return size_t{wanted} + 4; });
  // This would hold only a few calls that took the payload limit each.
  options.pool_budget = 4 << 20;
  serve();
  std::deque<Client> clients;
  for (size_t i = 0; i < calls; ++i) {
    start(clients.emplace_back(url), sized_read, size);
  }
  BOOST_TEST_REQUIRE(eventually([&] { return held.size() == calls; }));
  for (size_t i = 0; i < calls; ++i) {
    Call call = held.take();
    call.reply(call.zeros(size));
    BOOST_TEST(ended.take() == Code::ok);
  }
  BOOST_CHECK_THROW(Program("none", program_number, 1).bound_results(sized_read, std::identity()),
                    InvalidArgument);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::test
