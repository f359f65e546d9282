// Exports on FUSE and overlayfs, whose owners, inode numbers and kernel handles are not as usual.
#include "tests/programs/nfs3/file_systems.h"

#include <set>

#include "fs/exports/handle.h"
#include "fs/posix/ids/kernel_ids.h"
#include "tests/programs/nfs3/served.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs3::test {
namespace {

struct OnFileSystem : Served {
  using enum FileSystem::Kind;

  ~OnFileSystem() { stop(); }

  void stop() {
    nfs.reset();
    daemon.reset();
  }

  /// With one open file at a time, finding one closes the others.
  void start() { serve(writable(), {"--open-files", "1"}); }

  std::string writable() const { return daemon_mode == Mode::user ? "all_squash" : "rw"; }

  template <class Case>
  void on_each(std::initializer_list<FileSystem::Kind> kinds, Case run) {
    for (const FileSystem::Kind kind : kinds) {
      BOOST_TEST_CONTEXT("on " << kind) {
        const Scratch store;
        system.emplace(kind, store.outside, exported);
        start();
        run(kind);
        stop();
        system.reset();
      }
    }
  }

  void evict_all() {
    const auto is_open = [&](const std::string& path) {
      return path.starts_with(exported.string() + "/") && path.find("/spare-") == std::string::npos;
    };
    BOOST_REQUIRE(rdmarpc::test::eventually([&] {
      for (const char* spare : {"spare-1", "spare-2"}) {
        fs::create_directory(exported / spare);
        nfs->find(root, spare);
      }
      return std::ranges::none_of(daemon->open_files(), is_open);
    }));
    evict(exported);
  }

  Handle new_directory(const Handle& parent, const std::string& name) {
    const auto made = nfs->call(proc::mkdir, {{parent, name}, {.mode = 0777}});
    BOOST_REQUIRE_EQUAL(made->status, NfsStat::ok);
    return made->ok.handle.value();
  }

  void they_outlive_eviction(FileSystem::Kind) {
    const Handle directory = new_directory(root, "directory");
    const Handle file = nfs->create(directory, "file");
    const uint64_t fileid = nfs->attributes(directory).fileid;
    for (const char* content : {"one", "two"}) {
      write_file(exported / "directory/file", content, 0777);
      write_file(exported / "directory" / content, "", 0777);
      evict_all();
      BOOST_TEST(nfs->read(file) == content);
      BOOST_TEST(nfs->attributes(directory).fileid == fileid);
      BOOST_TEST((nfs->find(root, "directory/file") == file));
    }
    fs::rename(exported / "directory", exported / "renamed");
    fs::rename(exported / "renamed/file", exported / "renamed/moved");
    evict_all();
    BOOST_TEST(nfs->read(file) == "two");
    BOOST_TEST(nfs->attributes(directory).fileid == fileid);
    BOOST_TEST((nfs->find(directory, "..") == root));
  }

  void they_outlive_copy_up(FileSystem::Kind) {
    const Handle directory = nfs->find(root, "lower");
    const Handle file = nfs->find(directory, "file");
    BOOST_TEST(nfs->write(file, "upper")->status == NfsStat::ok);
    evict_all();
    BOOST_TEST(nfs->read(file) == "upper");
    BOOST_TEST((nfs->find(directory, "file") == file));
  }

  void they_outlive_the_first_name(FileSystem::Kind) {
    const Handle file = nfs->create(root, "first");
    BOOST_TEST(nfs->write(file, "one")->status == NfsStat::ok);
    BOOST_TEST(nfs->status(proc::link, {file, {root, "second"}}) == NfsStat::ok);
    BOOST_TEST(nfs->status(proc::remove, {root, "first"}) == NfsStat::ok);
    BOOST_TEST(nfs->write(file, "two")->status == NfsStat::ok);
    evict_all();
    BOOST_TEST(nfs->read(file) == "two");
    BOOST_TEST((nfs->find(root, "second") == file));
  }

  void they_never_reach_a_later_file(FileSystem::Kind) {
    std::vector<Handle> deleted;
    for (int i = 0; i < 8; ++i) {
      deleted.push_back(nfs->create(root, "file"));
      evict_all();
      if (i % 2 == 0) {
        BOOST_TEST(nfs->status(proc::remove, {root, "file"}) == NfsStat::ok);
      } else {
        fs::remove(exported / "file");
      }
    }
    write_file(exported / "file", "later", 0777);
    for (int run = 0; run < 3; ++run) {
      BOOST_TEST(nfs->read(nfs->find(root, "file")) == "later");
      for (const Handle& handle : deleted) {
        BOOST_TEST(nfs->write(handle, "wrong")->status == NfsStat::stale);
      }
      stop();
      if (run == 1) {
        system->mount_again();
      }
      start();
    }
    BOOST_TEST(read_file(exported / "file") == "later");
  }

  /// As the kernel's ids make it, which is how the first release made all of them.
  Handle handle_by_kernel_ids(const fs::path& path) const {
    using namespace rdmarpc::fs;
    using namespace rdmarpc::fs::posix;
    const auto open = [](const fs::path& which) {
      Opened file{Fd(::open(which.c_str(), O_PATH | O_CLOEXEC))};
      BOOST_REQUIRE(stat_of(file.fd.get(), file.stat) == Errc::ok);
      return file;
    };
    const KernelIds ids(open(exported), exported);
    const Opened file = open(path);
    FileId id;
    BOOST_REQUIRE(ids.identify(file.fd.get(), file.stat, id) == Errc::ok);
    // The daemon's own key may be another user's.
    const Scratch copy;
    write_file(copy.state / "handle-key", read_file(state / "handle-key"), 0600);
    const auto handle =
        HandleSigner(load_key(copy.state), export_id_for(exported.string()), ids.root()).sign(id);
    return {handle.data, handle.size};
  }

  void those_by_kernel_ids_still_open(FileSystem::Kind) {
    make_directory(exported / "directory");
    write_file(exported / "directory/file", "content", 0777);
    const Handle directory = handle_by_kernel_ids(exported / "directory");
    BOOST_TEST(nfs->read(handle_by_kernel_ids(exported / "directory/file")) == "content");
    BOOST_TEST(nfs->attributes(directory).fileid == status_of_file(exported / "directory").st_ino);
    BOOST_TEST((nfs->find(handle_by_kernel_ids(exported), "..") == root));
    BOOST_TEST(nfs->read(nfs->find(directory, "file")) == "content");
  }

  void they_outlive_a_remount(FileSystem::Kind) {
    const Handle file = nfs->create(new_directory(root, "directory"), "file");
    BOOST_TEST(nfs->write(file, "content", Stable::file_sync)->status == NfsStat::ok);
    const Handle top = root;
    stop();
    system->mount_again();
    start();
    BOOST_TEST(nfs->read(file) == "content");
    BOOST_TEST((nfs->find(top, "directory/file") == file));
  }

  /// As rm -r does, it removes what a page has shown before it asks for the next.
  void a_listing_skips_nothing(FileSystem::Kind) {
    const Handle directory = nfs->find(root, "lower");
    std::multiset<std::string> expected{".", "..", "file"};
    for (int i = 0; i < 200; ++i) {
      write_file(exported / "lower" / *expected.insert(std::to_string(i)), "");
    }
    std::multiset<std::string> listed;
    ReaddirArguments next{.directory = directory, .count = 1024};
    for (bool eof = false; !eof && listed.size() <= expected.size();) {
      const auto page = nfs->call(proc::readdir, next);
      BOOST_REQUIRE_EQUAL(page->status, NfsStat::ok);
      for (const Entry& entry : page->ok.entries.items) {
        if (!listed.insert(entry.name)->starts_with('.')) {
          BOOST_TEST(nfs->status(proc::remove, {directory, entry.name}) == NfsStat::ok);
        }
        next.cookie = entry.cookie;
      }
      eof = page->ok.eof;
    }
    BOOST_TEST(listed == expected, boost::test_tools::per_element());
  }

  template <class... Kinds>
  void on(void (OnFileSystem::*run)(FileSystem::Kind), Kinds... kinds) {
    on_each({kinds...}, std::bind_front(run, this));
  }

  std::optional<FileSystem> system;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(on_fuse, OnFileSystem, *only_if(can_mount_fuse, "it needs to mount FUSE"))

BOOST_AUTO_TEST_CASE(files_are_made_where_all_have_one_owner) {
  using How = CreateArguments::Mode;
  on_each({ntfs, exfat, bindfs_fixed_owner}, [&](FileSystem::Kind kind) {
    // With all_squash, every caller would be the creator.
    serve("rw", {"--open-files", "1"});
    nfs->as(ordinary_uid(), ordinary_uid());
    const NewAttributes wanted{.mode = 0644, .mtime = {SetTime::How::client_time, {1 << 30, 0}}};
    BOOST_TEST(nfs->status(proc::mkdir, {{root, "directory"}, wanted}) == NfsStat::ok);
    BOOST_TEST(fs::is_directory(exported / "directory"));
    for (const How how : {How::unchecked, How::guarded, How::exclusive}) {
      const std::string name = std::to_string(static_cast<int>(how));
      const auto made = nfs->call(proc::create, {{root, name}, how, wanted, 0x4000'0000'4000'0000});
      BOOST_REQUIRE_EQUAL(made->status, NfsStat::ok);
      const Handle file = made->ok.handle.value();
      if (how == How::exclusive) {
        const SetTime now{SetTime::How::server_time};
        BOOST_TEST(nfs->status(proc::setattr,
                               {file, {.mode = 04644, .atime = now, .mtime = now}}) == NfsStat::ok);
      }
      // Only root can get at a file of another's once it has closed it.
      if (kind != bindfs_fixed_owner || daemon_mode != Mode::user) {
        BOOST_TEST(nfs->write(file, "content")->status == NfsStat::ok);
        BOOST_TEST(read_file(exported / name) == "content");
        BOOST_TEST(nfs->attributes(file).mode == (kind == bindfs_fixed_owner ? 0644U : 0777U));
      }
    }
    if (kind == bindfs_fixed_owner && daemon_mode != Mode::user) {
      const auto made =
          nfs->call(proc::create, {{root, "private"}, How::guarded, {.mode = 0600}, 0});
      BOOST_TEST(nfs->write(made->ok.handle.value(), "mine")->status == NfsStat::ok);
      BOOST_TEST(nfs->read(made->ok.handle.value()) == "mine");
    }
    if (kind == bindfs_fixed_owner) {
      const Handle file = nfs->find(root, "2");
      BOOST_TEST(nfs->status(proc::setattr, {file, {.mode = 0666}}) == NfsStat::perm);
      BOOST_TEST(failed(nfs->as(1002, 1002).write(file, "other")->status));
    }
  });
}

BOOST_AUTO_TEST_CASE(handles_outlive_eviction) {
  on(&OnFileSystem::they_outlive_eviction, bindfs, ntfs, exfat, mergerfs, fuse_overlay);
}

BOOST_AUTO_TEST_CASE(handles_outlive_copy_up) {
  on(&OnFileSystem::they_outlive_copy_up, fuse_overlay);
}

BOOST_AUTO_TEST_CASE(handles_outlive_the_first_name_of_a_linked_file) {
  on(&OnFileSystem::they_outlive_the_first_name, bindfs, ntfs, mergerfs, fuse_overlay);
}

BOOST_AUTO_TEST_CASE(handles_hold_for_a_file_that_its_owner_may_not_read) {
  on_each({fuse_overlay}, [&](FileSystem::Kind) {
    const auto made = nfs->call(
        proc::create, {{root, "file"}, CreateArguments::Mode::guarded, {.mode = 0200}, 0});
    BOOST_REQUIRE_EQUAL(made->status, NfsStat::ok);
    evict_all();
    BOOST_TEST(nfs->write(made->ok.handle.value(), "content")->status == NfsStat::ok);
  });
}

BOOST_AUTO_TEST_CASE(handles_outlive_a_remount_where_births_are_known) {
  on(&OnFileSystem::they_outlive_a_remount, ntfs, mergerfs, fuse_overlay);
}

BOOST_AUTO_TEST_CASE(handles_outlive_a_restart_and_then_eviction) {
  on_each({bindfs, exfat}, [&](FileSystem::Kind) {
    const Handle file = nfs->create(new_directory(root, "directory"), "file");
    BOOST_TEST(nfs->write(file, "content")->status == NfsStat::ok);
    start();
    BOOST_TEST(nfs->read(file) == "content");
    evict_all();
    BOOST_TEST(nfs->read(file) == "content");
  });
}

BOOST_AUTO_TEST_CASE(a_deleted_file_stays_deleted) {
  on(&OnFileSystem::they_never_reach_a_later_file, bindfs, ntfs, exfat, mergerfs, fuse_overlay);
}

BOOST_AUTO_TEST_CASE(after_a_remount_no_handle_reaches_the_file_that_has_its_number) {
  on_each({exfat}, [&](FileSystem::Kind) {
    const Handle first = nfs->create(root, "first");
    nfs->create(root, "second");
    stop();
    system->mount_again();
    write_file(exported / "second", "second", 0777);
    start();
    BOOST_TEST(nfs->write(first, "wrong")->status == NfsStat::stale);
    BOOST_TEST(read_file(exported / "second") == "second");
  });
}

BOOST_AUTO_TEST_CASE(a_file_that_is_replaced_below_the_mount_is_another) {
  on_each({bindfs}, [&](FileSystem::Kind) {
    const Handle file = nfs->find(root, "lower/file");
    write_file(system->below() / "other", "other");
    fs::rename(system->below() / "other", system->below() / "lower/file");
    BOOST_TEST(rdmarpc::test::eventually(
        [&] { return nfs->status(proc::getattr, file) == NfsStat::stale; }));
    BOOST_TEST(nfs->read(nfs->find(root, "lower/file")) == "other");
  });
}

BOOST_AUTO_TEST_CASE(a_listing_skips_nothing_while_names_are_removed) {
  on(&OnFileSystem::a_listing_skips_nothing, bindfs, mergerfs, fuse_overlay);
}

BOOST_AUTO_TEST_CASE(a_later_page_shows_no_name_that_has_gone) {
  on_each({bindfs}, [&](FileSystem::Kind) {
    const Handle directory = new_directory(root, "directory");
    for (int i = 0; i < 100; ++i) {
      write_file(exported / "directory" / std::to_string(i), "");
    }
    BOOST_REQUIRE(rdmarpc::test::eventually([&] {
      const timespec changed = status_of_file(exported / "directory").st_ctim;
      return rdmarpc::fs::posix::is_before(
          {changed.tv_sec, static_cast<uint32_t>(changed.tv_nsec), 0},
          rdmarpc::fs::posix::file_clock());
    }));
    const auto first = nfs->call(proc::readdir, {.directory = directory, .count = 1024});
    BOOST_REQUIRE(first->status == NfsStat::ok && !first->ok.eof);
    for (int i = 0; i < 100; ++i) {
      fs::remove(exported / "directory" / std::to_string(i));
    }
    ReaddirArguments next{directory, first->ok.entries.items.back().cookie, 0, 1024};
    BOOST_TEST(nfs->call(proc::readdir, next)->ok.entries.items.size() == 0U);
    next.cookie = 5;
    BOOST_TEST(nfs->status(proc::readdir, next) == NfsStat::bad_cookie);
  });
}

BOOST_AUTO_TEST_CASE(a_removed_file_leaves_no_hidden_name) {
  on_each({bindfs, ntfs}, [&](FileSystem::Kind) {
    serve(writable());
    const Handle directory = new_directory(root, "directory");
    BOOST_TEST(nfs->write(nfs->create(directory, "file"), "x")->status == NfsStat::ok);
    BOOST_TEST(nfs->status(proc::remove, {directory, "file"}) == NfsStat::ok);
    BOOST_TEST(nfs->status(proc::rmdir, {root, "directory"}) == NfsStat::ok);
  });
}

BOOST_AUTO_TEST_CASE(handles_by_kernel_ids_still_open) {
  on(&OnFileSystem::those_by_kernel_ids_still_open, bindfs, ntfs, exfat, mergerfs);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(on_overlay, OnFileSystem,
                         *only_if(can_mount_overlay, "it needs to mount overlayfs"))

BOOST_AUTO_TEST_CASE(handles_outlive_eviction) {
  on(&OnFileSystem::they_outlive_eviction, overlay, overlay_without_xino);
}

BOOST_AUTO_TEST_CASE(handles_outlive_copy_up) {
  on(&OnFileSystem::they_outlive_copy_up, overlay, overlay_without_xino);
}

BOOST_AUTO_TEST_CASE(a_listing_skips_nothing_while_names_are_removed) {
  on(&OnFileSystem::a_listing_skips_nothing, overlay);
}

BOOST_AUTO_TEST_CASE(handles_outlive_a_remount) {
  on(&OnFileSystem::they_outlive_a_remount, overlay, overlay_without_xino);
}

BOOST_AUTO_TEST_CASE(a_deleted_file_stays_deleted) {
  on(&OnFileSystem::they_never_reach_a_later_file, overlay, overlay_without_xino);
}

BOOST_AUTO_TEST_CASE(handles_by_kernel_ids_still_open) {
  on(&OnFileSystem::those_by_kernel_ids_still_open, overlay, overlay_without_xino);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
