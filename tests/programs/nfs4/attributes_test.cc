// The change attribute, owners, ACLs and the umask.
#include <grp.h>
#include <pwd.h>

#include <set>

#include "programs/nfs4/server/acl_mapping.h"
#include "tests/programs/nfs3/served.h"
#include "tests/programs/nfs4/served.h"
#include "tests/support/seeded.h"
#include "tests/xprt/fabric/memory/scheduler.h"

namespace rdmarpc::nfs4::test {
namespace {

using Aces = std::vector<Ace>;

constexpr uint32_t writing_rights = Ace::write_data | Ace::append_data;
constexpr uint32_t inherited_by_all = Ace::file_inherit | Ace::directory_inherit;

Ace allow(std::string who, uint32_t mask, uint32_t flags = 0) {
  return {Ace::Type::allow, flags, mask, std::move(who)};
}

// The properties are checked on a file of this user and group. ACLs name the ids from 1 to 3.
constexpr uint32_t file_owner = 1;
constexpr uint32_t file_group = 1;

std::vector<fs::Credentials> every_caller() {
  std::vector<fs::Credentials> callers;
  for (uint32_t uid = 1; uid <= 4; ++uid) {
    for (uint32_t groups = 0; groups < 8; ++groups) {
      fs::Credentials& caller = callers.emplace_back(fs::Credentials{uid, 9});
      for (uint32_t gid = 1; gid <= 3; ++gid) {
        if ((groups >> (gid - 1) & 1) != 0) {
          caller.groups.push_back(gid);
        }
      }
    }
  }
  return callers;
}

bool applies_to(const Ace& ace, const fs::Credentials& caller) {
  const auto is_in = [&](uint32_t gid) { return std::ranges::count(caller.groups, gid) != 0; };
  if (ace.who.ends_with('@')) {
    return ace.who == "EVERYONE@" ||
           (ace.who == "OWNER@" ? caller.uid == file_owner : is_in(file_group));
  }
  const auto id = static_cast<uint32_t>(std::stoul(ace.who));
  return (ace.flags & Ace::is_group) != 0 ? is_in(id) : caller.uid == id;
}

/// As RFC 8881 6.2.1 says, the first entry that names a right decides.
unsigned permissions_by(const Aces& aces, const fs::Credentials& caller, bool is_directory) {
  uint32_t allowed = 0;
  uint32_t decided = 0;
  for (const Ace& ace : aces) {
    if ((ace.flags & Ace::inherit_only) == 0 && applies_to(ace, caller)) {
      allowed |= ace.type == Ace::Type::allow ? ace.mask & ~decided : 0;
      decided |= ace.mask;
    }
  }
  const uint32_t writing = writing_rights | (is_directory ? Ace::delete_child : 0);
  return ((allowed & Ace::read_data) != 0 ? 4 : 0) | ((allowed & writing) == writing ? 2 : 0) |
         ((allowed & Ace::execute) != 0 ? 1 : 0);
}

unsigned permissions_by(const fs::Acl& acl, const fs::Credentials& caller) {
  const fs::Attributes file{.mode = acl.mode(), .uid = file_owner, .gid = file_group};
  unsigned permissions = 0;
  for (const unsigned each : {4, 2, 1}) {
    permissions |= fs::permits(caller, file, acl, each) ? each : 0;
  }
  return permissions;
}

Aces random_aces(sim::Random& random, bool is_directory) {
  Aces aces(random.below(8));
  for (Ace& ace : aces) {
    ace.type = random.one_in(3) ? Ace::Type::deny : Ace::Type::allow;
    ace.who = random.pick({"OWNER@", "GROUP@", "EVERYONE@", "1", "2", "3"});
    ace.flags = !ace.who.ends_with('@') && random.one_in(2) ? Ace::is_group : 0;
    if (is_directory) {
      ace.flags |= random.pick({0U, inherited_by_all, inherited_by_all | Ace::inherit_only});
    }
    for (const uint32_t rights : {Ace::read_data, Ace::execute, Ace::write_data, Ace::delete_child,
                                  writing_rights | Ace::delete_child}) {
      ace.mask |= random.one_in(2) ? rights : 0;
    }
  }
  return aces;
}

fs::Acl random_acl(sim::Random& random) {
  fs::Acl acl = fs::Acl::from_mode(random.below(01000));
  for (uint32_t count = random.below(4); count != 0; --count) {
    (random.one_in(2) ? acl.users : acl.groups)[random.between(1, 3)] = random.below(8);
    acl.mask = random.between(1, 7);
  }
  return acl;
}

/// What a new file in the directory starts with.
Aces inherited_from(const Aces& aces) {
  Aces inherited;
  for (Ace ace : aces) {
    if ((ace.flags & Ace::file_inherit) != 0) {
      ace.flags &= Ace::is_group;
      inherited.push_back(ace);
    }
  }
  return inherited;
}

template <class Check>
void for_each_acl_seed(Check check) {
  const uint64_t first = sim::from_environment("RDMARPC_SEED", 1);
  for (uint64_t seed = first; seed < first + 1000; ++seed) {
    sim::Random random(seed);
    BOOST_REQUIRE_MESSAGE(check(random), "RDMARPC_SEED=" << seed);
  }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(acl_mapping)

BOOST_AUTO_TEST_CASE(a_stored_acl_gives_nobody_more_than_the_aces_do) {
  const Owners owners("", false);
  const std::vector<fs::Credentials> callers = every_caller();
  size_t grants = 0;
  for_each_acl_seed([&](sim::Random& random) {
    const bool is_directory = random.one_in(2);
    const Aces aces = random_aces(random, is_directory);
    const Aces inherited = inherited_from(aces);
    fs::NewAcls acls;
    return from_aces(aces, is_directory, owners, acls) == Stat::ok && acls.access.acl.is_valid() &&
           std::ranges::all_of(callers, [&](const fs::Credentials& caller) {
             const unsigned given = permissions_by(acls.access.acl, caller);
             grants += given != 0 ? 1 : 0;
             // The owner of a new file can give itself any right.
             const unsigned later = inherited.empty() || caller.uid == file_owner
                                        ? 0
                                        : permissions_by(acls.defaults.acl, caller);
             return (given & ~permissions_by(aces, caller, is_directory)) == 0 &&
                    (later & ~permissions_by(inherited, caller, true)) == 0;
           });
  });
  BOOST_TEST(grants > 5000U);
}

BOOST_AUTO_TEST_CASE(aces_show_exactly_what_a_posix_acl_gives_and_store_as_the_same) {
  const Owners owners("", false);
  const std::vector<fs::Credentials> callers = every_caller();
  for_each_acl_seed([&](sim::Random& random) {
    const bool is_directory = random.one_in(2);
    const fs::Acl acl = random_acl(random);
    const Aces aces = to_aces({acl}, is_directory, owners);
    fs::NewAcls again;
    return from_aces(aces, is_directory, owners, again) == Stat::ok &&
           std::ranges::all_of(callers, [&](const fs::Credentials& caller) {
             const unsigned given = permissions_by(acl, caller);
             return permissions_by(aces, caller, is_directory) == given &&
                    permissions_by(again.access.acl, caller) == given;
           });
  });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(file_attributes, Served)

BOOST_AUTO_TEST_CASE(every_supported_attribute_can_be_read_and_verified) {
  for (const uint32_t minor_version : {1, 2}) {
    Nfs4& nfs = client({.owner = std::to_string(minor_version), .minor_version = minor_version});
    for (const std::string& path : {std::string("/"), exported.string(), std::string(ram_disk)}) {
      const Handle file = nfs.find(path);
      const auto supported = nfs.get<Bitmap>(file, Attribute::supported_attrs);
      BOOST_TEST(supported.has(Attribute::xattr_support) == (minor_version == 2));
      const Bitmap readable = supported - Bitmap{Attribute::time_access_set,
                                                 Attribute::time_modify_set, Attribute::mode_umask};
      BOOST_TEST((nfs.run(at(file).add(op::getattr, readable))(op::getattr).present == readable));
      BOOST_TEST(nfs.status(at(file).add(op::getattr, supported)) == Stat::inval);
      BOOST_TEST((nfs.get<Handle>(file, Attribute::filehandle) == file));
      const AttributeList type = attributes({Attribute::type}, FileType::directory);
      BOOST_TEST(nfs.status(at(file).add(op::verify, type).add(op::nverify, type)) == Stat::same);
    }
  }
}

BOOST_AUTO_TEST_CASE(the_change_attribute_moves_with_every_change_however_fast) {
  Nfs4& nfs = client();
  for (const std::string& path : both()) {
    const Handle root = nfs.find(path);
    const Handle file = nfs.create(root, "f", "content");
    const std::vector<Request> changes{
        Request().add(op::write, {.data = {bytes("x")}}),
        Request().add(op::write, {.data = {bytes("y")}}),
        Request().add(op::setattr, {{}, attributes({Attribute::mode}, 0600U)}),
        Request().add(op::setattr, {{}, attributes({Attribute::size}, uint64_t{9})}),
        Request().add(op::setattr, {{}, attributes({Attribute::acl}, Aces{allow("OWNER@", 7)})}),
        Request().add(op::setxattr, {.name = "name"}),
        Request().add(op::removexattr, "name"),
        Request().add(op::deallocate, {.length = 4}),
        Request().add(op::allocate, {.length = 20}),
        Request().add(op::savefh).add(op::copy, {{.to = 10, .count = 4}}),
        Request().add(op::savefh).putfh(root).add(op::link, "g").putfh(file),
        at(root).add(op::remove, "g").putfh(file)};
    Request request = at(file).add(op::getattr, {Attribute::change});
    for (const Request& change : changes) {
      request.add(change).add(op::getattr, {Attribute::change});
    }
    std::set<Data> seen;
    const Reply reply = nfs.run(request);
    for (size_t index = 0; index <= changes.size(); ++index) {
      BOOST_TEST(seen.insert(reply(op::getattr, index).values).second,
                 path << ", change " << index);
    }
    nfs.read({file});
    BOOST_TEST((encoded(nfs.get<uint64_t>(file, Attribute::change)) ==
                reply(op::getattr, changes.size()).values));
  }
}

BOOST_AUTO_TEST_CASE(a_change_of_a_directory_reports_the_values_around_it) {
  Nfs4& nfs = client();
  for (const std::string& path : both()) {
    const Handle root = nfs.find(path);
    auto last = nfs.get<uint64_t>(root, Attribute::change);
    const auto follows = [&](const ChangeInfo& change) {
      const uint64_t before = std::exchange(last, nfs.get<uint64_t>(root, Attribute::change));
      return change.before == before && change.after == last && before != last;
    };
    BOOST_TEST(follows(nfs.run(at(root).add(op::open, opening("f")))(op::open).change));
    BOOST_TEST(follows(nfs.run(at(root).add(op::create, {.name = "d"}))(op::create).change));
    BOOST_TEST(
        follows(nfs.run(at(root).add(op::savefh).add(op::rename, {"d", "e"}))(op::rename).to));
    BOOST_TEST(follows(nfs.run(at(root).add(op::remove, "e"))(op::remove)));
    // A client would drop what it has cached of the directory if these moved the value.
    BOOST_TEST(nfs.status(at(root).add(op::remove, "e")) == Stat::noent);
    BOOST_TEST(nfs.status(at(root).add(op::create, {.name = "f"})) == Stat::exist);
    BOOST_TEST(nfs.status(at(root).add(op::savefh).add(op::rename, {"e", "d"})) == Stat::noent);
    BOOST_TEST(nfs.status(at(nfs.find(root, "f")).add(op::savefh).putfh(root).add(op::link, "f")) ==
               Stat::exist);
    BOOST_TEST(nfs.status(at(root).add(op::removexattr, "name")) == Stat::noxattr);
    BOOST_TEST(nfs.get<uint64_t>(root, Attribute::change) == last, path);
  }
}

BOOST_AUTO_TEST_CASE(the_change_attribute_shows_version_3_and_local_changes) {
  Nfs4& nfs = client();
  const Handle file = nfs.create(nfs.find(exported.string()), "f", "content");
  nfs3::test::Nfs version3(tcp_url);
  const nfs3::Handle same = version3.find(version3.mount(exported), "f");
  std::set<uint64_t> seen{nfs.get<uint64_t>(file, Attribute::change)};
  for (int count = 0; count < 20; ++count) {
    BOOST_TEST(version3.write(same, "x")->status == nfs3::NfsStat::ok);
    BOOST_TEST(seen.insert(nfs.get<uint64_t>(file, Attribute::change)).second);
  }
  // A local change shows only in the ctime, which an older kernel moves once a tick.
  BOOST_TEST(eventually([&] {
    nfs3::test::write_file(exported / "f", "local");
    return !seen.contains(nfs.get<uint64_t>(file, Attribute::change));
  }));
}

BOOST_AUTO_TEST_CASE(owners_are_numbers_unless_names_are_asked_for) {
  const std::string user = ::getpwuid(::geteuid())->pw_name;
  const std::string group = ::getgrgid(::getegid())->gr_name;
  options.id_domain = "example.test";
  for (const bool has_names : {false, true}) {
    options.named_owners = has_names;
    restart();
    Nfs4& nfs = client().as(::geteuid(), ::getegid());
    const Handle file = nfs.make_directory(nfs.find(ram_disk), "d");
    BOOST_TEST(nfs.get<std::string>(file, Attribute::owner) ==
               (has_names ? user + "@example.test" : std::to_string(::geteuid())));
    BOOST_TEST(nfs.get<std::string>(file, Attribute::owner_group) ==
               (has_names ? group + "@example.test" : std::to_string(::getegid())));
    BOOST_TEST(nfs.set(file, Attribute::owner, std::to_string(::geteuid())) == Stat::ok);
    BOOST_TEST(nfs.set(file, Attribute::owner, user + "@EXAMPLE.test") == Stat::ok);
    BOOST_TEST(nfs.set(file, Attribute::owner_group, group + "@example.test") == Stat::ok);
    for (const std::string& bad : std::vector<std::string>{
             user, user + "@other.test", "no such user@example.test", "4294967295", "-1", "1x"}) {
      BOOST_TEST(nfs.set(file, Attribute::owner, bad) == Stat::badowner, bad);
    }
  }
}

BOOST_AUTO_TEST_CASE(an_owner_without_a_name_is_given_as_a_number, *nfs3::test::needs_root()) {
  options.named_owners = true;
  restart();
  Nfs4& nfs = client();
  const Handle file = nfs.create(nfs.find(exported.string()), "f");
  BOOST_TEST(nfs.set(file, Attribute::owner, std::string("1234567")) == Stat::ok);
  BOOST_TEST(nfs3::test::status_of_file(exported / "f").st_uid == 1234567U);
  BOOST_TEST(nfs.get<std::string>(file, Attribute::owner) == "1234567");
}

BOOST_AUTO_TEST_CASE(an_acl_binds_other_users, *nfs3::test::needs_root()) {
  Nfs4& nfs = client();
  for (const std::string& path : both()) {
    const Handle file = nfs.as(0, 0).create(nfs.find(path), "f");
    const Aces aces{{Ace::Type::deny, 0, Ace::read_data, "1002"},
                    allow("1001", Ace::read_data | writing_rights),
                    allow("2000", Ace::read_data, Ace::is_group)};
    BOOST_TEST(nfs.set(file, Attribute::acl, aces) == Stat::ok);
    const auto opens = [&](uint32_t uid, uint32_t gid, uint32_t access) {
      return nfs.as(uid, gid).status(at(file).add(op::open, opening("", access)));
    };
    BOOST_TEST(opens(1001, 1, share_both) == Stat::ok);
    BOOST_TEST(opens(1002, 2000, share_read) == Stat::access);
    BOOST_TEST(opens(1003, 2000, share_read) == Stat::ok);
    BOOST_TEST(opens(1003, 2000, share_write) == Stat::access);
    BOOST_TEST(opens(1004, 1, share_read) == Stat::access);
    // The client has the file open, and that gives its other users nothing.
    const Opened open = nfs.as(1001, 1).open(file, opening());
    BOOST_TEST(nfs.as(1004, 1).status(at(file).add(op::read, {open.stateid, 0, 1})) ==
               Stat::access);
    BOOST_TEST(nfs.set(file, Attribute::acl, Aces{allow("EVERYONE@", 7)}) == Stat::perm);
  }
}

BOOST_AUTO_TEST_CASE(an_acl_that_posix_cannot_express_changes_nothing) {
  Nfs4& nfs = client();
  const Handle directory = nfs.make_directory(nfs.find(ram_disk), "d", 0750);
  for (const Ace& ace : {Ace{Ace::Type::audit, 0, Ace::read_data, "EVERYONE@"},
                         Ace{Ace::Type::deny, 0, Ace::delete_self, "EVERYONE@"},
                         allow("OWNER@", 7, Ace::file_inherit),
                         allow("OWNER@", 7, inherited_by_all | Ace::no_propagate)}) {
    BOOST_TEST(nfs.set(directory, Attribute::acl, Aces{ace}) == Stat::attrnotsupp);
  }
  BOOST_TEST(nfs.set(directory, Attribute::acl, Aces{allow("NETWORK@", 7)}) == Stat::badowner);
  BOOST_TEST(nfs.get<uint32_t>(directory, Attribute::mode) == 0750U);
}

BOOST_AUTO_TEST_CASE(the_umask_applies_unless_there_is_a_default_acl) {
  Nfs4& nfs = client();
  OpenArguments arguments = opening("f");
  arguments.how.attributes = attributes({Attribute::mode_umask}, 0666U, 0027U);
  for (const std::string& path : both()) {
    const Handle root = nfs.find(path);
    const Handle file = nfs.open(root, arguments).file;
    BOOST_TEST(nfs.get<uint32_t>(file, Attribute::mode) == 0640U);
    BOOST_TEST(nfs.status(at(file).add(op::setattr, {{}, arguments.how.attributes})) ==
               Stat::inval);
    const Handle shared = nfs.make_directory(root, "shared");
    const uint32_t all = Ace::read_data | writing_rights | Ace::delete_child | Ace::execute;
    BOOST_TEST(nfs.set(shared, Attribute::acl, Aces{allow("EVERYONE@", all, inherited_by_all)}) ==
               Stat::ok);
    BOOST_TEST(nfs.get<uint32_t>(nfs.open(shared, arguments).file, Attribute::mode) == 0666U);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs4::test
