// The service, when its disk fails and its clients race.
#include <future>

#include "tests/programs/nfs3/copies.h"
#include "tests/programs/nfs3/in_process.h"
#include "tests/programs/nfs3/names.h"

namespace rdmarpc::nfs3::test {

using rdmarpc::test::eventually;

BOOST_FIXTURE_TEST_SUITE(service, InProcess)

BOOST_AUTO_TEST_CASE(changes_are_flushed_before_the_reply) {
  serve();
  const auto flushes = [](NfsStat status, const Flushed& expected) {
    return !failed(status) && disk.flushed() == expected;
  };
  const Handle file = nfs->create(root, "file");
  BOOST_TEST(flushes(NfsStat::ok, {"all file", "all exported"}));
  BOOST_TEST(flushes(nfs->write(file, "x")->status, {}));
  BOOST_TEST(flushes(nfs->status(proc::commit, {file}), {"all file"}));
  BOOST_TEST(flushes(nfs->write(file, "x", Stable::data_sync)->status, {"data file"}));
  BOOST_TEST(flushes(nfs->write(file, "x", Stable::file_sync)->status, {"all file"}));
  BOOST_TEST(flushes(nfs->status(proc::setattr, {file, {.size = 0}}), {"all file"}));
  BOOST_TEST(flushes(nfs->status(proc::mkdir, {{root, "d"}}), {"all d", "all exported"}));
  const Handle d = nfs->find(root, "d");
  BOOST_TEST(flushes(nfs->status(proc::link, {file, {d, "hard"}}), {"all file", "all d"}));
  BOOST_TEST(flushes(nfs->status(proc::symlink, {{d, "soft"}, {}, {bytes("x")}}), {"all d"}));
  BOOST_TEST(flushes(nfs->status(proc::mknod, {{root, "fifo"}}), {"all exported"}));
  BOOST_TEST(flushes(nfs->status(proc::setattr, {nfs->find(root, "fifo"), {.mode = 0}}),
                     {"everything exported"}));
  BOOST_TEST(
      flushes(nfs->status(proc::rename, {{d, "soft"}, {root, "soft"}}), {"all d", "all exported"}));
  BOOST_TEST(flushes(nfs->status(proc::remove, {d, "hard"}), {"all d"}));
  BOOST_TEST(flushes(nfs->status(proc::rmdir, {root, "d"}), {"all exported"}));
}

BOOST_AUTO_TEST_CASE(a_failed_flush_is_reported_and_changes_the_verifier) {
  serve();
  const Handle file = nfs->create(root, "file");
  const uint64_t first = nfs->write(file, "x")->ok.verifier;
  BOOST_TEST(nfs->call(proc::commit, {file})->ok == first);
  disk.fail_once(ENOMEM);
  BOOST_TEST(nfs->status(proc::commit, {file}) == NfsStat::io);
  BOOST_TEST(nfs->call(proc::commit, {file})->ok != first);
  disk.fail_once(EDQUOT);
  BOOST_TEST(nfs->write(file, "x", Stable::file_sync)->status == NfsStat::dquot);
  disk.fail_once(EIO);
  BOOST_TEST(nfs->status(proc::remove, {root, "file"}) == NfsStat::io);
}

BOOST_AUTO_TEST_CASE(unstable_data_is_flushed_before_its_file_is_closed) {
  for (const bool idle : {false, true}) {
    serve({.open_files = idle ? 1000U : 1U});
    const Handle file = nfs->create(root, idle ? "idle" : "pushed");
    const uint64_t verifier = nfs->write(file, "x")->ok.verifier;
    disk.flushed();
    disk.fail_once(EIO);
    if (!idle) {
      nfs->find(root, "..");
    }
    BOOST_TEST(
        eventually([&] { return disk.flushed().contains(idle ? "data idle" : "data pushed"); }));
    const auto commit = nfs->call(proc::commit, {file});
    BOOST_TEST((failed(commit->status) || commit->ok != verifier));
  }
}

BOOST_AUTO_TEST_CASE(a_queued_call_meets_the_rules_of_the_time_that_it_runs) {
  serve();
  // Their COMMITs take every worker that the export may have.
  const std::array files{nfs->create(root, "kept"), nfs->create(root, "b"), nfs->create(root, "c")};
  std::atomic<bool> release = false;
  disk.behave(
      [&](const std::string&) { return eventually([&] { return release.load(); }) ? 0 : EIO; });
  const uint64_t calls = server->counters().at("calls");
  for (const Handle& file : files) {
    nfs->client().call_async(proc::commit, {file}, [](const auto&) {});
  }
  rdmarpc::test::Mailbox<NfsStat> removed;
  nfs->client().call_async(proc::remove, {root, "kept"},
                           [&](const auto& result) { removed.put(result->status); });
  BOOST_REQUIRE(
      eventually([&] { return server->counters().at("calls") == calls + files.size() + 1; }));
  std::vector<ExportOptions> exports = service->exports();
  exports.at(0).read_only = true;
  service->prepare_exports(exports)();
  release = true;
  BOOST_TEST(removed.take() == NfsStat::rofs);
  BOOST_TEST(fs::exists(exported / "kept"));
}

BOOST_AUTO_TEST_CASE(so_does_a_call_that_has_waited_for_a_lock) {
  serve();
  const Handle file = nfs->create(root, "kept");
  std::atomic<bool> holds_directory = false;
  std::atomic<bool> release = false;
  on_system_call = [&](std::string_view) {
    holds_directory = true;
    eventually([&] { return release.load(); });
  };
  rdmarpc::test::Mailbox<NfsStat> linked;
  rdmarpc::test::Mailbox<NfsStat> removed;
  nfs->client().call_async(proc::link, {file, {root, "link"}},
                           [&](const auto& result) { linked.put(result->status); });
  BOOST_REQUIRE(eventually([&] { return holds_directory.load(); }));
  nfs->client().call_async(proc::remove, {root, "kept"},
                           [&](const auto& result) { removed.put(result->status); });
  // Workers take calls in order, so the REMOVE has begun when this ends.
  nfs->find(root, "kept");
  std::vector<ExportOptions> exports = service->exports();
  exports.at(0).read_only = true;
  service->prepare_exports(exports)();
  release = true;
  BOOST_TEST(linked.take() == NfsStat::ok);
  BOOST_TEST(removed.take() == NfsStat::rofs);
}

BOOST_AUTO_TEST_CASE(a_hung_export_stops_no_other) {
  serve();
  add_export(*service, {.path = outside, .squash = own_squash()});
  std::vector<Handle> files;
  while (files.size() < 12) {
    files.push_back(nfs->create(root, std::to_string(files.size()) + "-hung"));
  }
  std::atomic<int> hanging = 0;
  std::atomic<int> ended = 0;
  std::atomic<bool> release = false;
  disk.behave([&](const std::string& path) {
    if (path.ends_with("-hung")) {
      ++hanging;
      eventually([&] { return release.load(); });
    }
    return 0;
  });
  for (const Handle& file : files) {
    nfs->client().call_async(proc::commit, {file}, [&](const auto&) { ++ended; });
  }
  BOOST_REQUIRE(eventually([&] { return hanging >= 2; }));
  Nfs other(url.to_string());
  BOOST_TEST(other.write(other.create(other.mount(outside), "file"), "x")->status == NfsStat::ok);
  BOOST_TEST(ended == 0);
  release = true;
  BOOST_TEST(eventually([&] { return ended == 12; }));
}

BOOST_AUTO_TEST_CASE(concurrent_writers_see_an_unbroken_chain_of_attributes) {
  force_index = false;
  serve({.open_files = 6});
  const Handle file = nfs->create(root, "file");
  std::atomic<uint64_t> next = 0;
  const auto writer = [&](uint32_t uid) {
    Nfs own(url.to_string());
    own.as(uid, uid);
    uint64_t growth = 0;
    for (int i = 0; i < 100; ++i) {
      const WccData wcc = own.write(file, "x", Stable::unstable, next++)->always;
      growth += wcc.after.value().size - wcc.before.value().size;
      const std::string name = std::to_string(uid) + "-" + std::to_string(i);
      if (own.attributes(own.create(root, name)).uid != (::geteuid() == 0 ? uid : ::geteuid())) {
        throw Error("a call acted with another's ids");
      }
    }
    return growth;
  };
  std::vector<std::future<uint64_t>> writers;
  for (const uint32_t uid : {0, 1001, 1002}) {
    writers.push_back(std::async(std::launch::async, writer, uid));
  }
  BOOST_TEST(writers[0].get() + writers[1].get() + writers[2].get() == 300U);
}

BOOST_AUTO_TEST_CASE(names_deleted_while_listed_are_each_seen_once) {
  make_names(exported / "many", 20'000, 3);
  serve();
  const Handle many = nfs->find(root, "many");
  std::set<std::string> seen;
  ReaddirplusArguments next{.directory = many, .dircount = 8192, .maxcount = 32768};
  for (bool eof = false; !eof;) {
    const auto page = nfs->call(proc::readdirplus, next);
    BOOST_REQUIRE_EQUAL(page->status, NfsStat::ok);
    for (const EntryPlus& plus : page->ok.entries.items) {
      const std::string& name = plus.entry.name;
      BOOST_REQUIRE(seen.insert(name).second);
      BOOST_REQUIRE(name[0] == '.' || nfs->status(proc::remove, {many, name}) == NfsStat::ok);
      next.cookie = plus.entry.cookie;
    }
    eof = page->ok.eof;
  }
  BOOST_TEST(seen.size() == 20'002U);
  BOOST_TEST(nfs->status(proc::rmdir, {root, "many"}) == NfsStat::ok);
}

BOOST_AUTO_TEST_CASE(a_second_client_is_served_throughout_a_long_listing) {
  make_names(exported / "many", 200'000, 1000);
  serve();
  const Handle many = nfs->find(root, "many");
  const Nfs lister(url.to_string());
  rdmarpc::test::Mailbox<Result<ReaddirResults>> pages;
  ReaddirArguments next{.directory = many, .count = max_listing};
  size_t listed = 0;
  for (bool eof = false; !eof;) {
    lister.client().call_async(proc::readdir, next,
                               [&](Result<ReaddirResults> page) { pages.put(std::move(page)); });
    BOOST_TEST(nfs->status(proc::lookup, {many, std::to_string(listed / 2)}) == NfsStat::ok);
    const Page<Entry> page = pages.take().value().ok;
    listed += page.entries.items.size();
    eof = page.eof;
    next.cookie = eof ? 0 : page.entries.items.at(page.entries.items.size() - 1).cookie;
  }
  BOOST_TEST(listed == 200'002U);
}

BOOST_AUTO_TEST_CASE(a_retransmission_gets_the_first_answer) {
  serve();
  nfs->create(root, "file");
  for (int i = 0; i < 2; ++i) {
    const Client client(url.to_string());
    BOOST_TEST(client.call(proc::remove, {root, "file"}, {.xid = 7}).value().status == NfsStat::ok);
  }
  BOOST_TEST(nfs->status(proc::remove, {root, "file"}) == NfsStat::noent);
}

BOOST_AUTO_TEST_CASE(other_tags_serve_where_there_are_no_kernel_handles) {
  force_index = false;
  for (const auto& [given, kind] :
       {std::pair{KernelHandles::identify_only, 2}, std::pair{KernelHandles::forbidden, 3}}) {
    kernel_handles = given;
    serve();
    const Handle file = nfs->create(root, "file");
    BOOST_TEST(std::to_integer<int>(file.data[1]) == kind);
    fs::rename(exported / "file", exported / "renamed");
    serve();
    BOOST_TEST(nfs->write(file, "x")->status == NfsStat::ok);

    const time_t born_by = ::time(nullptr);
    BOOST_REQUIRE(eventually([&] { return kind == 2 || ::time(nullptr) > born_by + 1; }));
    server.reset();
    service.reset();
    fs::remove(exported / "renamed");
    write_file(exported / "renamed", "another");
    serve();
    BOOST_TEST(nfs->status(proc::getattr, file) == NfsStat::stale);
  }
}

BOOST_AUTO_TEST_CASE(files_born_in_one_tick_with_one_inode_number_differ) {
  kernel_handles = KernelHandles::forbidden;
  serve();
  std::set<std::string> handles;
  for (int i = 0; i < 20; ++i) {
    handles.insert(text(nfs->create(root, "file").bytes()));
    BOOST_TEST(nfs->status(proc::remove, {root, "file"}) == NfsStat::ok);
  }
  BOOST_TEST(handles.size() == 20U);
}

BOOST_AUTO_TEST_CASE(exports_come_and_go) {
  serve();
  CHECK_FAILS(add_export(*service, {exported / "../exported/"}), "exported twice");
  service->prepare_exports({})();
  BOOST_TEST(nfs->status(proc::getattr, root) == NfsStat::stale);
  add_export(*service, {exported / "."});
  BOOST_TEST(service->exports().at(0).path == exported.string());
  BOOST_TEST(service->exports().size() == 1U);
  service.reset();
  BOOST_TEST(nfs->status(proc::getattr, root) == NfsStat::ok);
}

BOOST_AUTO_TEST_CASE(a_bad_configuration_is_explained_and_changes_nothing) {
  write_file(state / "handle-key", "rdmarpc-handle-key 2 00\n");
  const std::string before = snapshot(base);
  const ServiceOptions fresh{base / "new/state"};
  check(fresh, {{exported}, {.path = base / "later", .mountpoint = true}});
  CHECK_FAILS(check(fresh, {{base / "missing"}}), "No such file");
  CHECK_FAILS(check(fresh, {{state / "handle-key"}}), "Not a directory");
  CHECK_FAILS(check(fresh, {{""}}), "absolute path");
  CHECK_FAILS(check(fresh, {{.path = exported, .fsid = 1}, {.path = outside, .fsid = 1}}),
              "fsid 1");
  CHECK_FAILS(check({state / "handle-key/below"}, {{exported}}), "state directory");
  CHECK_FAILS(check({state}, {{exported}}), "damaged or from a later version");
  CHECK_FAILS(Service({state}).prepare_exports({{exported}})(), "damaged or from a later version");
  BOOST_TEST(snapshot(base) == before);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
