// A walk over a tree that is renamed under it.
#include "fs/posix/tree/walk.h"

#include <set>

#include "tests/programs/nfs3/support.h"
#include "tests/support/fixture.h"

namespace rdmarpc::fs::posix {
namespace {

using nfs3::test::make_directory;
using nfs3::test::write_file;

struct TwoDirectories : nfs3::test::Scratch {
  TwoDirectories() {
    for (const char* name : {"a", "b"}) {
      make_directory(exported / name);
      write_file(exported / name / "file", "");
    }
    // A walk distrusts a directory that was changed in the tick in which it began.
    const Tree tree(exported);
    BOOST_REQUIRE(rdmarpc::test::eventually(
        [&] { return Walk::run(tree, [](const auto&...) { return true; }) == Walk::End::whole; }));
  }

  /// Once in the first directory, it has `change` deal with the other, and notes where it has been.
  Walk::End walk(const std::function<void(const std::filesystem::path& other)>& change) {
    return Walk::run(Tree(exported), [&](const std::vector<Walk::Level>& levels, int, const auto&) {
      if (levels.size() == 2 && seen.empty()) {
        change(exported / (levels[1].name == "a" ? "b" : "a"));
      }
      if (levels.size() == 2) {
        seen.insert(levels[1].name);
      }
      return true;
    });
  }

  std::set<std::string> seen;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(walks, TwoDirectories)

BOOST_AUTO_TEST_CASE(a_directory_that_leaves_a_link_behind_is_followed) {
  const Walk::End end = walk([&](const std::filesystem::path& other) {
    std::filesystem::rename(other, exported / "renamed");
    std::filesystem::create_directory_symlink("renamed", other);
  });
  BOOST_TEST((end == Walk::End::disturbed));
  BOOST_TEST(seen.contains("renamed"));
}

BOOST_AUTO_TEST_CASE(a_directory_that_leaves_nothing_behind_is_followed) {
  walk([&](const std::filesystem::path& other) {
    std::filesystem::rename(other, exported / "renamed");
  });
  BOOST_TEST(seen.contains("renamed"));
}

BOOST_AUTO_TEST_CASE(a_directory_that_moves_out_of_sight_is_missed_knowingly) {
  const Walk::End end = walk([&](const std::filesystem::path& other) {
    std::filesystem::rename(other, outside / "moved");
    write_file(other, "");
  });
  BOOST_TEST((end == Walk::End::disturbed));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::posix
