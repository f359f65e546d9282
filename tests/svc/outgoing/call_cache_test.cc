// What a client keeps of its finished calls.
#include "svc/outgoing/call_cache.h"

#include <set>

#include "tests/support/fixture.h"

namespace rdmarpc::test {
namespace {

struct Caching : Fixture {
  static constexpr uint32_t size = 1 << 20;
  static constexpr auto produce = procedure<uint32_t, xdr::Bulk>(1);

  Caching() {
    program.add(produce, [](Call& call, uint32_t length) { return call.zeros(length); });
    serve();
  }

  /// So many large results, which all exist at once.
  static std::vector<Result<xdr::Bulk>> burst(const Client& client, size_t calls) {
    std::vector<Result<xdr::Bulk>> results;
    while (results.size() < calls) {
      BOOST_REQUIRE(results.emplace_back(client.call(produce, size)));
    }
    return results;
  }

  static size_t kept_mebibytes() { return svc::CallCache::budget.used / size; }
};

BOOST_FIXTURE_TEST_SUITE(call_cache, Caching)

BOOST_AUTO_TEST_CASE(asynchronous_calls_reuse_their_memory) {
  const Client client(url);
  Mailbox<const std::byte*> places;
  std::set<const std::byte*> distinct;
  for (int i = 0; i < 32; ++i) {
    client.call_async(produce, size, [&](Result<xdr::Bulk> result) {
      // The result goes first, so that the next call finds its memory free.
      const std::byte* const place = Result(std::move(result))->bytes.data();
      places.put(place);
    });
    distinct.insert(places.take());
  }
  BOOST_TEST(distinct.size() == 1U);
}

BOOST_AUTO_TEST_CASE(what_is_kept_goes_with_its_client_and_a_result_outlives_both) {
  std::optional<Client> client(url);
  std::vector<Result<xdr::Bulk>> results = burst(*client, 9);
  const Result<xdr::Bulk> last = std::move(results.back());
  results.clear();
  BOOST_TEST(kept_mebibytes() == 8U);
  client.reset();
  BOOST_TEST(svc::CallCache::budget.used == 0U);
  BOOST_TEST(same(last->bytes, std::vector<std::byte>(size)));
}

BOOST_AUTO_TEST_CASE(what_a_burst_left_is_freed_once_it_goes_unused) {
  const Client client(url);
  burst(client, 8);
  BOOST_TEST(kept_mebibytes() == 8U);
  for (size_t i = 0; i < 2 * svc::CallCache::trim_period; ++i) {
    client.call(null).value();
  }
  BOOST_TEST(kept_mebibytes() == 1U);
}

BOOST_AUTO_TEST_CASE(all_clients_share_one_budget) {
  const size_t limit = std::exchange(svc::CallCache::budget.limit, 4 * size + size / 2);
  const Client first(url);
  const Client second(url);
  burst(first, 3);
  burst(second, 3);
  svc::CallCache::budget.limit = limit;
  BOOST_TEST(kept_mebibytes() == 4U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::test
