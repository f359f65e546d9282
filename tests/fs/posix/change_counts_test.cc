#include "fs/posix/open_files/change_counts.h"

#include <boost/test/unit_test.hpp>
#include <set>

#include "fs/posix/system_calls.h"

namespace rdmarpc::fs::posix {

BOOST_AUTO_TEST_SUITE(change_counts)

BOOST_AUTO_TEST_CASE(a_forgotten_count_never_brings_an_earlier_value_back) {
  // A second ahead, the ctime stays young for longer.
  const Attributes file{.inode = 77, .ctime = {file_clock() / 1'000'000'000 + 1, 0}};
  const std::set<uint64_t> given{change_attribute(file), count_change(file)};
  BOOST_TEST(given.size() == 2U);
  BOOST_TEST(!given.contains(file.ctime.in_nanoseconds()));
  // This inode has the same place in the table.
  count_change({.inode = file.inode + 262'139});
  BOOST_TEST(!given.contains(change_attribute(file)));
}

BOOST_AUTO_TEST_CASE(an_old_file_has_the_same_value_after_a_restart) {
  BOOST_TEST(change_attribute({.inode = 78, .ctime = {1, 5}}) == 1'000'000'005U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::posix
