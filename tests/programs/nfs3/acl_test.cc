// NFSACL on the wire.
#include <fmt/format.h>

#include "programs/nfs3/acl_protocol.h"
#include "tests/programs/nfs3/in_process.h"
#include "tests/programs/nfs3/served.h"

namespace rdmarpc::nfs3::test {
namespace {

using Entries = std::vector<AclEntry>;

AclList list_of(const Entries& entries) {
  return {static_cast<uint32_t>(entries.size()), {entries}};
}

AclLists access_acl(const Entries& entries) { return {AclLists::access_entries, list_of(entries)}; }

Entries for_one_user(uint32_t uid, uint32_t permissions) {
  return {{AclEntry::others, 0, 0},
          {AclEntry::mask, 0, 6},
          {AclEntry::user, uid, permissions},
          {AclEntry::owning_group, 0, 0},
          {AclEntry::owner, 0, 6}};
}

std::string spelled(const AclList& list) {
  std::string result = std::to_string(list.count);
  for (const AclEntry& entry : list.entries.value) {
    result += fmt::format(" {:x}:{}:{}", entry.tag, entry.id, entry.permissions);
  }
  return result;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(nfsacl, InProcess)

BOOST_AUTO_TEST_CASE(lists_are_flushed_and_come_back_in_order) {
  serve();
  const Handle file = nfs->create(root, "file", 0640);
  const Attributes owners = nfs->attributes(file);
  BOOST_TEST(spelled(nfs->call(proc::getacl, {file})->ok.access) ==
             fmt::format("4 1:{}:6 4:{}:4 10:0:4 20:0:0", owners.uid, owners.gid));
  disk.flushed();
  const auto set = nfs->call(proc::setacl, {file, access_acl(for_one_user(77, 4))});
  BOOST_TEST(set->always.value().mode == 0660U);
  BOOST_TEST((disk.flushed() == Flushed{"all file"}));
  BOOST_TEST(spelled(nfs->call(proc::getacl, {file})->ok.access) ==
             fmt::format("5 1:{}:6 2:77:4 4:{}:0 10:0:6 20:0:0", owners.uid, owners.gid));
  BOOST_TEST(spelled(nfs->call(proc::getacl, {file, AclLists::access_count})->ok.access) == "5");
  disk.fail_once(EIO);
  BOOST_TEST(nfs->status(proc::setacl, {file, access_acl({})}) == NfsStat::io);

  const AclLists defaults{AclLists::default_entries, {}, list_of(for_one_user(77, 4))};
  BOOST_TEST(nfs->status(proc::setacl, {root, defaults}) == NfsStat::ok);
  // A list that is not named stays.
  BOOST_TEST(nfs->status(proc::setacl, {root, access_acl({})}) == NfsStat::ok);
  BOOST_TEST(nfs->call(proc::getacl, {root})->ok.defaults.entries.value.at(1).tag == 0x1002U);
}

BOOST_AUTO_TEST_CASE(a_list_that_is_no_acl_changes_nothing) {
  serve();
  const Handle file = nfs->create(root, "file", 0600);
  const std::string before = snapshot(exported);
  const auto with = [](AclEntry extra) {
    Entries entries = for_one_user(77, 4);
    entries.push_back(extra);
    return access_acl(entries);
  };
  std::vector<AclLists> faulty{with({AclEntry::user, 77, 6}), with({AclEntry::owner, 0, 7}),
                               with({AclEntry::group, 5, 8}), with({0x40, 0, 0}),
                               with({AclEntry::user, UINT32_MAX, 4})};
  for (const int missing : {0, 1, 3, 4}) {
    Entries entries = for_one_user(77, 4);
    entries.erase(entries.begin() + missing);
    faulty.push_back(access_acl(entries));
  }
  faulty.push_back({AclLists::access_entries, {5, {}}});
  faulty.push_back({0x11, list_of(for_one_user(77, 4))});
  for (const AclLists& lists : faulty) {
    BOOST_TEST(nfs->status(proc::setacl, {file, lists}) == NfsStat::inval, spelled(lists.access));
  }
  BOOST_TEST(nfs->status(proc::getacl, {file, 0x10}) == NfsStat::inval);
  BOOST_TEST(snapshot(exported) == before);
}

BOOST_AUTO_TEST_CASE(the_longest_lists_fit_and_the_exports_rules_hold) {
  serve();
  add_export(*service, {.path = "/memory",
                        .squash = own_squash(),
                        .backend = rdmarpc::fs::BackendKind::memory,
                        .size = 1 << 20});
  add_export(*service, {.path = outside, .read_only = true, .squash = own_squash()});
  Entries entries = for_one_user(0, 4);
  while (entries.size() < max_acl_entries) {
    entries.push_back({AclEntry::group, static_cast<uint32_t>(entries.size()), 5});
  }
  const AclLists longest{AclLists::all_parts, list_of(entries), list_of(entries)};
  const Handle top = nfs->mount("/memory");
  BOOST_TEST(nfs->status(proc::setacl, {top, longest}) == NfsStat::ok);
  BOOST_TEST(nfs->call(proc::getacl, {top})->ok.defaults.entries.value.size() == max_acl_entries);
  BOOST_TEST(nfs->status(proc::setacl, {nfs->mount(outside), longest}) == NfsStat::rofs);
}

// The server remembers a file's last reader once the file is two seconds old.
BOOST_AUTO_TEST_CASE(a_reader_loses_an_open_file_with_its_entry, *needs_root()) {
  serve();
  const Handle file = nfs->create(root, "file", 0600);
  BOOST_TEST(nfs->write(file, "data")->status == NfsStat::ok);
  BOOST_TEST(nfs->status(proc::setacl, {file, access_acl(for_one_user(77, 6))}) == NfsStat::ok);
  const time_t changed = status_of_file(exported / "file").st_ctime;
  // The mode is 0660, but that is the mask, and the owning group has nothing.
  BOOST_TEST(nfs->as(78, 0).status(proc::read, {file, 0, 4}) == NfsStat::acces);
  BOOST_TEST(nfs->call(proc::access, {file, 0x3f})->ok == 0U);
  BOOST_TEST(rdmarpc::test::eventually([&] { return ::time(nullptr) > changed + 2; }));
  BOOST_TEST(nfs->as(77, 77).read(file) == "data");
  BOOST_TEST(nfs->read(file) == "data");
  BOOST_TEST(nfs->as(78, 0).status(proc::read, {file, 0, 4}) == NfsStat::acces);
  BOOST_TEST(nfs->as(0, 0).status(proc::setacl, {file, access_acl(for_one_user(77, 0))}) ==
             NfsStat::ok);
  BOOST_TEST(nfs->as(77, 77).status(proc::read, {file, 0, 4}) == NfsStat::acces);
  BOOST_TEST(nfs->write(file, "x")->status == NfsStat::acces);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
