// Mounts and btrfs subvolumes within an export.
#include <fmt/format.h>
#include <sys/mount.h>

#include <csignal>

#include "programs/nfs3/acl_protocol.h"
#include "tests/programs/nfs3/file_systems.h"
#include "tests/programs/nfs3/served.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs3::test {
namespace {

using rdmarpc::test::eventually;

struct Nesting : Served {
  static std::string crossing() { return unsquashed() + ",crossmnt"; }

  /// A tmpfs with a file `file` that holds its own path.
  const Mount& mount_at(const std::string& path) {
    make_directory(exported / path);
    write_file(exported / path / "covered", "");
    mounts.emplace_back(exported / path);
    write_file(exported / path / "file", path);
    return mounts.back();
  }

  void serve_with(const std::string& options, const Daemon::Export& inner) {
    serve_all({{exported, options}, inner});
    root = nfs->mount(exported);
  }

  bool is_empty(const Handle& parent, const std::string& name) {
    const Handle directory = nfs->find(parent, name);
    const auto page = nfs->call(proc::readdirplus, {directory, 0, 0, 4096, 4096});
    return page->status == NfsStat::ok && page->ok.entries.items.size() == 2 &&
           nfs->attributes(directory).fsid == nfs->attributes(parent).fsid &&
           nfs->status(proc::lookup, {directory, "file"}) == NfsStat::noent;
  }

  bool goes_stale(const Handle& file) {
    return eventually([&] { return nfs->status(proc::getattr, file) == NfsStat::stale; });
  }

  void run(const std::string& script) const {
    const std::string line = fmt::format("set -e; cd {}; umask 0; {}", exported.string(), script);
    BOOST_REQUIRE_EQUAL(std::system(fmt::format("({}) >/dev/null", line).c_str()), 0);
  }

  std::deque<Mount> mounts;
};

bool can_mount_btrfs() {
  return can_mount_loop() && read_file("/proc/filesystems").find("\tbtrfs\n") != std::string::npos;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(nested, Nesting, *needs_mounts())

BOOST_AUTO_TEST_CASE(a_mount_that_is_not_served_is_an_empty_directory) {
  make_directory(exported / "above");
  mount_at("above/a b");
  populate(exported);
  serve();
  const Handle above = nfs->find(root, "above");
  const Handle empty = nfs->find(above, "a b");
  const std::string before = snapshot(exported);
  BOOST_TEST(is_empty(above, "a b"));
  BOOST_TEST((nfs->find(empty, "..") == above));
  BOOST_TEST(nfs->call(proc::access, {empty, 0x3f})->ok == 3U);
  BOOST_TEST(nfs->status(proc::getacl, {empty}) == NfsStat::ok);
  BOOST_TEST(nfs->status(proc::mkdir, {{empty, "new"}}) == NfsStat::rofs);
  BOOST_TEST(nfs->status(proc::create, {{above, "a b"}}) == NfsStat::exist);
  BOOST_TEST(nfs->status(proc::rename, {{root, "file"}, {empty, "file"}}) == NfsStat::xdev);
  BOOST_TEST(nfs->status(proc::rename, {{empty, "file"}, {root, "new"}}) == NfsStat::xdev);
  BOOST_TEST(nfs->mount_status(exported / "above/a b") == NfsStat::acces);
  BOOST_TEST(snapshot(exported) == before);

  serve();
  BOOST_TEST(nfs->status(proc::getattr, empty) == NfsStat::ok);
  mounts.clear();
  BOOST_TEST(nfs->status(proc::getattr, empty) == NfsStat::stale);
  BOOST_TEST(nfs->read(nfs->find(above, "a b/covered")).empty());
}

BOOST_AUTO_TEST_CASE(crossmnt_serves_each_mount_with_its_own_fsid) {
  mount_at("one");
  make_directory(exported / "one/between");
  mount_at("one/between/t w\\o");
  serve(crossing());
  const Handle one = nfs->find(root, "one");
  const Handle two = nfs->find(one, "between/t w\\o");
  const Handle file = nfs->find(two, "file");
  const uint64_t fsid = nfs->attributes(file).fsid;
  const auto found = nfs->call(proc::lookup, {root, "one"});
  const std::set fsids{found->always.value().fsid, found->ok.attributes.value().fsid, fsid};
  BOOST_TEST(fsids.size() == 3U);
  BOOST_TEST(nfs->write(nfs->create(two, "new"), "data")->status == NfsStat::ok);
  BOOST_TEST(read_file(exported / "one/between/t w\\o/new") == "data");
  BOOST_TEST(nfs->status(proc::rename, {{two, "new"}, {one, "new"}}) == NfsStat::xdev);
  BOOST_TEST(nfs->status(proc::link, {file, {root, "new"}}) == NfsStat::xdev);
  BOOST_TEST((nfs->find(two, "../..") == one && nfs->find(one, "../..") == root));
  BOOST_TEST((nfs->mount(exported / "one/between/t w\\o") == two));

  serve(crossing());
  BOOST_TEST(nfs->read(file) == "one/between/t w\\o");
  BOOST_TEST(nfs->attributes(file).fsid == fsid);
  mounts.pop_back();
  BOOST_TEST(goes_stale(file));
  const Mount another(exported / "one/between/t w\\o");
  BOOST_TEST(nfs->status(proc::getattr, two) == NfsStat::stale);
  BOOST_TEST(nfs->attributes(nfs->find(one, "between/t w\\o")).fsid == fsid);
}

BOOST_AUTO_TEST_CASE(each_nested_root_has_a_fileid_of_its_own) {
  mount_at("inner");
  mount_at("inner/deep");
  BOOST_REQUIRE(status_of_file(exported / "inner").st_ino ==
                status_of_file(exported / "inner/deep").st_ino);
  serve(crossing());
  const Handle inner = nfs->find(root, "inner");
  const Handle deep = nfs->find(inner, "deep");
  const uint64_t fileid = nfs->attributes(inner).fileid;
  BOOST_TEST(nfs->attributes(deep).fileid != fileid);
  BOOST_TEST(nfs->call(proc::lookup, {root, "inner"})->ok.attributes.value().fileid == fileid);
  BOOST_TEST(nfs->call(proc::lookup, {deep, ".."})->ok.attributes.value().fileid == fileid);
  const auto page = nfs->call(proc::readdir, {inner, 0, 0, 4096});
  BOOST_TEST(std::ranges::any_of(page->ok.entries.items, [&](const Entry& entry) {
    return entry.name == "." && entry.fileid == fileid;
  }));
  BOOST_TEST(nfs->attributes(nfs->find(inner, "file")).fileid ==
             status_of_file(exported / "inner/file").st_ino);
}

BOOST_AUTO_TEST_CASE(nested_handles_are_bound_by_the_rules_of_each_call) {
  mount_at("inner");
  mount_at("inner/deep");
  serve(crossing() +
        ",allow=127.0.0.0/8,client=127.0.0.2(nocrossmnt),client=127.0.0.3(ro),deny=127.0.0.4");
  const Handle file = nfs->find(root, "inner/file");
  const Handle deep = nfs->find(root, "inner/deep/file");
  const auto writing_from = [&](const char* host) {
    Nfs other(daemon->tcp_url(), {.source = Address::parse(host)});
    return other.write(file, "x")->status;
  };
  BOOST_TEST(writing_from("127.0.0.2") == NfsStat::stale);
  BOOST_TEST(writing_from("127.0.0.3") == NfsStat::rofs);
  BOOST_TEST(writing_from("127.0.0.4") == NfsStat::acces);

  serve();
  BOOST_TEST(nfs->status(proc::getattr, file) == NfsStat::stale);
  serve_with(crossing(), {exported / "inner", "allow=192.0.2.1"});
  BOOST_TEST(nfs->status(proc::getattr, file) == NfsStat::stale);
  BOOST_TEST(nfs->status(proc::getattr, deep) == NfsStat::stale);
  BOOST_TEST(is_empty(root, "inner"));
  BOOST_TEST(nfs->mount_status(exported / "inner/deep") == NfsStat::acces);
}

BOOST_AUTO_TEST_CASE(an_export_of_its_own_has_its_own_rules) {
  make_directory(exported / "above");
  mount_at("above/inner");
  const fs::path inner = exported / "above/inner";
  serve_with(unsquashed(), {inner, "ro,hide"});
  BOOST_TEST(is_empty(nfs->find(root, "above"), "inner"));
  const Handle own = nfs->mount(inner);
  serve_with(unsquashed(), {inner, "ro"});
  BOOST_TEST((nfs->find(root, "above/inner") == own));

  serve_with(crossing(), {inner, "ro,hide"});
  BOOST_TEST((nfs->find(root, "above/inner/..") == own));
  // Its rules go with it.
  BOOST_TEST(nfs->status(proc::rename, {{root, "above"}, {root, "moved"}}) == NfsStat::ok);
  BOOST_TEST(nfs->write(nfs->find(root, "moved/inner/file"), "x")->status == NfsStat::rofs);
  fs::rename(exported / "moved", exported / "above");
}

BOOST_AUTO_TEST_CASE(what_cannot_be_served_is_empty_even_with_crossmnt) {
  make_directory(exported / "proc");
  write_file(exported / "bound", "");
  write_file(outside / "secret", "secret");
  must(::mount("/proc", (exported / "proc").c_str(), nullptr, MS_BIND | MS_REC, nullptr));
  must(::mount((outside / "secret").c_str(), (exported / "bound").c_str(), nullptr, MS_BIND,
               nullptr));
  serve(crossing());
  for (const char* name : {"proc", "bound"}) {
    BOOST_CHECK_NO_THROW(BOOST_TEST(is_empty(root, name)));
    must(::umount2((exported / name).c_str(), MNT_DETACH));
  }
}

BOOST_AUTO_TEST_CASE(a_hung_mount_does_not_stop_its_parent,
                     *only_if(can_mount_fuse, "it needs to mount FUSE")) {
  constexpr size_t calls = 20;
  make_directory(exported / "hung");
  const FileSystem fuse(FileSystem::Kind::bindfs, outside, exported / "hung");
  mount_at("healthy");
  const std::vector<std::string> flags{"--stuck-timeout", "200ms", "--workers", "4"};
  serve(crossing(), flags);
  const Handle lower = nfs->find(root, "hung/lower");
  for (const bool is_open : {true, false}) {
    if (!is_open) {
      serve(crossing(), flags);
    }
    rdmarpc::test::Mailbox<NfsStat> statuses;
    const auto note = [&](const auto& result) {
      statuses.put(result ? result->status : NfsStat::io);
    };
    const Client waiter(daemon->tcp_url(), {.credential = Credential::sys({})});
    must(::kill(fuse.server(), SIGSTOP));
    for (size_t i = 0; i < calls; ++i) {
      waiter.call_async(proc::lookup, {lower, fmt::format("absent{}", i)}, note);
      waiter.call_async(proc::lookup, {root, "hung"}, note);
    }
    BOOST_TEST(eventually([&] {
      return nfs->once(proc::readdirplus, {root, 0, 0, 4096, 4096})->status == NfsStat::ok &&
             nfs->read(nfs->find(root, "healthy/file")) == "healthy" &&
             statuses.size() >= 2 * calls - 4 &&
             daemon->output().find(" is stuck") != std::string::npos;
    }));
    BOOST_TEST(nfs->once(proc::mkdir, {{root, is_open ? "a" : "b"}})->status == NfsStat::ok);
    BOOST_TEST(statuses.size() < 2 * calls);
    must(::kill(fuse.server(), SIGCONT));
    for (size_t i = 0; i < 2 * calls; ++i) {
      const NfsStat status = statuses.take();
      BOOST_TEST((status == NfsStat::ok || status == NfsStat::noent || status == NfsStat::jukebox));
    }
  }
}

BOOST_AUTO_TEST_CASE(subvolumes_are_served_and_keep_their_handles,
                     *only_if(can_mount_btrfs, "it needs to mount btrfs")) {
  const FileSystem btrfs(FileSystem::Kind::btrfs, outside, exported);
  run("mkdir -p top/d; btrfs subvolume create top/d/one; btrfs subvolume create top/d/one/two;"
      "echo -n one >top/d/one/file; echo -n two >top/d/one/two/file; echo -n top >top/file;"
      "btrfs subvolume snapshot top/d/one top/copy");
  const auto serve_top = [&](const std::vector<Daemon::Export>& others = {}) {
    std::vector<Daemon::Export> all = others;
    all.push_back({exported / "top"});
    serve_all(all);
    root = nfs->mount(exported / "top");
  };
  serve_top();
  const std::array files{nfs->find(root, "file"), nfs->find(root, "d/one/file"),
                         nfs->find(root, "d/one/two/file"), nfs->find(root, "copy/file")};
  std::set<uint64_t> fsids;
  for (const Handle& file : files) {
    fsids.insert(nfs->attributes(file).fsid);
  }
  BOOST_TEST(fsids.size() == files.size());
  BOOST_TEST(is_empty(nfs->find(root, "copy"), "two"));
  BOOST_TEST((nfs->find(root, "d/one/two/../../..") == root));

  run("mv top/d/one top/renamed");
  serve_top();
  BOOST_TEST(nfs->read(files[2]) == "two");
  BOOST_TEST(nfs->read(files[1]) == "one");
  run("mv top/copy outside");
  BOOST_TEST(goes_stale(files[3]));

  serve_top({{exported / "top/renamed", "ro,hide"}});
  BOOST_TEST(nfs->status(proc::getattr, files[1]) == NfsStat::stale);
  BOOST_TEST(nfs->status(proc::getattr, files[2]) == NfsStat::stale);
  const Handle inner = nfs->find(root, "renamed/two/file");
  BOOST_TEST(nfs->write(inner, "x")->status == NfsStat::rofs);
  run("btrfs subvolume delete top/renamed/two");
  BOOST_TEST(goes_stale(inner));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
