// Whose claim of a uid is believed, and what becomes of the others.
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/xattr.h>

#include <deque>
#include <fstream>

#include "tests/programs/nfs3/served.h"
#include "tests/programs/nfs3/two_hosts.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs3::test {
namespace {

constexpr uid_t alice = 1001;
constexpr uid_t bob = 1002;
constexpr gid_t staff = 5000;

/// Bob is in the group `staff`, and Alice has a private file. The daemon is on one of two hosts.
struct Callers : TwoHosts, Served {
  explicit Callers(Mode how) : owner(how == Mode::user ? ordinary_uid() : alice) {
    daemon_mode = how;
    write_file(outside / "group", "staff:x:5000:bob\n");
    write_file(outside / "passwd", "bob:x:1002:1002::/:/bin/false\n");
    must(::mount((outside / "group").c_str(), "/etc/group", nullptr, MS_BIND, nullptr));
    must(::mount((outside / "passwd").c_str(), "/etc/passwd", nullptr, MS_BIND, nullptr));
    add_file("private", 0600);
  }
  ~Callers() {
    ::umount2("/etc/group", MNT_DETACH);
    ::umount2("/etc/passwd", MNT_DETACH);
  }

  void add_file(const std::string& name, mode_t mode, gid_t group = staff) {
    write_file(exported / name, "content", mode);
    must(::chown((exported / name).c_str(), owner, group));
  }

  void start(const std::string& options) {
    clients.clear();
    serve_all({{exported, options}}, {"--allow", "192.0.2.2", "--listen", "tcp://192.0.2.1",
                                      "--listen", "rdma+tcp://192.0.2.1"});
    root = nfs->as(owner, owner).mount(exported);
  }

  /// Its socket belongs to `uid`, and it claims to be the owner of the files.
  Nfs& local(uid_t uid, const std::string& url) {
    ::setfsuid(uid);
    Nfs& client = clients.emplace_back(url);
    ::setfsuid(0);
    return client.as(owner, owner, {staff});
  }

  Nfs& remote(const std::string& scheme, bool reserved_port, std::optional<uint16_t> port = {}) {
    on_client([&] {
      clients.emplace_back(Url{scheme, "192.0.2.1", port, ""}.to_string(),
                           ClientOptions{.transport = {.reserved_port = reserved_port}});
    });
    return clients.back().as(owner, owner, {staff});
  }

  NfsStat reading(Nfs& client, const std::string& name) {
    return client.status(proc::read, {client.find(client.mount(exported), name), 0, 9});
  }

  uid_t owner;
  std::deque<Nfs> clients;
};

struct CallersOfRoot : Callers {
  CallersOfRoot() : Callers(mode() == Mode::user ? Mode::index : mode()) {}
};

struct CallersOfUser : Callers {
  CallersOfUser() : Callers(Mode::user) {}
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(callers_of_root, CallersOfRoot, *needs_mounts())

BOOST_AUTO_TEST_CASE(a_local_user_is_served_as_the_uid_that_it_has) {
  add_file("for staff", 0040);
  start("rw");
  for (const std::string& url : {daemon->tcp_url(), daemon->rdma_url()}) {
    Nfs& liar = local(bob, url);
    BOOST_TEST(reading(liar, "private") == NfsStat::acces);
    BOOST_TEST(liar.status(proc::read, {nfs->find(root, "private"), 0, 9}) == NfsStat::acces);
    BOOST_TEST(reading(liar, "for staff") == NfsStat::ok);
    BOOST_TEST(reading(local(1003, url), "for staff") == NfsStat::acces);
    BOOST_TEST(reading(local(alice, url), "private") == NfsStat::ok);
    BOOST_TEST(reading(local(0, url), "private") == NfsStat::ok);

    for (const auto& [claimed, given] : {std::pair{alice, bob}, std::pair{staff, staff}}) {
      const Attributes made = liar.attributes(liar.as(alice, claimed).create(root, "new"));
      BOOST_TEST(made.uid == bob);
      BOOST_TEST(made.gid == given);
      fs::remove(exported / "new");
    }
  }
}

BOOST_AUTO_TEST_CASE(a_low_port_proves_nothing_where_anyone_may_take_it) {
  BOOST_REQUIRE(std::ofstream("/proc/sys/net/ipv4/ip_unprivileged_port_start") << 0 << std::flush);
  start("rw");
  ::setfsuid(bob);
  Nfs liar(daemon->tcp_url(), {.source = Address::parse("127.0.0.1", 700)});
  ::setfsuid(0);
  BOOST_TEST(reading(liar.as(alice, alice), "private") == NfsStat::acces);
}

BOOST_AUTO_TEST_CASE(another_host_needs_a_reserved_port) {
  start("rw");
  for (const char* scheme : {"tcp", "rdma+tcp"}) {
    BOOST_TEST(remote(scheme, false).mount_status(exported) == NfsStat::acces);
    BOOST_TEST(reading(remote(scheme, true), "private") == NfsStat::ok);
  }
  BOOST_TEST(remote("tcp", false).status(proc::getattr, root) == NfsStat::perm);
  for (const char* what : {"mount ", " to "}) {
    const std::string line = what + exported.string() + ": the export is 'secure'";
    BOOST_TEST(rdmarpc::test::eventually([&] { return daemon->output().find(line) != line.npos; }));
  }

  start("insecure");
  BOOST_TEST(reading(remote("tcp", false), "private") == NfsStat::ok);
  BOOST_TEST(reading(local(bob, daemon->tcp_url()), "private") == NfsStat::ok);
}

BOOST_AUTO_TEST_CASE(on_rdma_only_a_handle_that_root_obtained_is_proof) {
  start("rw");
  Nfs& kernel = remote("rdma+tcp", false);
  BOOST_TEST(kernel.read(kernel.find(remote("tcp", true).mount(exported), "private")) == "content");

  Nfs& user = local(bob, daemon->tcp_url());
  const Handle top = user.mount(exported);
  std::vector<Handle> handles{top, user.find(top, "private"), user.create(top, "new")};
  const auto page = user.call(proc::readdirplus, {top, 0, 0, 4096, 4096});
  for (const EntryPlus& entry : page->ok.entries.items) {
    if (entry.handle) {
      handles.push_back(*entry.handle);
    }
  }
  BOOST_TEST(handles.size() == 6U);
  for (Handle handle : handles) {
    BOOST_TEST(user.status(proc::getattr, handle) == NfsStat::ok);
    BOOST_TEST(kernel.status(proc::getattr, handle) == NfsStat::perm);
    handle.data[0] &= std::byte{0x7f};
    BOOST_TEST(kernel.status(proc::getattr, handle) == NfsStat::stale);
  }
  start("rw");
  BOOST_TEST(local(bob, daemon->tcp_url()).status(proc::getattr, handles[2]) == NfsStat::ok);
}

BOOST_AUTO_TEST_CASE(a_gateway_lends_no_client_its_privilege) {
  start("rw");
  const Handle file = nfs->find(root, "private");
  for (const bool vouches : {false, true}) {
    std::vector<std::string> flags{"--forward", daemon->tcp_url(), "--allow",
                                   "192.0.2.2", "--listen",        "tcp://192.0.2.1:3049"};
    if (vouches) {
      flags.emplace_back("--forward-reserved-port");
    }
    const Daemon gateway(state, {}, flags, Mode::kernel);
    BOOST_TEST(reading(local(0, gateway.tcp_url()), "private") == NfsStat::ok);
    BOOST_TEST(reading(remote("tcp", true, 3049), "private") == NfsStat::ok);
    BOOST_TEST(local(alice, gateway.tcp_url()).read(file) == "content");
    for (Nfs* liar : {&local(bob, gateway.tcp_url()), &local(bob, gateway.rdma_url()),
                      &remote("tcp", false, 3049)}) {
      BOOST_TEST(liar->status(proc::read, {file, 0, 9}) == NfsStat::acces);
      const auto mounted = liar->client().call(proc::mnt, {exported.string()});
      BOOST_TEST((mounted.status().auth == AuthStat::tooweak) == vouches);
    }
    clients.clear();
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(callers_of_a_user, CallersOfUser, *needs_mounts())

BOOST_AUTO_TEST_CASE(only_the_owner_has_the_owners_rights) {
  populate(exported);
  add_file("program", 0711);
  start("rw");
  const std::string before = snapshot(exported);
  for (Nfs* other : {&local(bob, daemon->tcp_url()), &local(bob, daemon->rdma_url()),
                     &local(0, daemon->tcp_url()).as(0, 0), &remote("tcp", false),
                     &remote("rdma+tcp", false), &remote("tcp", true).as(bob, bob)}) {
    const Handle top = other->mount(exported);
    const Handle file = other->find(top, "file");
    BOOST_TEST(other->read(file) == "content");
    BOOST_TEST(reading(*other, "private") == NfsStat::acces);
    BOOST_TEST(reading(*other, "program") == NfsStat::acces);
    BOOST_TEST(other->try_changes(top, file) == std::vector{NfsStat::acces});
    BOOST_TEST(other->call(proc::access, {file, 0x3f})->ok == AccessArguments::read);
    BOOST_TEST(other->call(proc::access, {other->find(top, "private"), 0x3f})->ok == 0U);
  }
  BOOST_TEST(snapshot(exported) == before);

  for (Nfs* own : {&local(owner, daemon->tcp_url()).as(bob, bob), &local(0, daemon->tcp_url()),
                   &remote("tcp", true)}) {
    BOOST_TEST(own->write(own->find(own->mount(exported), "private"), "c")->ok.count == 1U);
  }
}

BOOST_AUTO_TEST_CASE(others_read_as_far_as_modes_and_acls_let_them) {
  add_file("for staff", 0640);
  add_file("not for staff", 0604);
  add_file("for one", 0600);
  // user::rw-, user:1003:r--, group::---, mask::r--, other::---. The mode becomes 0640.
  std::vector<uint32_t> acl{htole32(2)};
  for (const uint32_t rights_and_tag : {0x60001, 0x40002, 0x00004, 0x40010, 0x00020}) {
    acl.insert(acl.end(), {htole32(rights_and_tag), htole32(1003)});
  }
  must(::setxattr((exported / "for one").c_str(), "system.posix_acl_access", acl.data(),
                  acl.size() * sizeof acl[0], 0));
  for (const mode_t mode : {0700, 0701, 0704}) {
    const fs::path directory = exported / fmt::format("{:o}", mode);
    make_directory(directory, mode);
    make_directory(directory / "inner");
    must(::chown(directory.c_str(), owner, owner));
  }
  start("rw");
  Nfs& member = local(bob, daemon->tcp_url());
  Nfs& other = local(1003, daemon->tcp_url());
  for (const char* name : {"for staff", "not for staff", "for one"}) {
    const bool for_staff = name == std::string_view("for staff");
    BOOST_TEST(failed(reading(member, name)) == !for_staff, name);
    BOOST_TEST(failed(reading(other, name)) == for_staff, name);
  }
  BOOST_TEST(reading(remote("tcp", false), "for staff") == NfsStat::acces);

  const auto rights = [&](const char* name) {
    const Handle directory = other.find(other.mount(exported), name);
    const auto page = other.call(proc::readdirplus, {directory, 0, 0, 4096, 4096});
    const auto& entries = page->ok.entries.items;
    return fmt::format("{} names, {} handles, {}, {}", entries.size(),
                       std::ranges::count_if(entries, [](auto& entry) { return !!entry.handle; }),
                       !failed(other.status(proc::lookup, {directory, "inner"})),
                       !failed(other.mount_status(exported / name / "inner")));
  };
  BOOST_TEST(rights("700") == "0 names, 0 handles, false, false");
  BOOST_TEST(rights("701") == "0 names, 0 handles, true, true");
  BOOST_TEST(rights("704") == "3 names, 0 handles, false, false");
}

BOOST_AUTO_TEST_CASE(options_open_and_close_the_export) {
  start("all_squash");
  Nfs& anyone = remote("tcp", false).as(bob, bob);
  BOOST_TEST(anyone.attributes(anyone.create(anyone.mount(exported), "new")).uid == owner);
  BOOST_TEST(reading(anyone, "private") == NfsStat::ok);
  start("insecure");
  BOOST_TEST(reading(remote("tcp", false), "private") == NfsStat::ok);
  start("secure");
  BOOST_TEST(remote("tcp", false).mount_status(exported) == NfsStat::acces);
}

BOOST_AUTO_TEST_CASE(options_that_need_root_are_refused_and_idle_ones_are_not_shown) {
  for (const char* options : {"no_root_squash", "anonuid=7", "all_squash,anongid=65534"}) {
    BOOST_CHECK_EXCEPTION(start(options), Error, [](const Error& error) {
      return std::string_view(error.what()).find("only root can act as") != std::string_view::npos;
    });
  }
  start("root_squash");
  BOOST_TEST(daemon->output().find(" (rw,allow=") != std::string::npos);
  start(fmt::format("all_squash,anonuid={},manage_gids,insecure", owner));
  BOOST_TEST(daemon->output().find(" (rw,all_squash,allow=") != std::string::npos);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
