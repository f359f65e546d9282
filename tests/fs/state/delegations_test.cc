#include "fs/state/delegations.h"

#include <boost/test/unit_test.hpp>

namespace rdmarpc::fs::test {

BOOST_AUTO_TEST_SUITE(delegation_table)

BOOST_AUTO_TEST_CASE(a_recall_pauses_the_delegations_of_its_own_file_only) {
  const auto table = std::make_shared<Delegations>();
  const Delegations::File recalled{1, 7};
  const Delegations::Recall ignore = [] {};
  BOOST_TEST(table->grant(recalled, 1, ignore, false));
  BOOST_TEST(table->begin_change(recalled, 2) == nullptr);
  table->end(recalled, 1);

  BOOST_TEST(!table->grant(recalled, 1, ignore, false));
  BOOST_TEST(table->grant({2, recalled.inode}, 1, ignore, false));
  size_t refused = 0;
  for (uint64_t inode = recalled.inode + 1; inode < 10'000; ++inode) {
    refused += table->grant({1, inode}, 1, ignore, false) ? 0 : 1;
  }
  BOOST_TEST(refused == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::test
