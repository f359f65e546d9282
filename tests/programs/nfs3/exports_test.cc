// The rules of an export: who may use it, as whom, and what happens when its file system fails
// them.
#include <sys/inotify.h>
#include <sys/mount.h>
#include <sys/xattr.h>

#include <numeric>

#include "base/fd.h"
#include "tests/programs/nfs3/served.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs3::test {
namespace {

ClientOptions from(const char* host, uint16_t port = 0) {
  return {.source = Address::parse(host, port)};
}

// user::rw-, user:UID:rw-, group::---, mask::rw-, other::---
void set_acl(const fs::path& path, const char* kind, uint32_t uid) {
  std::vector<uint32_t> acl{htole32(2)};
  for (const uint32_t rights_and_tag : {0x60001, 0x60002, 0x00004, 0x60010, 0x00020}) {
    acl.insert(acl.end(), {htole32(rights_and_tag), htole32(uid)});
  }
  must(::setxattr(path.c_str(), kind, acl.data(), acl.size() * sizeof acl[0], 0));
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(export_rules, Served)

BOOST_AUTO_TEST_CASE(each_export_has_its_own_and_they_bind_every_call) {
  populate(exported);
  populate(outside);
  serve_all({{exported, "all_squash,allow=127.0.0.1"}, {outside, "ro"}});
  const std::string before = snapshot(exported) + snapshot(outside);
  const Handle near = nfs->mount(exported);
  const Handle near_file = nfs->find(near, "file");
  const Handle fixed = nfs->mount(outside);
  const Handle fixed_file = nfs->find(fixed, "file");

  Nfs stranger(daemon->tcp_url(), from("127.0.0.2"));
  BOOST_TEST(stranger.mount_status(exported) == NfsStat::acces);
  BOOST_TEST(stranger.status(proc::read, {near_file, 0, 9}) == NfsStat::acces);
  BOOST_TEST(stranger.try_changes(near, near_file) == std::vector{NfsStat::acces});
  BOOST_TEST(stranger.read(fixed_file) == "content");

  BOOST_TEST(nfs->try_changes(fixed, fixed_file) == std::vector{NfsStat::rofs});
  BOOST_TEST(nfs->call(proc::access, {fixed_file, 0x3f})->ok == AccessArguments::read);
  BOOST_TEST(nfs->status(proc::rename, {{near, "file"}, {fixed, "new"}}) == NfsStat::xdev);
  BOOST_TEST(nfs->status(proc::link, {near_file, {fixed, "new"}}) == NfsStat::xdev);
  BOOST_TEST(nfs->attributes(near).fsid != nfs->attributes(fixed).fsid);
  BOOST_TEST(snapshot(exported) + snapshot(outside) == before);
}

BOOST_AUTO_TEST_CASE(a_default_acl_limits_new_files_and_the_umask_does_not) {
  make_directory(exported / "limited");
  set_acl(exported / "limited", "system.posix_acl_default", ordinary_uid());
  serve();
  BOOST_TEST(nfs->attributes(nfs->create(root, "file", 0666)).mode == 0666U);
  BOOST_TEST(nfs->attributes(nfs->create(nfs->find(root, "limited"), "file", 0666)).mode == 0660U);
}

BOOST_AUTO_TEST_CASE(new_files_are_born_with_their_mode_and_the_state_stays_private) {
  fs::remove_all(state);
  serve();
  const Fd changes(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  BOOST_REQUIRE(::inotify_add_watch(changes.get(), exported.c_str(), IN_ATTRIB) >= 0);
  BOOST_TEST(nfs->attributes(nfs->create(root, "file", 0666)).mode == 0666U);
  BOOST_TEST(nfs->status(proc::mkdir, {{root, "directory"}, {.mode = 0777}}) == NfsStat::ok);
  std::array<char, 4096> events{};
  BOOST_TEST(::read(changes.get(), events.data(), events.size()) == -1);
  BOOST_TEST(status_of_file(state).st_mode == (S_IFDIR | 0700));
  BOOST_TEST(status_of_file(state / "handle-key").st_mode == (S_IFREG | 0600));
}

BOOST_AUTO_TEST_CASE(a_full_disk_is_reported_and_changes_nothing, *needs_mounts()) {
  const Mount small(exported, "size=64k,nr_inodes=4");
  populate(exported);
  serve();
  const Handle filler = nfs->create(root, "filler");
  const std::string data(100'000, 'x');
  const auto first = nfs->write(filler, data, Stable::file_sync);
  BOOST_TEST(first->status == NfsStat::ok);
  BOOST_TEST(first->ok.count < data.size());
  BOOST_TEST(first->ok.count == fs::file_size(exported / "filler"));
  BOOST_TEST(nfs->write(filler, data, Stable::unstable, first->ok.count)->status == NfsStat::nospc);

  const std::string before = snapshot(exported);
  BOOST_TEST(nfs->status(proc::create, {{root, "new"}}) == NfsStat::nospc);
  BOOST_TEST(nfs->status(proc::mkdir, {{root, "new"}}) == NfsStat::nospc);
  BOOST_TEST(nfs->status(proc::symlink, {{root, "new"}, {}, {bytes("x")}}) == NfsStat::nospc);
  BOOST_TEST(snapshot(exported) == before);
  BOOST_TEST(nfs->status(proc::remove, {root, "filler"}) == NfsStat::ok);
  BOOST_TEST(nfs->write(nfs->create(root, "new"), "room")->ok.count == 4U);
}

BOOST_AUTO_TEST_CASE(clients_wait_for_an_absent_mountpoint, *needs_mounts()) {
  const Mount disk(outside);
  populate(outside);
  const auto attach = [&] {
    must(::mount(outside.c_str(), exported.c_str(), nullptr, MS_BIND, nullptr));
  };
  serve_all({{exported, unsquashed() + ",mountpoint"}});
  BOOST_TEST(nfs->mount_status(exported) == NfsStat::noent);
  attach();
  root = nfs->mount(exported);
  const Handle file = nfs->find(root, "file");
  for (const bool restart : {false, true}) {
    must(::umount2(exported.c_str(), MNT_DETACH));
    if (restart) {
      serve_all({{exported, unsquashed() + ",mountpoint"}});
    }
    BOOST_TEST(nfs->once(proc::getattr, file)->status == NfsStat::jukebox);
    BOOST_TEST(nfs->once(proc::create, {{root, "new"}})->status == NfsStat::jukebox);
    BOOST_TEST(fs::is_empty(exported));
    attach();
    BOOST_TEST(nfs->read(file) == "content");
  }
  must(::umount2(exported.c_str(), MNT_DETACH));
}

BOOST_AUTO_TEST_SUITE_END()

struct ServedByRoot : Served {
  ServedByRoot() { daemon_mode = mode() == Mode::user ? Mode::index : mode(); }
};

BOOST_FIXTURE_TEST_SUITE(as_root, ServedByRoot, *needs_root())

BOOST_AUTO_TEST_CASE(root_is_squashed_by_default) {
  populate(exported, 0660);
  must(::chmod(exported.c_str(), 0775));
  make_directory(exported / "private", 0770);
  make_directory(exported / "private/inner");
  serve("rw");
  const std::string before = snapshot(exported);
  const Handle file = nfs->find(root, "file");
  const Handle closed = nfs->find(root, "private");
  for (const uint32_t id : {0U, UINT32_MAX}) {
    nfs->as(id, id, {id});
    // The kernel's guard on hard links says PERM.
    BOOST_TEST(nfs->try_changes(root, file).back() == NfsStat::acces);
    BOOST_TEST(nfs->status(proc::read, {file, 0, 9}) == NfsStat::acces);
    BOOST_TEST(nfs->status(proc::setattr, {file, {.mode = 0777}}) == NfsStat::perm);
    BOOST_TEST(nfs->status(proc::setattr, {file, {.uid = 65534}}) == NfsStat::perm);
    BOOST_TEST(nfs->status(proc::lookup, {closed, "inner"}) == NfsStat::acces);
    BOOST_TEST(nfs->status(proc::readdir, {closed, 0, 0, 4096}) == NfsStat::acces);
    BOOST_TEST(nfs->mount_status(exported / "private/inner") == NfsStat::ok);
    BOOST_TEST(nfs->call(proc::access, {file, 0x3f})->ok == 0U);
  }
  BOOST_TEST(snapshot(exported) == before);
}

BOOST_AUTO_TEST_CASE(new_files_belong_to_whom_the_call_acts_as) {
  const auto owner = [&](const char* name) {
    const Attributes made = nfs->attributes(nfs->create(root, name));
    return std::to_string(made.uid) + ":" + std::to_string(made.gid);
  };
  serve("anonuid=61,anongid=62");
  BOOST_TEST(owner("root") == "61:62");
  nfs->as(1001, 1002);
  BOOST_TEST(owner("user") == "1001:1002");
  nfs->as_nobody_at_all();
  BOOST_TEST(owner("none") == "61:62");
  serve("all_squash");
  nfs->as(1001, 1002);
  BOOST_TEST(owner("all") == "65534:65534");
  serve("no_root_squash");
  BOOST_TEST(owner("trusted") == "0:0");
}

BOOST_AUTO_TEST_CASE(permission_is_checked_on_each_use) {
  serve();
  const Handle file = nfs->as(1001, 1001).create(root, "file", 0666);
  const auto rights = [&](uint32_t uid, const std::vector<uint32_t>& groups = {}) {
    nfs->as(uid, uid, groups);
    return std::string(failed(nfs->status(proc::read, {file, 0, 9})) ? "" : "r") +
           (failed(nfs->write(file, "x")->status) ? "" : "w");
  };
  BOOST_TEST(rights(1002) == "rw");
  must(::chmod((exported / "file").c_str(), 0040));
  BOOST_TEST(rights(1002) == "");
  BOOST_TEST(rights(1002, {5, 1001}) == "r");
  BOOST_TEST(rights(1001) == "rw");
  must(::chmod((exported / "file").c_str(), 0001));
  BOOST_TEST(rights(1002) == "r");

  set_acl(exported / "file", "system.posix_acl_access", 1003);
  BOOST_TEST(rights(1003) == "rw");
  BOOST_TEST(rights(1002, {1001}) == "");
}

// The server remembers a reader's right only to a file that has been still for two seconds.
BOOST_AUTO_TEST_CASE(a_remembered_right_is_neither_shared_nor_kept) {
  write_file(exported / "file", "content", 0040);
  serve();
  const Handle file = nfs->find(root, "file");
  const time_t changed = status_of_file(exported / "file").st_ctime;
  BOOST_REQUIRE(rdmarpc::test::eventually([&] { return ::time(nullptr) > changed + 2; }));
  for (int i = 0; i < 2; ++i) {
    BOOST_TEST(nfs->as(1001, 1001, {0}).read(file) == "content");
    BOOST_TEST(nfs->as(1001, 1001).status(proc::read, {file, 0, 9}) == NfsStat::acces);
  }
  must(::chmod((exported / "file").c_str(), 0));
  BOOST_TEST(nfs->as(1001, 1001, {0}).status(proc::read, {file, 0, 9}) == NfsStat::acces);
}

BOOST_AUTO_TEST_CASE(others_may_write_but_do_not_own) {
  serve();
  const Handle file = nfs->as(1001, 1001).create(root, "file", 06777);
  BOOST_TEST(nfs->attributes(file).mode == 06777U);
  BOOST_TEST(nfs->as(1002, 1002).write(file, "content")->status == NfsStat::ok);
  BOOST_TEST(nfs->attributes(file).mode == 0777U);

  const SetTime now{SetTime::How::server_time};
  const SetTime then{SetTime::How::client_time, {1, 0}};
  BOOST_TEST(nfs->status(proc::setattr, {file, {.size = 0, .mtime = then}}) == NfsStat::perm);
  BOOST_TEST(nfs->status(proc::setattr, {file, {.uid = 1002, .size = 0}}) == NfsStat::perm);
  BOOST_TEST(nfs->read(file) == "content");
  BOOST_TEST(nfs->status(proc::setattr, {file, {.atime = now, .mtime = now}}) == NfsStat::ok);
  BOOST_TEST(nfs->status(proc::setattr, {file, {.size = 3, .mtime = now}}) == NfsStat::ok);
  BOOST_TEST(nfs->read(file) == "con");
  BOOST_TEST(nfs->status(proc::mknod, {{root, "disk"}, FileType::block, {}, {8, 0}}) ==
             NfsStat::perm);

  make_directory(exported / "shared", 02777);
  const auto made = nfs->call(proc::mkdir, {{nfs->find(root, "shared"), "new"}, {.mode = 0775}});
  BOOST_TEST(made->ok.attributes.value().gid == 0U);
  BOOST_TEST(made->ok.attributes.value().mode == 02775U);
}

BOOST_AUTO_TEST_CASE(groups_can_be_looked_up_past_sixteen, *needs_mounts()) {
  std::string groups;
  for (int gid = 5000; gid < 5040; ++gid) {
    groups += "g" + std::to_string(gid) + ":x:" + std::to_string(gid) + ":many\n";
  }
  write_file(outside / "group", groups);
  write_file(outside / "passwd", "many:x:1001:1001::/:/bin/false\n");
  must(::mount((outside / "group").c_str(), "/etc/group", nullptr, MS_BIND, nullptr));
  must(::mount((outside / "passwd").c_str(), "/etc/passwd", nullptr, MS_BIND, nullptr));
  for (const gid_t gid : {5039, 6000}) {
    write_file(exported / std::to_string(gid), "content", 0040);
    must(::chown((exported / std::to_string(gid)).c_str(), 0, gid));
  }
  for (const bool managed : {false, true}) {
    serve(managed ? "manage_gids" : "rw");
    nfs->as(1001, 1001, {6000});
    BOOST_TEST(failed(nfs->status(proc::read, {nfs->find(root, "5039"), 0, 9})) == !managed);
    BOOST_TEST(failed(nfs->status(proc::read, {nfs->find(root, "6000"), 0, 9})) == managed);
  }
  // A full list is completed, and what it names is kept.
  serve("rw");
  std::vector<uint32_t> full(16);
  std::iota(full.begin(), full.end(), 5985);
  for (const uint32_t uid : {1001, 1002}) {
    nfs->as(uid, uid, full);
    BOOST_TEST(failed(nfs->status(proc::read, {nfs->find(root, "5039"), 0, 9})) == (uid != 1001));
    BOOST_TEST(nfs->read(nfs->find(root, "6000")) == "content");
  }
  must(::umount2("/etc/group", MNT_DETACH));
  must(::umount2("/etc/passwd", MNT_DETACH));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
