// ACLs on the back ends that have them. On a local directory the kernel enforces and inherits them,
// so it is the measure for the RAM disk.
#include <random>

#include "tests/fs/backends.h"
#include "tests/programs/nfs3/served.h"

namespace rdmarpc::fs::test {
namespace {

using How = SetAcl::How;

Acls acls_of(Driver& on, const FileId& file) {
  return value_of(on.run(on.backend->get_acls(on, on.ref(file))));
}

Errc set_acls(Driver& on, const FileId& file, const NewAcls& wanted) {
  return on.run(on.backend->set_acls(on, on.ref(file), wanted));
}

Acl with_named_entries() {
  return {.owner = 7, .users = {{1003, 6}}, .owning_group = 0, .groups = {{2005, 4}}, .mask = 7};
}

Acl random_acl(std::mt19937& random) {
  Acl acl = Acl::from_mode(random() % 01000);
  for (uint32_t id = 1; id <= 3; ++id) {
    if (random() % 3 == 0) {
      acl.users[1000 + id] = random() % 8;
    }
    if (random() % 3 == 0) {
      acl.groups[2000 + id] = random() % 8;
    }
  }
  if (!acl.is_minimal() || random() % 2 == 0) {
    acl.mask = random() % 8;
  }
  return acl;
}

/// What random callers get from files with random ACLs.
std::vector<uint32_t> outcomes_of_acls(Driver& on) {
  std::mt19937 random(1);
  std::vector<uint32_t> outcomes;
  const auto note = [&](auto outcome) { outcomes.push_back(static_cast<uint32_t>(outcome)); };
  const Credentials superuser = on.user;
  for (int round = 0; round < 60; ++round) {
    on.user = superuser;
    const FileId directory =
        on.make(on.backend->root(), std::to_string(round), FileType::directory);
    note(on.set(directory, {.uid = 1001, .gid = 2001}));
    const NewAcls wanted{{How::given, random_acl(random)}, {How::given, random_acl(random)}};
    note(set_acls(on, directory, wanted));
    const FileId file = on.make(directory, "f", FileType::regular, random() % 01000);
    note(on.set(file, {.uid = 1002, .gid = 2002}));
    if (round % 3 == 0) {
      note(on.set(file, {.mode = random() % 01000}));
    }
    note(value_of(on.stat(file)).mode);
    note(acls_of(on, file).access.owning_group);
    for (uint32_t uid = 1001; uid <= 1004; ++uid) {
      on.user = {uid, static_cast<uint32_t>(2001 + random() % 4)};
      on.user.groups = {static_cast<uint32_t>(2001 + random() % 6)};
      note(on.rights(directory));
      note(on.rights(file));
      note(on.lookup(directory, "f").error());
      note(on.read(file).error());
      note(on.write(file, 0, "x").error());
      note(on.set(file, {.size = 0}));
      note(on.create(directory, "new").error());
      note(on.remove(directory, "new"));
      uint64_t cookie = 0;
      std::map<std::string, std::optional<Found>> page;
      note(on.list(directory, cookie, 10, page));
    }
  }
  return outcomes;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(acls)

BOOST_AUTO_TEST_CASE_TEMPLATE(the_acl_and_the_mode_stay_in_step, On, Backends) {
  On on;
  const FileId file = on.make(on.backend->root(), "f", FileType::regular, 0640);
  BOOST_TEST((acls_of(on, file).access == Acl{.owner = 6, .owning_group = 4}));
  BOOST_TEST(set_acls(on, file, {{How::given, with_named_entries()}}) == Errc::ok);
  BOOST_TEST(on.first.attributes.value().mode == 0770U);
  BOOST_TEST((acls_of(on, file).access == with_named_entries()));
  BOOST_TEST(on.set(file, {.mode = 0741}) == Errc::ok);
  const Acl changed = acls_of(on, file).access;
  BOOST_TEST((changed.mask == 4U && changed.owning_group == 0 && changed.others == 1));
  BOOST_TEST(set_acls(on, file, {{How::remove}, {How::remove}}) == Errc::ok);
  BOOST_TEST((acls_of(on, file).access == Acl::from_mode(0741)));
  BOOST_TEST(set_acls(on, file, {{How::given, Acl::from_mode(0600)}}) == Errc::ok);
  BOOST_TEST(value_of(on.stat(file)).mode == 0600U);

  const SetAcl named{How::given, with_named_entries()};
  BOOST_TEST(set_acls(on, file, {named, named}) == Errc::access_denied);
  BOOST_TEST(acls_of(on, file).access.is_minimal());
}

BOOST_AUTO_TEST_CASE_TEMPLATE(new_files_inherit_the_default_acl, On, Backends) {
  On on;
  const FileId top = on.make(on.backend->root(), "top", FileType::directory, 0700);
  BOOST_TEST(set_acls(on, top, {.defaults = {How::given, with_named_entries()}}) == Errc::ok);
  BOOST_TEST((acls_of(on, top).access == Acl::from_mode(0700)));

  const Acls directory = acls_of(on, on.make(top, "d", FileType::directory));
  BOOST_TEST((directory.access == with_named_entries() && directory.defaults == directory.access));
  Acl expected = with_named_entries();
  expected.set_mode(0660);
  const Acls file = acls_of(on, on.make(top, "f", FileType::regular, 0666));
  BOOST_TEST((file.access == expected && !file.defaults));
  const FileId link = value_of(on.create(top, "l", {.type = FileType::symlink, .target = "f"}))->id;
  BOOST_TEST((acls_of(on, link).access == Acl::from_mode(0777)));
  BOOST_TEST(set_acls(on, link, {{How::given, expected}}) == Errc::not_supported);

  BOOST_TEST(set_acls(on, top, {.defaults = {How::remove}}) == Errc::ok);
  BOOST_TEST((acls_of(on, on.make(top, "plain")).access == Acl::from_mode(0777)));
}

BOOST_AUTO_TEST_CASE(the_ram_disk_enforces_acls_as_the_kernel_does, *nfs3::test::needs_root()) {
  OnPosix local;
  OnMemory in_memory;
  BOOST_TEST(outcomes_of_acls(in_memory) == outcomes_of_acls(local),
             boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(only_the_owner_changes_an_acl, *nfs3::test::needs_root()) {
  const auto check = [](Driver&& on) {
    const FileId file = on.make(on.backend->root(), "f");
    BOOST_TEST(on.set(file, {.mode = 02777, .uid = 1001, .gid = 2001}) == Errc::ok);
    on.user = {1003, 2001};
    BOOST_TEST(set_acls(on, file, {{How::given, with_named_entries()}}) == Errc::not_permitted);
    BOOST_TEST(set_acls(on, file, {{How::remove}}) == Errc::not_permitted);
    // An owner outside the file's group loses the set-group-id bit.
    on.user = {1001, 2009};
    BOOST_TEST(set_acls(on, file, {{How::given, with_named_entries()}}) == Errc::ok);
    BOOST_TEST(value_of(on.stat(file)).mode == 0770U);
  };
  check(OnPosix());
  check(OnMemory());
}

BOOST_AUTO_TEST_CASE(acls_count_against_the_size_of_a_ram_disk) {
  Driver on;
  on.backend = std::make_unique<memory::MemoryBackend>(memory::min_capacity, on.user);
  const FileId root = on.backend->root();
  const uint64_t free_at_first = on.usage().free_bytes;
  const FileId directory = on.make(root, "d", FileType::directory);
  SetAcl large{How::given, with_named_entries()};
  for (uint32_t uid = 0; uid < 1000; ++uid) {
    large.acl.users[uid] = 4;
  }
  BOOST_TEST(set_acls(on, directory, {large, large}) == Errc::no_space);
  BOOST_TEST(set_acls(on, directory, {.defaults = large}) == Errc::ok);
  BOOST_TEST(on.create(directory, "f").error() == Errc::no_space);
  BOOST_TEST(on.remove_directory(root, "d") == Errc::ok);
  BOOST_TEST(on.usage().free_bytes == free_at_first);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::test
