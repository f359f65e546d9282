#include "fs/posix/tree/name_index.h"

#include <boost/test/unit_test.hpp>
#include <list>

namespace rdmarpc::fs::posix {

BOOST_AUTO_TEST_SUITE(name_index)

BOOST_AUTO_TEST_CASE(the_largest_index_makes_room_for_a_new_export) {
  constexpr uint64_t root = 1;
  constexpr size_t each = 100;
  IndexBudget budget(2 * each);
  std::list<NameIndex> indexes;
  for (int i = 0; i < 10; ++i) {
    NameIndex& index = indexes.emplace_back(root, each, budget);
    for (uint64_t inode = 2; inode < 2 + 2 * each; ++inode) {
      index.remember(inode, root, std::to_string(inode));
      BOOST_REQUIRE(budget.size() <= 2 * each);
    }
  }
  for (NameIndex& index : indexes) {
    BOOST_TEST(index.paths(1 + 2 * each).size() == 1U);
  }
  indexes.clear();
  BOOST_TEST(budget.size() == 0U);
}

BOOST_AUTO_TEST_CASE(a_search_fills_no_index_beyond_the_budget) {
  IndexBudget budget(16);
  NameIndex index(1, 100, budget);
  uint64_t inode = 2;
  while (index.offer(inode, 1, std::to_string(inode))) {
    ++inode;
  }
  index.offer(inode + 1, 1, "more");
  BOOST_TEST(budget.size() == 16U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::posix
