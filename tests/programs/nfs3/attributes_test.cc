// Modes and the attributes of chattr(1), as calls respect them and leave them.
#include <fcntl.h>
#include <grp.h>
#include <linux/fs.h>
#include <sched.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "tests/programs/nfs3/file_systems.h"
#include "tests/programs/nfs3/served.h"

namespace rdmarpc::nfs3::test {
namespace {

bool users_have_namespaces() {
  const pid_t child = ::fork();
  if (child == 0) {
    const bool ordinary = ::geteuid() != 0 || ::setuid(ordinary_uid()) == 0;
    // Some systems allow the namespace, and no capability in it.
    ::_exit(ordinary && ::unshare(CLONE_NEWUSER) == 0 && ::unshare(CLONE_NEWUTS) == 0 ? 0 : 1);
  }
  int status = 1;
  ::waitpid(child, &status, 0);
  return status == 0;
}

void add_flag(const fs::path& path, int flag) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  int flags = 0;
  must(::ioctl(file.get(), FS_IOC_GETFLAGS, &flags));
  flags |= flag;
  must(::ioctl(file.get(), FS_IOC_SETFLAGS, &flags));
}

struct OwnFiles : Served {
  OwnFiles() { daemon_mode = Mode::user; }

  Handle own_file(const std::string& name, mode_t mode, gid_t group) {
    write_file(exported / name, "content", mode);
    must(::chown((exported / name).c_str(), ordinary_uid(), group));
    return nfs->as(ordinary_uid(), group).find(root, name);
  }
};

struct Flagged : Served {
  using Bit = AccessArguments;

  uint32_t changes_allowed(const Handle& file) {
    return nfs->call(proc::access, {file, Bit::modify | Bit::extend | Bit::remove})->ok;
  }

  // A disk of its own, since files with these flags cannot be cleared away.
  Scratch store;
  FileSystem disk{FileSystem::Kind::ext4, store.outside, outside};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(without_root, OwnFiles)

BOOST_AUTO_TEST_CASE(an_owner_gets_past_the_mode_and_never_changes_it,
                     *only_if(users_have_namespaces, "it needs user namespaces")) {
  serve("rw");
  const gid_t group = ::geteuid() == 0 ? ordinary_uid() : ::getegid();
  const Handle file = own_file("file", 0, group);
  const Fd changes(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  BOOST_REQUIRE(::inotify_add_watch(changes.get(), exported.c_str(), IN_ATTRIB) >= 0);
  BOOST_TEST(nfs->write(file, "changed")->status == NfsStat::ok);
  BOOST_TEST(nfs->read(file) == "changed");
  std::array<char, 4096> events{};
  BOOST_TEST(::read(changes.get(), events.data(), events.size()) == -1);
}

BOOST_AUTO_TEST_CASE(an_owner_gets_past_the_mode_of_a_file_in_another_group, *needs_root()) {
  serve("rw");
  const Handle file = own_file("file", 0040, 77);
  BOOST_TEST(nfs->write(file, "changed")->status == NfsStat::ok);
  BOOST_TEST(nfs->read(file) == "changed");
  BOOST_TEST(nfs->attributes(file).mode == 0040U);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(flags, Flagged,
                         *only_if(can_mount_loop, "it needs to mount a loop device"))

BOOST_AUTO_TEST_CASE(access_promises_no_write_that_would_fail) {
  serve_all({{outside}});
  root = nfs->mount(outside);
  for (const int flag : {FS_APPEND_FL, FS_IMMUTABLE_FL}) {
    const std::string name = std::to_string(flag);
    const Handle file = nfs->create(root, name);
    BOOST_TEST(nfs->write(file, "content")->status == NfsStat::ok);
    BOOST_TEST(changes_allowed(file) == (Bit::modify | Bit::extend));
    add_flag(outside / name, flag);
    BOOST_TEST(changes_allowed(file) == 0U);
    BOOST_TEST(nfs->write(file, "changed")->status == NfsStat::perm);
    BOOST_TEST(nfs->status(proc::setattr, {file, {.size = 0}}) == NfsStat::perm);
    BOOST_TEST(nfs->read(file) == "content");
  }
}

BOOST_AUTO_TEST_CASE(an_append_only_directory_can_only_be_extended) {
  make_directory(outside / "growing");
  make_directory(outside / "fixed");
  add_flag(outside / "growing", FS_APPEND_FL);
  add_flag(outside / "fixed", FS_IMMUTABLE_FL);
  serve_all({{outside}});
  root = nfs->mount(outside);
  const Handle growing = nfs->find(root, "growing");
  BOOST_TEST(changes_allowed(growing) == Bit::extend);
  BOOST_TEST(changes_allowed(nfs->find(root, "fixed")) == 0U);
  nfs->create(growing, "file");
  BOOST_TEST(nfs->status(proc::remove, {growing, "file"}) == NfsStat::perm);
}

BOOST_AUTO_TEST_CASE(they_are_seen_through_fuse,
                     *only_if(can_mount_fuse, "it needs to mount FUSE")) {
  const FileSystem pool(FileSystem::Kind::mergerfs, outside, exported);
  add_flag(pool.below() / "lower/file", FS_APPEND_FL);
  serve();
  BOOST_TEST(changes_allowed(nfs->find(root, "lower/file")) == 0U);
  BOOST_TEST(changes_allowed(nfs->create(root, "other")) != 0U);
}

BOOST_AUTO_TEST_CASE(a_size_that_the_disk_refuses_leaves_no_file) {
  serve_all({{outside}});
  const Where where{nfs->mount(outside), "huge"};
  BOOST_TEST(nfs->status(proc::create, {.where = where, .attributes = {.size = INT64_MAX}}) ==
             NfsStat::fbig);
  BOOST_TEST(!fs::exists(outside / "huge"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
