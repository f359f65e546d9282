// GNU tar makes the archives, which the example's reader must understand or refuse.
#include "examples/tarfs/archive.h"

#include <fmt/core.h>

#include <cstdlib>

#include "tests/support/errors.h"

namespace {

struct ArchiveFolder {
  ArchiveFolder() { BOOST_REQUIRE(mkdtemp(folder.data()) != nullptr); }
  ~ArchiveFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  std::string path() const { return folder + "/a.tar"; }

  /// The commands run in the folder, and leave a.tar there.
  void run(const std::string& commands) const {
    BOOST_TEST_REQUIRE(std::system(fmt::format("set -e; cd '{}'; {}", folder, commands).c_str()) ==
                       0);
  }
  const Archive& read(const std::string& commands = ":") {
    run(commands);
    return archive.emplace(path());
  }

  const Member& member(const std::filesystem::path& name) const {
    uint64_t number = 1;
    for (const auto& part : name) {
      number = archive->at(number).children.at(part);
    }
    return archive->at(number);
  }
  std::string names_in(const std::string& directory) const {
    std::string names;
    for (const auto& [name, number] : member(directory).children) {
      names += name + ' ';
    }
    return names;
  }
  std::string bytes() const {
    std::string all(std::filesystem::file_size(path()), 0);
    std::ifstream(path(), std::ios::binary).read(all.data(), std::ssize(all));
    return all;
  }
  std::string data(const std::string& name) const {
    return bytes().substr(member(name).data_offset, member(name).attributes.size);
  }

  /// Changes the header at `start` as no tar would, and gives it a checksum to match.
  void forge(size_t start, size_t field, const std::string& value) const {
    std::string all = bytes();
    all.replace(start + field, value.size(), value).replace(start + 148, 8, 8, ' ');
    unsigned sum = 0;
    for (const unsigned char byte : all.substr(start, 512)) {
      sum += byte;
    }
    std::ofstream(path(), std::ios::binary)
        << all.replace(start + 148, 6, fmt::format("{:06o}", sum));
  }

  std::string folder = std::filesystem::temp_directory_path() / "archive-XXXXXX";
  std::optional<Archive> archive;
};

BOOST_FIXTURE_TEST_SUITE(tar_archives, ArchiveFolder)

BOOST_AUTO_TEST_CASE(long_names_and_targets_are_whole_and_belong_to_one_member) {
  for (const size_t length : {99, 100, 101, 255}) {
    const std::string name(length, 'n');
    const std::string other(length, 'o');
    read(
        fmt::format("printf long >{0}; ln -sf {0} soft; ln {0} {1}; printf short >short; "
                    "tar --format=gnu -cf a.tar {0} soft {1} short",
                    name, other));
    BOOST_TEST(names_in("") == fmt::format("{} {} short soft ", name, other));
    BOOST_TEST(data(name) + data(other) + data("short") == "longlongshort");
    BOOST_TEST(member("soft").link_target == name);
    BOOST_TEST(member("soft").attributes.size == length);
  }
}

BOOST_AUTO_TEST_CASE(a_ustar_name_continues_its_prefix) {
  const std::string name = std::string(150, 'd') + '/' + std::string(100, 'f');
  read(fmt::format("mkdir $(dirname {0}); printf x >{0}; tar --format=ustar -cf a.tar {0}", name));
  BOOST_TEST(data(name) == "x");
}

BOOST_AUTO_TEST_CASE(hard_links_share_a_file_until_a_later_member_replaces_one) {
  read("mkdir d; printf old >a; ln a d/b; ln a c; tar --format=gnu -cf a.tar a d c a");
  BOOST_TEST(member("a").attributes.inode == member("d/b").attributes.inode);
  BOOST_TEST(member("c").attributes.links == 3U);

  read("rm a; printf new >a; tar -rf a.tar a");
  BOOST_TEST(data("a") + data("d/b") + data("c") == "newoldold");
  BOOST_TEST(member("a").attributes.links == 1U);
  BOOST_TEST(member("c").attributes.links == 2U);
}

BOOST_AUTO_TEST_CASE(a_hard_link_to_a_directory_or_a_missing_member_is_left_out) {
  read("mkdir d; touch a; ln a b; tar --format=gnu -cf a.tar d a b; tar --delete -f a.tar a");
  BOOST_TEST(names_in("") == "d ");
  forge(512, 157, "d");
  read();
  BOOST_TEST(names_in("") == "d ");
}

BOOST_AUTO_TEST_CASE(no_name_leaves_the_tree_or_turns_a_directory_into_a_file) {
  for (const char* name : {".", "..", "/", "d", "d/", "d/.."}) {
    read(
        fmt::format("mkdir -p d; touch d/kept a; tar --format=gnu -cf a.tar d; "
                    "tar -P --transform='s|a|{}|' -rf a.tar a",
                    name));
    BOOST_TEST((member("").attributes.type == fs::FileType::directory), name);
    BOOST_TEST((member("d").attributes.type == fs::FileType::directory), name);
    BOOST_TEST(names_in("") + names_in("d") == "d kept ");
  }
  read("printf x >a; tar --format=gnu -P --transform='s|a|/../../etc/a|' -cf a.tar a");
  BOOST_TEST(data("etc/a") == "x");
}

BOOST_AUTO_TEST_CASE(numbers_may_be_too_large_for_octal_or_negative) {
  read("touch a; tar --format=gnu --owner=:4000000000 --mtime=@-5 --mode=4711 -cf a.tar a");
  BOOST_TEST(member("a").attributes.uid == 4'000'000'000U);
  BOOST_TEST(member("a").attributes.mtime.seconds == -5);
  BOOST_TEST(member("a").attributes.mode == 04711U);
}

BOOST_AUTO_TEST_CASE(an_archive_that_is_cut_anywhere_is_refused) {
  // A long name and the file each take a header and a block, and one block of zeros ends the list.
  run(fmt::format("printf x >{0}; tar --format=gnu -cf a.tar {0}", std::string(120, 'n')));
  std::filesystem::resize_file(path(), 5 * 512);
  BOOST_TEST(read().size() == 2U);
  for (int size = 5 * 512 - 1; size >= 0; --size) {
    std::filesystem::resize_file(path(), size);
    CHECK_FAILS(archive.emplace(path()), "name a whole tar archive");
  }
}

BOOST_AUTO_TEST_CASE(a_damaged_header_is_refused) {
  run("printf x >a; tar --format=gnu -cf a.tar a");
  std::fstream(path(), std::ios::in | std::ios::out) << 'b';
  CHECK_FAILS(read(), "is damaged");
  // This size would lead back to its own header.
  forge(0, 124, std::string(10, '\xff') + '\xfe' + '\0');
  CHECK_FAILS(read(), "is damaged");
}

BOOST_AUTO_TEST_CASE(other_formats_are_refused_with_the_fix) {
  run("head -c 2000 /dev/urandom >a; truncate -s 1M sparse");
  for (const char* options :
       {"--format=pax a", "--format=v7 a", "-z a", "--format=gnu -S sparse"}) {
    CHECK_FAILS(read(std::string("tar -cf a.tar ") + options), "make it with tar --format=gnu");
  }
  BOOST_TEST(read("tar -cf a.tar -T /dev/null").size() == 1U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
