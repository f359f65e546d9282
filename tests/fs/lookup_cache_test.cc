#include "fs/exports/clients/lookup_cache.h"

#include <atomic>
#include <boost/test/unit_test.hpp>
#include <semaphore>

#include "tests/support/fixture.h"

namespace rdmarpc::fs::test {
namespace {

std::counting_semaphore<> answers_released{0};
std::atomic<int> answers_given{0};

std::optional<LookupCache::Words> count_when_released(const std::string& /*key*/) {
  answers_released.acquire();
  return LookupCache::Words{std::to_string(++answers_given)};
}

/// Says whether the first answer is given while the second is awaited.
bool bridges_a_renewal(LookupCache& cache) {
  const auto gets_next_answer = [&] {
    const LookupCache::Words next{std::to_string(answers_given + 1)};
    answers_released.release();
    return rdmarpc::test::eventually([&] {
      const LookupCache::Answer answer = cache.get("key");
      return answer.words && *answer.words == next;
    });
  };
  BOOST_TEST(cache.get("key").awaited_since.has_value());
  BOOST_TEST(gets_next_answer());
  cache.expire();
  const LookupCache::Answer meanwhile = cache.get("key");
  BOOST_TEST(meanwhile.awaited_since.has_value() == (meanwhile.words == nullptr));
  BOOST_TEST(gets_next_answer());
  return meanwhile.words != nullptr;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(lookup_cache)

BOOST_AUTO_TEST_CASE(only_a_recent_answer_is_given_while_it_is_renewed) {
  LookupCache::Service service{
      .find = count_when_released, .max_threads = 1, .outlasts_failures = true};
  BOOST_TEST((service.max_age == std::chrono::minutes(5)));
  static auto* const recent = new LookupCache(service);
  BOOST_TEST(bridges_a_renewal(*recent));
  service.max_age = {};
  static auto* const aged = new LookupCache(service);
  BOOST_TEST(!bridges_a_renewal(*aged));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::test
