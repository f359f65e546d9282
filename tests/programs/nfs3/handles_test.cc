// File handles: what they outlive, when they die, and that none leads out of the export.
#include <fcntl.h>
#include <sys/mount.h>

#include <atomic>
#include <set>
#include <thread>

#include "base/fd.h"
#include "fs/exports/handle.h"
#include "tests/programs/nfs3/served.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs3::test {

using rdmarpc::test::eventually;

BOOST_FIXTURE_TEST_SUITE(handles, Served)

// The expected bytes were worked out from docs/internals/file-handles.md, with other BLAKE2b and
// SipHash code.
BOOST_AUTO_TEST_CASE(the_format_is_as_documented) {
  write_file(state / "handle-key",
             "rdmarpc-handle-key 1 "
             "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f\n",
             0600);
  using namespace rdmarpc::fs;
  const FileId top{.inode = 2, .kind = 1, .tag_type = 1, .tag_size = 8};
  FileId file{.inode = 0x1234, .kind = 1, .tag_type = 1, .tag_size = 8};
  std::ranges::copy(bytes("\1\2\3\4\5\6\7\10"), file.tag.begin());
  const HandleSigner signer(load_key(state), export_id_for("/srv/data"), top);
  const auto handle = signer.sign(file);
  std::string hex;
  for (const std::byte byte : handle.bytes()) {
    hex += "0123456789abcdef"[std::to_integer<int>(byte) >> 4];
    hex += "0123456789abcdef"[std::to_integer<int>(byte) & 15];
  }
  BOOST_TEST(hex ==
             "010100017e82ab3f4f77be760000000000001234"
             "0102030405060708"
             "638bdd468fb175a34f2b2bdd");
  BOOST_TEST((signer.verify(handle) == file));
}

BOOST_AUTO_TEST_CASE(they_outlive_a_kill_and_any_rename) {
  serve();
  BOOST_TEST(daemon->start_up_output().find("new file handle key") != std::string::npos);
  for (const char* path : {"a", "a/b", "c"}) {
    make_directory(exported / path);
  }
  const Handle b = nfs->find(root, "a/b");
  const Handle file = nfs->create(b, "file", 0444);
  const uint64_t verifier = nfs->write(file, "one")->ok.verifier;
  BOOST_TEST(nfs->status(proc::rename, {{b, "file"}, {b, "renamed"}}) == NfsStat::ok);
  BOOST_TEST(nfs->read(file) == "one");

  daemon.reset();
  fs::rename(exported / "a", exported / "c/moved");
  serve();
  BOOST_TEST(daemon->start_up_output().find("new file handle key") == std::string::npos);
  // It was created read-only, and its owner can still fill it.
  const auto written = nfs->write(file, "two", Stable::unstable, 3);
  BOOST_TEST((written->status == NfsStat::ok && written->ok.verifier != verifier));
  BOOST_TEST(read_file(exported / "c/moved/b/renamed") == "onetwo");
  BOOST_TEST(nfs->attributes(file).mode == 0444U);
  BOOST_TEST((nfs->find(b, "../../..") == root));
  BOOST_TEST((nfs->find(root, "c/moved/b/renamed") == file));
}

BOOST_AUTO_TEST_CASE(they_work_when_index_and_descriptors_are_too_few) {
  serve(unsquashed(), {"--index-entries", "16", "--open-files", "12"});
  fs::path deep = exported;
  std::vector<std::pair<Handle, std::string>> files;
  Handle directory = root;
  for (int depth = 0; depth < 24; ++depth) {
    make_directory(deep /= "d");
    directory = nfs->find(directory, "d");
    for (const char* name : {"x", "y"}) {
      write_file(deep / name, deep.string() + name);
      files.emplace_back(nfs->find(directory, name), deep.string() + name);
    }
  }
  fs::create_hard_link(exported / "d/x", deep / "link");
  fs::remove(exported / "d/x");
  for (const auto& [handle, content] : files) {
    BOOST_TEST(nfs->read(handle) == content);
  }
  const auto held = [&] {
    return std::ranges::count_if(daemon->open_files(), [&](const std::string& path) {
      return path.starts_with(exported.string() + "/");
    });
  };
  BOOST_TEST(eventually([&] { return held() <= 12; }));
  BOOST_TEST(nfs->read(files[1].first) == files[1].second);
  BOOST_TEST((held() > 0 && held() <= 12));
}

BOOST_AUTO_TEST_CASE(they_work_below_the_longest_path) {
  serve();
  const std::string name(255, 'd');
  std::vector<Handle> chain{root};
  for (int depth = 0; depth < 18; ++depth) {
    chain.push_back(nfs->call(proc::mkdir, {{chain.back(), name}})->ok.handle.value());
  }
  const Handle file = nfs->create(chain.back(), "file");
  serve();
  BOOST_TEST(nfs->write(file, "deep")->status == NfsStat::ok);
  BOOST_TEST(nfs->status(proc::remove, {chain.back(), "file"}) == NfsStat::ok);
  fs::rename(exported / name, outside / name);
  BOOST_TEST(nfs->status(proc::getattr, chain.back()) == NfsStat::stale);
}

BOOST_AUTO_TEST_CASE(a_search_is_not_fooled_by_a_file_that_keeps_moving) {
  for (int i = 0; i < 20; ++i) {
    make_directory(exported / std::to_string(i));
  }
  write_file(exported / "0/file", "moving");
  serve(unsquashed(), {"--open-files", "1"});
  const Handle file = nfs->find(root, "0/file");
  const std::jthread mover([&](const std::stop_token& stop) {
    for (int at = 0; !stop.stop_requested(); at = (at + 7) % 20) {
      fs::rename(exported / std::to_string(at) / "file",
                 exported / std::to_string((at + 7) % 20) / "file");
      std::this_thread::yield();
    }
  });
  for (int i = 0; i < 100; ++i) {
    nfs->find(root, "1");  // Pushes the file out of the descriptor cache.
    BOOST_REQUIRE_EQUAL(nfs->status(proc::getattr, file), NfsStat::ok);
  }
}

BOOST_AUTO_TEST_CASE(they_are_stale_once_the_file_is_gone) {
  serve();
  const Handle removed = nfs->create(root, "removed");
  const Handle replaced = nfs->create(root, "replaced");
  const Handle deleted = nfs->create(root, "deleted");
  const Handle reused = nfs->create(root, "reused");
  const Handle directory = nfs->call(proc::mkdir, {{root, "directory"}})->ok.handle.value();
  nfs->create(root, "new");
  BOOST_TEST(nfs->status(proc::remove, {root, "removed"}) == NfsStat::ok);
  BOOST_TEST(nfs->status(proc::rename, {{root, "new"}, {root, "replaced"}}) == NfsStat::ok);
  BOOST_TEST(nfs->status(proc::rmdir, {root, "directory"}) == NfsStat::ok);
  // Their blocks are free at once.
  for (const std::string& path : daemon->open_files()) {
    BOOST_TEST(!(path.starts_with(exported.string()) && path.ends_with("(deleted)")), path);
  }
  fs::remove(exported / "deleted");
  for (const Handle& handle : {removed, replaced, deleted, directory}) {
    BOOST_TEST(nfs->status(proc::getattr, handle) == NfsStat::stale);
  }

  // ext4 gives the numbers out again. Where none is, this still shows that a name is not enough.
  daemon.reset();
  fs::remove(exported / "reused");
  for (const char* name : {"reused", "removed", "deleted", "1", "2", "3"}) {
    write_file(exported / name, "another");
  }
  serve();
  const std::string before = snapshot(exported);
  for (const Handle& handle : {removed, replaced, deleted, reused, directory}) {
    BOOST_TEST(nfs->write(handle, "wrong")->status == NfsStat::stale);
  }
  BOOST_TEST(snapshot(exported) == before);
}

BOOST_AUTO_TEST_CASE(a_changed_handle_is_refused) {
  populate(exported);
  serve();
  const std::string before = snapshot(exported);
  const Handle file = nfs->find(root, "file");
  for (uint32_t bit = 0; bit < file.size * 8; ++bit) {
    Handle changed = file;
    changed.data[bit / 8] ^= std::byte(1 << bit % 8);
    // The first seven bits are the version, and the eighth marks a restricted handle.
    BOOST_TEST(nfs->write(changed, "x")->status == (bit < 7 ? NfsStat::badhandle : NfsStat::stale));
  }
  for (uint32_t size = 0; size <= Handle::max_size; ++size) {
    const NfsStat expected = size < 32 ? NfsStat::badhandle : NfsStat::stale;
    BOOST_TEST(nfs->status(proc::read, {{file.data, size}, 0, 9}) ==
               (size == file.size ? NfsStat::ok : expected));
  }
  Handle changed = root;
  changed.data[changed.size - 1] ^= std::byte{1};
  BOOST_TEST(nfs->try_changes(changed, changed) == std::vector{NfsStat::stale});
  BOOST_TEST(snapshot(exported) == before);
}

BOOST_AUTO_TEST_CASE(daemons_with_one_key_share_them) {
  populate(exported);
  serve("fsid=7");
  const Handle file = nfs->find(root, "file");
  BOOST_TEST(nfs->attributes(file).fsid == 7U);
  const auto status_at = [&](const fs::path& keys, const fs::path& path, Mode way) {
    const Daemon other(keys, {{path, "fsid=7"}}, {}, way);
    return Nfs(other.tcp_url()).status(proc::read, {file, 0, 9});
  };
  // The second finds files the other way, and has the directory under another path.
  fs::create_directory_symlink(exported, base / "alias");
  BOOST_TEST(status_at(state, base / "alias",
                       mode() == Mode::kernel ? Mode::index : Mode::kernel) == NfsStat::ok);
  BOOST_TEST(status_at(base / "other-state", exported, mode()) == NfsStat::stale);
  BOOST_TEST(status_at(state, exported / "empty", mode()) == NfsStat::stale);
}

BOOST_AUTO_TEST_CASE(no_name_leads_out) {
  populate(exported);
  populate(outside);
  fs::create_symlink(outside, exported / "to-directory");
  fs::create_symlink(outside / "file", exported / "to-file");
  fs::create_symlink(outside / "new", exported / "to-nothing");
  serve();
  const std::string before = snapshot(outside);
  const Handle file = nfs->find(root, "file");

  BOOST_TEST((nfs->find(root, "empty/../../..") == root));
  const auto page = nfs->call(proc::readdirplus, {root, 0, 0, 4096, 4096});
  for (const EntryPlus& plus : page->ok.entries.items) {
    BOOST_TEST((plus.entry.name != ".." ||
                (!plus.handle && plus.entry.fileid == nfs->attributes(root).fileid)));
  }
  for (const std::string& name : {std::string("../outside/file"), (outside / "file").string(),
                                  std::string("file\0x", 6), std::string(), std::string("..")}) {
    const bool dots = name == "..";
    const Where where{root, name};
    BOOST_TEST(nfs->status(proc::lookup, where) == (dots ? NfsStat::ok : NfsStat::acces));
    for (const NfsStat status :
         {nfs->status(proc::create, {.where = where, .attributes = {.size = 0}}),
          nfs->status(proc::mkdir, {where}), nfs->status(proc::mknod, {where}),
          nfs->status(proc::symlink, {where, {}, {bytes("x")}}),
          nfs->status(proc::link, {file, where})}) {
      BOOST_TEST(status == (dots ? NfsStat::exist : NfsStat::acces));
    }
    for (const NfsStat status : {nfs->status(proc::remove, where), nfs->status(proc::rmdir, where),
                                 nfs->status(proc::rename, {where, {root, "x"}}),
                                 nfs->status(proc::rename, {{root, "file"}, where})}) {
      BOOST_TEST(status == (dots ? NfsStat::inval : NfsStat::acces));
    }
  }

  const Handle to_directory = nfs->find(root, "to-directory");
  const Handle to_file = nfs->find(root, "to-file");
  BOOST_TEST(nfs->status(proc::lookup, {to_directory, "file"}) == NfsStat::notdir);
  BOOST_TEST(nfs->status(proc::readdir, {to_directory, 0, 0, 4096}) == NfsStat::notdir);
  BOOST_TEST(nfs->status(proc::read, {to_file, 0, 9}) == NfsStat::inval);
  BOOST_TEST(nfs->try_changes(to_directory, to_file) ==
             (std::vector{NfsStat::notdir, NfsStat::inval}));
  for (const char* name : {"to-file", "to-nothing"}) {
    BOOST_TEST(nfs->status(proc::create, {.where = {root, name}, .attributes = {.size = 0}}) ==
               NfsStat::exist);
  }
  const auto own =
      nfs->call(proc::symlink, {{root, "own"}, {}, {bytes((outside / "file").string())}});
  const Handle link = own->ok.handle.value();
  const NewAttributes wanted{.mode = 0, .mtime = {SetTime::How::client_time, {77, 0}}};
  BOOST_TEST(nfs->status(proc::setattr, {link, wanted}) == NfsStat::ok);
  BOOST_TEST(status_of_file(exported / "own").st_mtime == 77);
  BOOST_TEST(nfs->status(proc::link, {link, {root, "twin"}}) == NfsStat::ok);
  BOOST_TEST(fs::is_symlink(exported / "twin"));

  BOOST_TEST(nfs->mount_status(exported / "../outside") == NfsStat::acces);
  BOOST_TEST(nfs->mount_status(exported.string() + "2") == NfsStat::acces);
  BOOST_TEST(nfs->mount_status(exported / "to-directory/empty") == NfsStat::acces);
  BOOST_TEST(snapshot(outside) == before);
}

BOOST_AUTO_TEST_CASE(what_is_moved_out_is_out_of_reach) {
  make_directory(exported / "leaving");
  populate(exported / "leaving");
  write_file(exported / "single", "content");
  serve();
  const Handle directory = nfs->find(root, "leaving");
  const Handle file = nfs->find(directory, "file");
  const Handle single = nfs->find(root, "single");
  fs::rename(exported / "leaving", outside / "left");
  fs::rename(exported / "single", outside / "single");
  const std::string before = snapshot(outside);
  for (int run = 0; run < 2; ++run) {
    BOOST_TEST(nfs->status(proc::lookup, {directory, ".."}) == NfsStat::stale);
    for (const Handle& moved : {single, file}) {
      BOOST_TEST(eventually([&] { return nfs->status(proc::getattr, moved) == NfsStat::stale; }));
    }
    BOOST_TEST(nfs->try_changes(directory, file) == std::vector{NfsStat::stale});
    serve();
  }
  BOOST_TEST(snapshot(outside) == before);
}

BOOST_AUTO_TEST_CASE(with_the_index_what_leaves_a_bind_mount_is_out_of_reach, *needs_mounts()) {
  make_directory(outside / "volume");
  write_file(outside / "volume" / "file", "content");
  must(::mount((outside / "volume").c_str(), exported.c_str(), nullptr, MS_BIND, nullptr));
  {
    const Daemon bound(state, {{exported, unsquashed() + ",force_index"}});
    Nfs client(bound.tcp_url());
    const Handle file = client.find(client.mount(exported), "file");
    fs::rename(outside / "volume" / "file", outside / "file");
    BOOST_TEST(eventually([&] { return client.status(proc::getattr, file) == NfsStat::stale; }));
  }
  must(::umount2(exported.c_str(), MNT_DETACH));
}

BOOST_AUTO_TEST_CASE(a_racing_rename_never_shows_the_outside) {
  make_directory(exported / "racing");
  serve();
  const Handle directory = nfs->find(root, "racing");
  const std::jthread mover([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      fs::rename(exported / "racing", outside / "racing");
      fs::rename(outside / "racing", exported / "racing");
    }
  });
  std::set<NfsStat> seen;
  for (int i = 0; i < 2000 || seen.size() < 2; ++i) {
    const auto result = nfs->call(proc::lookup, {directory, ".."});
    seen.insert(result->status);
    BOOST_REQUIRE(result->status == NfsStat::stale || result->ok.handle == root);
  }
}

BOOST_AUTO_TEST_CASE(a_fifo_is_never_opened) {
  must(::mkfifo((exported / "fifo").c_str(), 0666));
  serve();
  const Handle fifo = nfs->find(root, "fifo");
  BOOST_TEST(nfs->status(proc::read, {fifo, 0, 9}) == NfsStat::inval);
  BOOST_TEST(nfs->write(fifo, "x")->status == NfsStat::inval);
  BOOST_TEST(nfs->status(proc::commit, {fifo}) == NfsStat::inval);
  BOOST_TEST(nfs->status(proc::setattr, {fifo, {.size = 0}}) == NfsStat::inval);
  BOOST_TEST(nfs->status(proc::create, {{root, "fifo"}}) == NfsStat::exist);
  BOOST_TEST(nfs->status(proc::readdir, {fifo, 0, 0, 4096}) == NfsStat::notdir);
  // With no reader, this fails.
  BOOST_TEST(!Fd(::open((exported / "fifo").c_str(), O_WRONLY | O_NONBLOCK)));
}

BOOST_AUTO_TEST_CASE(the_key_cannot_be_fetched_through_an_export) {
  serve_all({{base}});
  const Handle keys = nfs->find(nfs->mount(base), "state");
  BOOST_TEST(nfs->status(proc::lookup, {keys, "handle-key"}) == NfsStat::acces);
  const auto page = nfs->call(proc::readdirplus, {keys, 0, 0, 4096, 4096});
  BOOST_TEST(std::ranges::count_if(page->ok.entries.items, [](const EntryPlus& plus) {
               return plus.entry.name == "handle-key" && !plus.handle;
             }) == 1);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
