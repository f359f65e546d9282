// What every back end that can be written to must do.
#include <set>

#include "tests/fs/backends.h"
#include "tests/programs/nfs3/served.h"

namespace rdmarpc::fs::test {
namespace {

using IfExists = NewFile::IfExists;
using Page = std::map<std::string, std::optional<Found>>;
constexpr FileType folder = FileType::directory;

Credentials owner() { return {1001, 2001}; }
Credentials colleague() { return {1002, 2002, {2001}}; }
Credentials stranger() { return {1003, 2003}; }

}  // namespace

BOOST_AUTO_TEST_SUITE(contract)

BOOST_AUTO_TEST_CASE_TEMPLATE(names_lead_to_their_files_and_never_above_the_root, On, Backends) {
  On on;
  const FileId root = on.backend->root();
  const FileId directory = on.make(root, "d", folder);
  const FileId file = on.make(directory, "f", FileType::regular, 0640);
  const Found found = value_of(on.lookup(directory, "f"));
  BOOST_TEST((found.id == file && found.attributes.inode == file.inode));
  BOOST_TEST(found.attributes.mode == 0640U);
  BOOST_TEST(found.attributes.uid == on.user.uid);
  BOOST_TEST((on.first.attributes.value().type == folder));
  BOOST_TEST((value_of(on.lookup(directory, ".")).id == directory));
  BOOST_TEST((value_of(on.lookup(directory, "..")).id == root));
  BOOST_TEST((value_of(on.lookup(root, "..")).id == root));
  BOOST_TEST(on.lookup(root, "f").error() == Errc::not_found);
  BOOST_TEST(on.lookup(file, "f").error() == Errc::not_directory);
  BOOST_TEST(on.create(file, "f").error() == Errc::not_directory);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_file_in_use_has_a_path, On, Backends) {
  On on;
  const FileId root = on.backend->root();
  const FileId directory = on.make(root, "d", folder);
  const FileId file = on.make(directory, "f");
  BOOST_TEST(on.backend->path_of(root).value() == "");
  BOOST_TEST(on.backend->path_of(file).value() == "d/f");
  BOOST_TEST(on.rename(root, "d", root, "e") == Errc::ok);
  BOOST_TEST(on.rename(directory, "f", directory, "g") == Errc::ok);
  BOOST_TEST(on.backend->path_of(file).value() == "e/g");
  BOOST_TEST(on.remove(directory, "g") == Errc::ok);
  BOOST_TEST(!on.backend->path_of(file));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(data_holes_and_truncation_read_back, On, Backends) {
  On on;
  const FileId root = on.backend->root();
  const FileId file = on.make(root, "f");
  BOOST_TEST(value_of(on.read(file)).at_end);
  BOOST_TEST(value_of(on.write(file, 8190, "abcdef")) == 6U);
  BOOST_TEST(on.first.before.value().size == 0U);
  BOOST_TEST(on.first.attributes.value().size == 8196U);
  BOOST_TEST(on.contents(file) == std::string(8190, '\0') + "abcdef");
  const ReadData middle = value_of(on.read(file, 8191, 3));
  BOOST_TEST((text(middle.bytes) == "bcd" && !middle.at_end));
  const ReadData beyond = value_of(on.read(file, UINT64_MAX));
  BOOST_TEST((beyond.bytes.empty() && beyond.at_end));
  BOOST_TEST(on.set(file, {.size = 8191}) == Errc::ok);
  BOOST_TEST(on.set(file, {.size = 8196}) == Errc::ok);
  BOOST_TEST(on.contents(file) == std::string(8190, '\0') + "a" + std::string(5, '\0'));
  BOOST_TEST(on.run(on.backend->flush(on, on.ref(file))) == Errc::ok);
  BOOST_TEST(on.backend->write_losses() == 0U);
  BOOST_TEST(on.read(root).error() == Errc::is_directory);
  BOOST_TEST(on.write(root, 0, "x").error() == Errc::is_directory);
  BOOST_TEST(on.run(on.backend->flush(on, on.ref(root))) == Errc::is_directory);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_taken_name_is_treated_as_asked, On, Backends) {
  On on;
  const FileId root = on.backend->root();
  const FileId file = on.make(root, "f", FileType::regular, 0644);
  value_of(on.write(file, 0, "data"));
  BOOST_TEST(on.create(root, "f").error() == Errc::exists);
  BOOST_TEST(on.create(root, "f", {folder}).error() == Errc::exists);
  const NewFile reuse{.attributes = {.mode = 0600, .size = 1}, .if_exists = IfExists::reuse};
  const Found reused = value_of(on.create(root, "f", reuse)).value();
  BOOST_TEST((reused.id == file && reused.attributes.mode == 0644 && reused.attributes.size == 1));
  on.make(root, "d", folder);
  BOOST_TEST(on.create(root, "d", reuse).error() == Errc::exists);

  NewFile exclusive{.if_exists = IfExists::compare_verifier, .verifier = 0x1'0000'0002};
  const FileId made = value_of(on.create(root, "x", exclusive)).value().id;
  BOOST_TEST((value_of(on.create(root, "x", exclusive)).value().id == made));
  BOOST_TEST(on.create(root, "f", exclusive).error() == Errc::exists);
  ++exclusive.verifier;
  BOOST_TEST(on.create(root, "x", exclusive).error() == Errc::exists);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(links_and_special_files_hold_no_data, On, Backends) {
  On on;
  const FileId root = on.backend->root();
  const Found soft =
      value_of(on.create(root, "s", {.type = FileType::symlink, .target = "../x"})).value();
  BOOST_TEST(soft.attributes.size == 4U);
  BOOST_TEST(value_of(on.run(on.backend->read_link(on, on.ref(soft.id)))) == "../x");
  BOOST_TEST(on.read(soft.id).error() == Errc::invalid);
  const FileId fifo = on.make(root, "p", FileType::fifo);
  BOOST_TEST((value_of(on.stat(fifo)).type == FileType::fifo));
  BOOST_TEST(on.write(fifo, 0, "x").error() == Errc::invalid);
  BOOST_TEST(on.set(fifo, {.size = 0}) == Errc::invalid);
  BOOST_TEST(on.run(on.backend->read_link(on, on.ref(fifo))).error() == Errc::invalid);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(an_id_lasts_until_the_last_name_goes, On, Backends) {
  On on;
  const FileId root = on.backend->root();
  const FileId directory = on.make(root, "d", folder);
  const FileId file = on.make(root, "f");
  BOOST_TEST(on.link(file, directory, "g") == Errc::ok);
  BOOST_TEST(on.first.attributes.value().links == 2U);
  BOOST_TEST(on.link(file, directory, "g") == Errc::exists);
  BOOST_TEST(on.link(directory, root, "e") == Errc::not_permitted);
  BOOST_TEST(on.remove(root, "f") == Errc::ok);
  BOOST_TEST(value_of(on.stat(file)).links == 1U);
  BOOST_TEST(on.remove(root, "f") == Errc::not_found);
  BOOST_TEST(on.remove(root, "d") == Errc::is_directory);
  BOOST_TEST(on.remove_directory(root, "d") == Errc::not_empty);
  BOOST_TEST(on.remove_directory(directory, "g") == Errc::not_directory);
  BOOST_TEST(on.remove(directory, "g") == Errc::ok);
  BOOST_TEST(on.remove_directory(root, "d") == Errc::ok);
  BOOST_TEST((on.make(root, "f") != file));
  BOOST_TEST(on.stat(file).error() == Errc::stale);
  BOOST_TEST(on.write(file, 0, "x").error() == Errc::stale);
  BOOST_TEST(on.create(directory, "x").error() == Errc::stale);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_rename_follows_the_rules_of_posix, On, Backends) {
  On on;
  const FileId root = on.backend->root();
  const FileId a = on.make(root, "a", folder);
  const FileId inner = on.make(a, "inner", folder);
  const FileId b = on.make(root, "b", folder);
  const FileId file = on.make(root, "f");
  const FileId victim = on.make(root, "g");
  BOOST_TEST(on.rename(root, "missing", root, "x") == Errc::not_found);
  BOOST_TEST(on.rename(root, "a", inner, "x") == Errc::invalid);
  BOOST_TEST(on.rename(root, "b", root, "a") == Errc::not_empty);
  BOOST_TEST(on.rename(a, "inner", root, "a") == Errc::not_empty);
  BOOST_TEST(on.rename(root, "f", root, "b") == Errc::is_directory);
  BOOST_TEST(on.rename(root, "b", root, "f") == Errc::not_directory);
  BOOST_TEST(on.rename(root, "f", root, "g") == Errc::ok);
  BOOST_TEST((on.second.before.has_value() && on.second.attributes.has_value()));
  BOOST_TEST(on.stat(victim).error() == Errc::stale);
  BOOST_TEST(on.link(file, root, "h") == Errc::ok);
  BOOST_TEST(on.rename(root, "g", root, "h") == Errc::ok);
  BOOST_TEST(value_of(on.lookup(root, "g")).attributes.links == 2U);
  BOOST_TEST(on.rename(a, "inner", root, "b") == Errc::ok);
  BOOST_TEST(on.stat(b).error() == Errc::stale);
  BOOST_TEST((value_of(on.lookup(inner, "..")).id == root));
  BOOST_TEST(on.remove_directory(root, "a") == Errc::ok);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(entries_are_listed_once_while_others_are_removed, On, Backends) {
  On on;
  const FileId directory = on.make(on.backend->root(), "d", folder);
  std::map<std::string, FileId> made;
  for (int i = 0; i < 40; ++i) {
    made[std::to_string(i)] = on.make(directory, std::to_string(i));
  }
  std::set<std::string> seen;
  uint64_t cookie = 0;
  for (bool more = true; more;) {
    Page page;
    BOOST_REQUIRE_EQUAL(on.list(directory, cookie, 7, page), Errc::ok);
    for (const auto& [name, file] : page) {
      BOOST_REQUIRE(seen.insert(name).second);
      if (name[0] != '.') {
        BOOST_TEST((file.value().id == made.at(name)));
        BOOST_TEST(on.remove(directory, name) == Errc::ok);
      }
    }
    more = page.size() == 7;
  }
  BOOST_TEST(seen.size() == 42U);
  Page page;
  cookie = UINT64_MAX;
  BOOST_TEST(on.list(directory, cookie, 1, page) == Errc::bad_cookie);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(attributes_are_set_unless_the_file_has_changed, On, Backends) {
  On on;
  const FileId file = on.make(on.backend->root(), "f");
  const Time ctime = value_of(on.stat(file)).ctime;
  const NewAttributes wanted{.mode = 0400, .mtime = {SetTime::How::given, {1234, 0}}};
  BOOST_TEST(on.set(file, wanted, Time{1, 0}) == Errc::changed);
  BOOST_TEST(value_of(on.stat(file)).mode == 0777U);
  BOOST_TEST(on.set(file, wanted, ctime) == Errc::ok);
  const Attributes after = value_of(on.stat(file));
  BOOST_TEST((after.mode == 0400 && after.mtime.seconds == 1234 && after.ctime >= ctime));
  BOOST_TEST(value_of(on.write(file, 0, "the owner may")) == 13U);
  BOOST_TEST(on.usage().total_bytes >= on.usage().free_bytes);
  BOOST_TEST(value_of(on.run(on.backend->limits(on, on.ref(file)))).max_name >= 100U);
}

BOOST_AUTO_TEST_SUITE(users,
                      *nfs3::test::only_if(acts_as_callers, "it needs to act as other users"))

BOOST_AUTO_TEST_CASE_TEMPLATE(modes_bind_all_but_the_owner, On, Backends) {
  On on;
  on.user = owner();
  const FileId directory = on.make(on.backend->root(), "d", folder, 0754);
  const FileId file = on.make(directory, "f", FileType::regular, 0640);
  const FileId program = on.make(directory, "x", FileType::regular, 0701);
  BOOST_TEST(on.rights(file) == (Right::read | Right::modify | Right::extend));

  on.user = colleague();
  BOOST_TEST(on.rights(file) == Right::read);
  BOOST_TEST(on.rights(directory) == (Right::read | Right::lookup));
  BOOST_TEST(on.read(file).error() == Errc::ok);
  BOOST_TEST(on.write(file, 0, "x").error() == Errc::access_denied);
  BOOST_TEST(on.set(file, {.size = 0}) == Errc::access_denied);
  BOOST_TEST(on.create(directory, "new").error() == Errc::access_denied);
  BOOST_TEST(on.create(directory, "f").error() == Errc::exists);
  BOOST_TEST(on.remove(directory, "f") == Errc::access_denied);
  BOOST_TEST(on.rename(directory, "f", on.backend->root(), "f") == Errc::access_denied);

  on.user = stranger();
  BOOST_TEST(on.read(file).error() == Errc::access_denied);
  BOOST_TEST(on.read(program).error() == Errc::ok);
  BOOST_TEST(on.lookup(directory, "f").error() == Errc::access_denied);
  Page page;
  uint64_t cookie = 0;
  BOOST_TEST(on.list(directory, cookie, 10, page) == Errc::ok);
  BOOST_TEST(!page.at("f").has_value());
}

BOOST_AUTO_TEST_CASE_TEMPLATE(only_owners_and_root_change_modes_and_owners, On, Backends) {
  On on;
  const Credentials root = on.user;
  const SetTime now{SetTime::How::now};
  on.user = owner();
  const FileId file = on.make(on.backend->root(), "f", FileType::regular, 0664);
  BOOST_TEST(on.set(file, {.uid = 1002}) == Errc::not_permitted);
  BOOST_TEST(on.set(file, {.gid = 2002}) == Errc::not_permitted);
  BOOST_TEST(
      on.create(on.backend->root(), "c", {.type = FileType::character, .device = {1, 3}}).error() ==
      Errc::not_permitted);
  on.user = colleague();
  BOOST_TEST(on.set(file, {.mode = 0666}) == Errc::not_permitted);
  BOOST_TEST(on.set(file, {.mtime = {SetTime::How::given, {1, 0}}}) == Errc::not_permitted);
  BOOST_TEST(on.set(file, {.atime = now, .mtime = now}) == Errc::ok);
  BOOST_TEST(on.set(file, {.size = 1, .mtime = now}) == Errc::ok);
  on.user = stranger();
  BOOST_TEST(on.set(file, {.atime = now, .mtime = now}) == Errc::access_denied);
  on.user = root;
  BOOST_TEST(on.set(file, {.mode = 06777, .uid = 1002}) == Errc::ok);
  BOOST_TEST(value_of(on.stat(file)).mode == 06777U);
  on.user = stranger();
  value_of(on.write(file, 0, "x"));
  const Attributes after = value_of(on.stat(file));
  BOOST_TEST((after.mode == 0777 && after.uid == 1002));
}

BOOST_AUTO_TEST_CASE_TEMPLATE(sticky_and_set_group_id_directories_work, On, Backends) {
  On on;
  const FileId shared = on.make(on.backend->root(), "d", folder);
  BOOST_TEST(on.set(shared, {.mode = 03777, .gid = 3000}) == Errc::ok);
  on.user = owner();
  const Found made = value_of(on.create(shared, "f", {.attributes = {.uid = 0}})).value();
  BOOST_TEST((made.attributes.uid == 1001 && made.attributes.gid == 3000));
  BOOST_TEST(value_of(on.stat(on.make(shared, "d", folder, 0755))).mode == 02755U);
  on.user = stranger();
  on.make(shared, "own");
  BOOST_TEST(on.remove(shared, "f") == Errc::not_permitted);
  BOOST_TEST(on.rename(shared, "own", shared, "f") == Errc::not_permitted);
  on.user = owner();
  BOOST_TEST(on.remove(shared, "f") == Errc::ok);
}

BOOST_AUTO_TEST_SUITE_END()
BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::test
