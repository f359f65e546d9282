// What a back end that can be written to must do for NFS version 4.
#include <set>

#include "tests/fs/backends.h"
#include "tests/programs/nfs3/served.h"

namespace rdmarpc::fs::test {
namespace {

// No file system has larger blocks.
constexpr uint64_t largest_block = 64 << 10;

template <class On>
struct Extended : On {
  Result<uint64_t> seek(const FileId& id, uint64_t offset, Content wanted) {
    return this->run(this->backend->seek(*this, this->ref(id), offset, wanted));
  }
  Errc fallocate(const FileId& id, uint64_t offset, uint64_t length, Content wanted) {
    return this->run(this->backend->fallocate(*this, this->ref(id), offset, length, wanted));
  }
  Result<size_t> copy(const FileId& from, const FileId& to, const CopyRange& range) {
    return this->run(this->backend->copy(*this, this->ref(from), this->second = {to}, range));
  }
  Errc set_xattr(const FileId& id, const NewXattr& wanted) {
    return this->run(this->backend->set_xattr(*this, this->ref(id), wanted));
  }
  Result<std::string> get_xattr(const FileId& id, const std::string& name) {
    return this->run(this->backend->get_xattr(*this, this->ref(id), name));
  }
  Result<std::vector<std::string>> list_xattrs(const FileId& id) {
    return this->run(this->backend->list_xattrs(*this, this->ref(id)));
  }
  Errc hold(const FileId& id) { return this->run(this->backend->hold(*this, this->ref(id))); }
  uint64_t change_attribute(const FileId& id) {
    return this->backend->change_attribute(value_of(this->stat(id)));
  }

  const FileId root = this->backend->root();
  const FileId file = this->make(root, "f", FileType::regular, 0600);
};

}  // namespace

BOOST_AUTO_TEST_SUITE(contract)

BOOST_AUTO_TEST_CASE_TEMPLATE(each_change_gives_a_file_a_new_number, On, Backends) {
  Extended<On> on;
  std::set<uint64_t> seen{on.change_attribute(on.file)};
  const auto has_moved = [&](Errc status) {
    return status == Errc::ok && seen.insert(on.change_attribute(on.file)).second;
  };
  for (int round = 0; round < 5; ++round) {
    BOOST_TEST(has_moved(on.write(on.file, 0, "same").error()));
    BOOST_TEST(has_moved(on.copy(on.file, on.file, {0, 4, 4}).error()));
    BOOST_TEST(has_moved(on.fallocate(on.file, 0, 4, Content::hole)));
    BOOST_TEST(has_moved(on.set(on.file, {.mode = 0600})));
    BOOST_TEST(has_moved(on.set_xattr(on.file, {"name", std::to_string(round)})));
    BOOST_TEST(has_moved(on.link(on.file, on.root, "g")));
    BOOST_TEST(has_moved(on.remove(on.root, "g")));
  }
  on.contents(on.file);
  BOOST_TEST(!has_moved(Errc::ok));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_held_file_outlasts_its_names_until_each_release, On, Backends) {
  Extended<On> on;
  BOOST_TEST((on.hold(on.file) == Errc::ok && on.hold(on.file) == Errc::ok));
  BOOST_TEST(on.remove(on.root, "f") == Errc::ok);
  on.backend->release(on.file);
  BOOST_TEST(value_of(on.write(on.file, 0, "content")) == 7U);
  BOOST_TEST(on.contents(on.file) == "content");
  BOOST_TEST(value_of(on.stat(on.file)).links == 0U);
  BOOST_TEST(on.link(on.file, on.root, "g") == Errc::not_found);
  on.backend->release(on.file);
  BOOST_TEST(on.stat(on.file).error() == Errc::stale);
  BOOST_TEST(on.hold(on.file) == Errc::stale);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(holes_are_made_found_and_filled, On, Backends) {
  Extended<On> on;
  value_of(on.write(on.file, 0, std::string(3 * largest_block, 'x')));
  BOOST_TEST(on.fallocate(on.file, largest_block - 1, largest_block + 1, Content::hole) ==
             Errc::ok);
  BOOST_TEST(text(value_of(on.read(on.file, largest_block - 2, 2)).bytes) == std::string("x\0", 2));
  BOOST_TEST(value_of(on.seek(on.file, 0, Content::hole)) == largest_block);
  BOOST_TEST(value_of(on.seek(on.file, largest_block, Content::data)) == 2 * largest_block);
  BOOST_TEST(value_of(on.seek(on.file, 2 * largest_block, Content::hole)) == 3 * largest_block);
  BOOST_TEST(on.seek(on.file, 3 * largest_block, Content::hole).error() == Errc::no_address);
  BOOST_TEST(value_of(on.stat(on.file)).used < 3 * largest_block);
  const std::string before = on.contents(on.file);
  BOOST_TEST(on.fallocate(on.file, 0, 4 * largest_block, Content::data) == Errc::ok);
  BOOST_TEST(value_of(on.stat(on.file)).used >= 4 * largest_block);
  BOOST_TEST((on.contents(on.file) == before + std::string(largest_block, '\0')));
  BOOST_TEST(on.seek(on.root, 0, Content::data).error() == Errc::is_directory);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_copy_ends_where_its_source_does, On, Backends) {
  Extended<On> on;
  const FileId to = on.make(on.root, "to");
  value_of(on.write(on.file, 0, "0123456789"));
  BOOST_TEST(value_of(on.copy(on.file, to, {7, 2, 99})) == 3U);
  BOOST_TEST(value_of(on.copy(on.file, to, {10, 20, 99})) == 0U);
  BOOST_TEST(on.contents(to) == std::string(2, '\0') + "789");
  BOOST_TEST(on.copy(on.root, to, {0, 0, 1}).error() == Errc::is_directory);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(extended_attributes_keep_their_values, On, Backends) {
  Extended<On> on;
  const std::string value = std::string(999, 'x') + '\0' + "y";
  BOOST_TEST(on.set_xattr(on.file, {"name", value, false, true}) == Errc::no_xattr);
  BOOST_TEST(on.set_xattr(on.file, {"name", value, true}) == Errc::ok);
  BOOST_TEST(on.set_xattr(on.file, {"name", "", true}) == Errc::exists);
  BOOST_TEST(value_of(on.get_xattr(on.file, "name")) == value);
  BOOST_TEST(value_of(on.list_xattrs(on.file)) == std::vector<std::string>{"name"});
  BOOST_TEST(on.set_xattr(on.file, {"name"}) == Errc::ok);
  BOOST_TEST(on.get_xattr(on.file, "name").error() == Errc::no_xattr);
  BOOST_TEST(on.set_xattr(on.make(on.root, "p", FileType::fifo), {"name", ""}) ==
             Errc::not_permitted);
}

BOOST_AUTO_TEST_SUITE(other_users,
                      *nfs3::test::only_if(acts_as_callers, "it needs to act as other users"))

BOOST_AUTO_TEST_CASE_TEMPLATE(the_mode_guards_holes_copies_and_extended_attributes, On, Backends) {
  Extended<On> on;
  const FileId open_to_all = on.make(on.root, "open", FileType::regular, 06777);
  value_of(on.write(on.file, 0, "secret"));
  value_of(on.write(open_to_all, 0, "public"));
  BOOST_TEST(on.set_xattr(on.file, {"name", "secret"}) == Errc::ok);
  on.user = {1003, 2003};
  BOOST_TEST(on.seek(on.file, 0, Content::data).error() == Errc::access_denied);
  BOOST_TEST(on.fallocate(on.file, 0, 1, Content::hole) == Errc::access_denied);
  BOOST_TEST(on.copy(on.file, open_to_all, {0, 0, 6}).error() == Errc::access_denied);
  BOOST_TEST(on.copy(open_to_all, on.file, {0, 0, 6}).error() == Errc::access_denied);
  BOOST_TEST(on.get_xattr(on.file, "name").error() == Errc::access_denied);
  BOOST_TEST(on.list_xattrs(on.file).error() == Errc::access_denied);
  BOOST_TEST(on.set_xattr(on.file, {"name"}) == Errc::access_denied);
  BOOST_TEST(value_of(on.stat(open_to_all)).mode == 06777U);
  BOOST_TEST(value_of(on.copy(open_to_all, open_to_all, {0, 6, 6})) == 6U);
  BOOST_TEST(value_of(on.stat(open_to_all)).mode == 0777U);
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::test
