// Every procedure and its main errors, as seen by libnfs: a client with XDR that we did not write.
#include <fcntl.h>
#include <poll.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

// clang-format off
#include <nfsc/libnfs.h>
#include <nfsc/libnfs-raw.h>
#include <nfsc/libnfs-raw-mount.h>
#include <nfsc/libnfs-raw-nfs.h>
// clang-format on

#include <functional>
#include <set>

#include "tests/programs/nfs3/served.h"

namespace rdmarpc::nfs3::test {
namespace {

struct Libnfs : Served {
  Libnfs() {
    serve();
    const std::string port = std::to_string(daemon->tcp_port());
    const std::string url =
        "nfs://127.0.0.1" + exported.string() + "?nfsport=" + port + "&mountport=" + port;
    nfs_destroy_url(nfs_parse_url_dir(context, url.c_str()));
    nfs_set_uid(context, 0);
    nfs_set_gid(context, 0);
    nfs_set_dircache(context, 0);
    nfs_umask(context, 0);
    BOOST_REQUIRE_EQUAL(nfs_mount(context, "127.0.0.1", exported.c_str()), 0);
  }
  ~Libnfs() { nfs_destroy_context(context); }

  int create(const std::string& path, int flags = O_EXCL, int mode = 0644) {
    nfsfh* file = nullptr;
    const int result = nfs_create(context, path.c_str(), flags, mode, &file);
    return result == 0 ? nfs_close(context, file) : result;
  }

  nfs_stat_64 stat(const char* path) {
    nfs_stat_64 result{};
    BOOST_REQUIRE_EQUAL(nfs_lstat64(context, path, &result), 0);
    return result;
  }

  /// Makes a call of libnfs's raw interface. Its results last only as long as `look` runs.
  template <class R, class Send, class... A>
  void raw(Send send, const std::function<void(const R&)>& look, A... arguments) {
    struct Waiting {
      const std::function<void(const R&)>& look;
      int status = -1;
    } waiting{look};
    const rpc_cb done = [](rpc_context*, int status, void* results, void* held) {
      auto& self = *static_cast<Waiting*>(held);
      self.status = status;
      if (status == RPC_STATUS_SUCCESS) {
        static const R none{};
        self.look(results == nullptr ? none : *static_cast<const R*>(results));
      }
    };
    rpc_context* rpc = nfs_get_rpc_context(context);
    BOOST_REQUIRE_EQUAL(send(rpc, done, arguments..., &waiting), 0);
    while (waiting.status < 0) {
      pollfd wanted{rpc_get_fd(rpc), static_cast<short>(rpc_which_events(rpc)), 0};
      BOOST_REQUIRE(::poll(&wanted, 1, 60'000) == 1 && rpc_service(rpc, wanted.revents) == 0);
    }
    BOOST_REQUIRE_EQUAL(waiting.status, RPC_STATUS_SUCCESS);
  }

  /// For results whose fields of interest hold no pointers.
  template <class R, class Send, class A>
  R plain(Send send, A arguments) {
    R copy{};
    raw<R>(send, [&](const R& results) { copy = results; }, &arguments);
    return copy;
  }

  nfs_context* context = nfs_init_context();
};

nfs_fh3 fh(Handle& handle) { return {{handle.size, reinterpret_cast<char*>(handle.data.data())}}; }
char* chars(const char* text) { return const_cast<char*>(text); }

}  // namespace

BOOST_FIXTURE_TEST_SUITE(libnfs, Libnfs)

BOOST_AUTO_TEST_CASE(data_round_trips_in_a_sparse_file_over_4_gib) {
  std::string data(2 * max_transfer + 3, 0);
  for (size_t i = 0; i < data.size(); ++i) {
    data[i] = static_cast<char>(i * 31 + i / 4093);
  }
  constexpr uint64_t offset = (uint64_t{5} << 30) + 1;
  nfsfh* file = nullptr;
  BOOST_REQUIRE_EQUAL(nfs_create(context, "/big", O_RDWR, 0644, &file), 0);
  BOOST_TEST(nfs_pwrite(context, file, offset, data.size(), data.data()) == std::ssize(data));
  BOOST_TEST(nfs_fsync(context, file) == 0);
  BOOST_TEST(stat("/big").nfs_size == offset + data.size());
  BOOST_TEST(stat("/big").nfs_used < 2 * data.size());
  BOOST_TEST(fs::file_size(exported / "big") == offset + data.size());

  std::string back(data.size() + 100, 'x');
  BOOST_TEST(nfs_pread(context, file, offset - 2, back.size(), back.data()) ==
             std::ssize(data) + 2);
  BOOST_TEST((back.substr(0, data.size() + 2) == std::string(2, 0) + data));
  BOOST_TEST(nfs_pread(context, file, offset * 2, 10, back.data()) == 0);
  BOOST_TEST(nfs_ftruncate(context, file, 7) == 0);
  BOOST_TEST(read_file(exported / "big") == std::string(7, 0));
  nfs_close(context, file);
}

BOOST_AUTO_TEST_CASE(read_write_and_commit_report_what_happened) {
  Handle file = nfs->create(root, "file");
  WRITE3args write{fh(file), 0, 5, UNSTABLE, {5, chars("hello")}};
  for (const stable_how stable : {UNSTABLE, DATA_SYNC, FILE_SYNC}) {
    write.stable = stable;
    const auto ok = plain<WRITE3res>(rpc_nfs3_write_async, write).WRITE3res_u.resok;
    BOOST_TEST((ok.count == 5 && ok.committed == stable));
    BOOST_TEST(ok.file_wcc.before.pre_op_attr_u.attributes.size == write.offset);
    BOOST_TEST(ok.file_wcc.after.post_op_attr_u.attributes.size == write.offset + 5);
    const auto commit = plain<COMMIT3res>(rpc_nfs3_commit_async, COMMIT3args{fh(file), 0, 0});
    BOOST_TEST(std::memcmp(commit.COMMIT3res_u.resok.verf, ok.verf, sizeof ok.verf) == 0);
    write.offset += 5;
  }
  for (const uint32_t count : {0, 14, 15, 16}) {
    const auto ok = plain<READ3res>(rpc_nfs3_read_async, READ3args{fh(file), 0, count});
    BOOST_TEST(ok.READ3res_u.resok.count == std::min(count, 15U));
    BOOST_TEST((ok.READ3res_u.resok.eof != 0) == (count >= 15));
  }

  write.count = 6;
  BOOST_TEST(plain<WRITE3res>(rpc_nfs3_write_async, write).status == NFS3ERR_INVAL);
  write.count = 5;
  write.offset = UINT64_MAX - 2;
  BOOST_TEST(plain<WRITE3res>(rpc_nfs3_write_async, write).status == NFS3ERR_FBIG);
  write = {fh(root), 0, 0, UNSTABLE, {}};
  BOOST_TEST(plain<WRITE3res>(rpc_nfs3_write_async, write).status == NFS3ERR_ISDIR);
  BOOST_TEST(plain<READ3res>(rpc_nfs3_read_async, READ3args{fh(root), 0, 1}).status ==
             NFS3ERR_ISDIR);
  BOOST_TEST(plain<COMMIT3res>(rpc_nfs3_commit_async, COMMIT3args{fh(root), 0, 0}).status ==
             NFS3ERR_ISDIR);
  BOOST_TEST(read_file(exported / "file") == "hellohellohello");
}

BOOST_AUTO_TEST_CASE(create_has_three_modes) {
  const auto create_as = [&](const char* name, createhow3 how) {
    return plain<CREATE3res>(rpc_nfs3_create_async, CREATE3args{{fh(root), chars(name)}, how})
        .status;
  };
  write_file(exported / "old", "content");
  createhow3 how{.mode = GUARDED};
  how.createhow3_u.obj_attributes.mode = {1, {0604}};
  BOOST_TEST(create_as("old", how) == NFS3ERR_EXIST);
  BOOST_TEST(create_as("new", how) == NFS3_OK);
  BOOST_TEST(status_of_file(exported / "new").st_mode == (S_IFREG | 0604));

  how.mode = UNCHECKED;
  BOOST_TEST(create_as("old", how) == NFS3_OK);
  BOOST_TEST(read_file(exported / "old") == "content");
  how.createhow3_u.obj_attributes.size = {1, {0}};
  BOOST_TEST(create_as("old", how) == NFS3_OK);
  BOOST_TEST(read_file(exported / "old").empty());
  BOOST_TEST(status_of_file(exported / "old").st_mode == (S_IFREG | 0666));
  make_directory(exported / "directory");
  BOOST_TEST(create_as("directory", how) == NFS3ERR_EXIST);

  how = {.mode = EXCLUSIVE};
  std::memcpy(how.createhow3_u.verf,
              "\xff"
              "erifier",
              8);
  BOOST_TEST(create_as("only", how) == NFS3_OK);
  BOOST_TEST(create_as("only", how) == NFS3_OK);
  BOOST_TEST(create_as("old", how) == NFS3ERR_EXIST);
  how.createhow3_u.verf[7] = '!';
  BOOST_TEST(create_as("only", how) == NFS3ERR_EXIST);
}

BOOST_AUTO_TEST_CASE(attributes_are_set_and_guarded) {
  BOOST_REQUIRE_EQUAL(create("/file"), 0);
  BOOST_TEST(nfs_chmod(context, "/file", 04751) == 0);
  std::array<timeval, 2> times{{{1'000'000'000, 5}, {2'000'000'000, 7}}};
  BOOST_TEST(nfs_utimes(context, "/file", times.data()) == 0);
  const struct stat local = status_of_file(exported / "file");
  const nfs_stat_64 seen = stat("/file");
  BOOST_TEST((local.st_mode == (S_IFREG | 04751) && seen.nfs_mode == local.st_mode));
  BOOST_TEST((local.st_atim.tv_sec == 1'000'000'000 && local.st_mtim.tv_nsec == 7000));
  BOOST_TEST((seen.nfs_mtime == 2'000'000'000 && seen.nfs_mtime_nsec == 7000));
  BOOST_TEST((seen.nfs_ino == local.st_ino && seen.nfs_uid == local.st_uid));
  BOOST_TEST(nfs_access2(context, "/file") == (R_OK | W_OK | X_OK));
  BOOST_TEST(nfs_chmod(context, "/file", 0644) == 0);
  BOOST_TEST(nfs_access(context, "/file", X_OK) == -EACCES);
  BOOST_TEST(nfs_chown(context, "/file", 71, 72) == (mode() == Mode::user ? -EPERM : 0));
  BOOST_TEST((status_of_file(exported / "file").st_gid == 72) == (mode() != Mode::user));

  Handle file = nfs->find(root, "file");
  const Time ctime = nfs->attributes(file).ctime;
  SETATTR3args set{.object = fh(file), .guard = {1, {{ctime.seconds - 1, ctime.nanoseconds}}}};
  set.new_attributes.size = {1, {9}};
  BOOST_TEST(plain<SETATTR3res>(rpc_nfs3_setattr_async, set).status == NFS3ERR_NOT_SYNC);
  BOOST_TEST(fs::file_size(exported / "file") == 0U);
  ++set.guard.sattrguard3_u.obj_ctime.seconds;
  BOOST_TEST(plain<SETATTR3res>(rpc_nfs3_setattr_async, set).status == NFS3_OK);
  BOOST_TEST(fs::file_size(exported / "file") == 9U);
  set.guard = {};
  set.new_attributes.mtime = {SET_TO_CLIENT_TIME, {{1, 1'000'000'000}}};
  BOOST_TEST(plain<SETATTR3res>(rpc_nfs3_setattr_async, set).status == NFS3ERR_INVAL);
}

BOOST_AUTO_TEST_CASE(directories_and_renames) {
  BOOST_TEST(nfs_mkdir2(context, "/a", 0775) == 0);
  BOOST_TEST(status_of_file(exported / "a").st_mode == (S_IFDIR | 0775));
  BOOST_TEST(nfs_mkdir(context, "/a") == -EEXIST);
  BOOST_TEST(nfs_mkdir(context, "/missing/b") == -ENOENT);
  BOOST_TEST(nfs_mkdir(context, "/a/b") == 0);
  BOOST_TEST(nfs_mkdir(context, "/c") == 0);
  BOOST_TEST(create("/file") == 0);
  BOOST_TEST(nfs_mkdir(context, "/file/b") == -ENOTDIR);

  BOOST_TEST(nfs_rmdir(context, "/a") == -ENOTEMPTY);
  BOOST_TEST(nfs_rmdir(context, "/file") == -ENOTDIR);
  BOOST_TEST(nfs_unlink(context, "/c") == -EISDIR);
  BOOST_TEST(nfs_unlink(context, "/missing") == -ENOENT);
  BOOST_TEST(nfs_rename(context, "/c", "/a") == -ENOTEMPTY);
  BOOST_TEST(nfs_rename(context, "/a", "/a/b/a") == -EINVAL);
  BOOST_TEST(nfs_rename(context, "/file", "/c") == -EISDIR);
  BOOST_TEST(nfs_rename(context, "/c", "/file") == -ENOTDIR);
  BOOST_TEST(nfs_rename(context, "/missing", "/d") == -ENOENT);

  write_file(exported / "other", "other");
  BOOST_TEST(nfs_rename(context, "/other", "/file") == 0);
  BOOST_TEST(nfs_rename(context, "/file", "/a/b/file") == 0);
  BOOST_TEST(nfs_rename(context, "/a", "/c") == 0);
  BOOST_TEST(read_file(exported / "c/b/file") == "other");
  BOOST_TEST(nfs_unlink(context, "/c/b/file") == 0);
  BOOST_TEST(nfs_rmdir(context, "/c/b") == 0);
  BOOST_TEST(nfs_rmdir(context, "/c") == 0);
  BOOST_TEST(fs::is_empty(exported));
}

BOOST_AUTO_TEST_CASE(links_and_special_files) {
  BOOST_REQUIRE_EQUAL(create("/file"), 0);
  BOOST_TEST(nfs_link(context, "/file", "/hard") == 0);
  BOOST_TEST((stat("/hard").nfs_nlink == 2 && stat("/hard").nfs_ino == stat("/file").nfs_ino));
  BOOST_TEST(nfs_link(context, "/file", "/hard") == -EEXIST);
  BOOST_TEST(nfs_mkdir(context, "/directory") == 0);
  BOOST_TEST(nfs_link(context, "/directory", "/second") == -EPERM);

  BOOST_TEST(nfs_symlink(context, "../no where", "/soft") == 0);
  BOOST_TEST(nfs_symlink(context, "x", "/soft") == -EEXIST);
  BOOST_TEST(fs::read_symlink(exported / "soft") == "../no where");
  std::array<char, 64> target{};
  BOOST_TEST(nfs_readlink(context, "/soft", target.data(), target.size()) == 0);
  BOOST_TEST(target.data() == "../no where");
  BOOST_TEST(nfs_readlink(context, "/file", target.data(), target.size()) == -EINVAL);

  BOOST_TEST(nfs_mknod(context, "/fifo", S_IFIFO | 0666, 0) == 0);
  BOOST_TEST(S_ISFIFO(status_of_file(exported / "fifo").st_mode));
  BOOST_TEST(nfs_mknod(context, "/socket", S_IFSOCK | 0600, 0) == 0);
  BOOST_TEST(S_ISSOCK(stat("/socket").nfs_mode));
  const int made = nfs_mknod(context, "/null", S_IFCHR | 0600, static_cast<int>(makedev(1, 3)));
  BOOST_TEST(made == (mode() == Mode::user ? -EPERM : 0));
  BOOST_TEST((made != 0 || status_of_file(exported / "null").st_rdev == makedev(1, 3)));
  const MKNOD3args regular{{fh(root), chars("regular")}, {.type = NF3REG}};
  BOOST_TEST(plain<MKNOD3res>(rpc_nfs3_mknod_async, regular).status == NFS3ERR_BADTYPE);
}

BOOST_AUTO_TEST_CASE(names_are_any_bytes) {
  const std::set<std::string> names{".",       "..",  "\xff\xfe\x01",
                                    "a\nb\\ ", "...", std::string(255, 'n')};
  for (const std::string& name : names) {
    BOOST_TEST((name == "." || name == ".." || create("/" + name) == 0));
    BOOST_TEST(fs::exists(exported / name));
  }
  BOOST_TEST(create("/" + std::string(256, 'n')) == -ENAMETOOLONG);
  nfsdir* directory = nullptr;
  BOOST_REQUIRE_EQUAL(nfs_opendir(context, "/", &directory), 0);
  std::set<std::string> listed;
  while (const nfsdirent* entry = nfs_readdir(context, directory)) {
    listed.insert(entry->name);
  }
  nfs_closedir(context, directory);
  BOOST_TEST(listed == names);
}

BOOST_AUTO_TEST_CASE(listings_resume_from_any_cookie_within_both_limits) {
  for (int i = 0; i < 300; ++i) {
    write_file(exported / (std::string(i % 40, 'n') + std::to_string(i)), "");
  }
  std::vector<std::pair<std::string, uint64_t>> entries;
  READDIR3args list{.dir = fh(root), .count = 700};
  for (bool eof = false; !eof;) {
    const auto look = [&](const READDIR3res& results) {
      size_t size = 104;
      for (entry3* entry = results.READDIR3res_u.resok.reply.entries; entry != nullptr;) {
        entry3 copy{};  // libnfs does not align them.
        std::memcpy(&copy, reinterpret_cast<char*>(entry), sizeof copy);
        entries.emplace_back(copy.name, list.cookie = copy.cookie);
        size += 24 + xdr::padded(std::strlen(copy.name));
        entry = copy.nextentry;
      }
      eof = results.status != NFS3_OK || results.READDIR3res_u.resok.reply.eof != 0;
      BOOST_TEST((size <= list.count && (eof || size + 68 > list.count)));
    };
    raw<READDIR3res>(rpc_nfs3_readdir_async, look, &list);
  }
  BOOST_REQUIRE_EQUAL(entries.size(), 302U);
  BOOST_TEST(std::set(entries.begin(), entries.end()).size() == 302U);

  for (size_t from = 0; from + 1 < entries.size(); from += 7) {
    const uint32_t dircount = from % 2 == 0 ? 200 : 8000;
    const auto result =
        nfs->call(proc::readdirplus, {root, entries[from].second, 0, dircount, 1500});
    BOOST_TEST(xdr::size_of(*result) - 4 <= 1500U);
    BOOST_REQUIRE(!result->ok.entries.items.empty());
    size_t names = 0;
    size_t next = from;
    for (const EntryPlus& plus : result->ok.entries.items) {
      BOOST_TEST(plus.entry.name == entries.at(++next).first);
      BOOST_TEST((plus.entry.name == ".." || plus.handle == nfs->find(root, plus.entry.name)));
      names += xdr::size_of(plus.entry);
    }
    BOOST_TEST(names <= dircount);
  }

  list = {.dir = fh(root), .count = 110};
  BOOST_TEST(plain<READDIR3res>(rpc_nfs3_readdir_async, list).status == NFS3ERR_TOOSMALL);
  list = {.dir = fh(root), .cookie = UINT64_MAX, .count = 4096};
  BOOST_TEST(plain<READDIR3res>(rpc_nfs3_readdir_async, list).status == NFS3ERR_BAD_COOKIE);
  Handle file = nfs->find(root, "0");
  const READDIRPLUS3args of_file{.dir = fh(file), .dircount = 4096, .maxcount = 4096};
  BOOST_TEST(plain<READDIRPLUS3res>(rpc_nfs3_readdirplus_async, of_file).status == NFS3ERR_NOTDIR);
}

BOOST_AUTO_TEST_CASE(the_file_system_is_described) {
  raw<int>(rpc_nfs3_null_async, [](int) {});
  BOOST_TEST((nfs_get_readmax(context) == 1U << 20 && nfs_get_writemax(context) == 1U << 20));
  struct statvfs local{};
  must(::statvfs(exported.c_str(), &local));
  const auto usage = plain<FSSTAT3res>(rpc_nfs3_fsstat_async, FSSTAT3args{fh(root)});
  BOOST_TEST(usage.FSSTAT3res_u.resok.tbytes == local.f_blocks * local.f_frsize);
  const auto limits = plain<PATHCONF3res>(rpc_nfs3_pathconf_async, PATHCONF3args{fh(root)});
  BOOST_TEST(limits.PATHCONF3res_u.resok.name_max == 255U);
  BOOST_TEST(limits.PATHCONF3res_u.resok.case_preserving == 1U);

  Handle gone = nfs->create(root, "gone");
  BOOST_TEST(nfs_unlink(context, "/gone") == 0);
  BOOST_TEST(plain<GETATTR3res>(rpc_nfs3_getattr_async, GETATTR3args{fh(gone)}).status ==
             NFS3ERR_STALE);
  BOOST_TEST(plain<FSINFO3res>(rpc_nfs3_fsinfo_async, FSINFO3args{fh(gone)}).status ==
             NFS3ERR_STALE);
  gone.size = 3;
  BOOST_TEST(plain<ACCESS3res>(rpc_nfs3_access_async, ACCESS3args{fh(gone), 1}).status ==
             NFS3ERR_BADHANDLE);

  const Status v2 = nfs->client().call(Procedure<xdr::Void, xdr::Void>{nfs_program, 2, 0}).status();
  BOOST_TEST((v2.code == Status::Code::prog_mismatch && v2.low == 3 && v2.high == 4));
}

BOOST_AUTO_TEST_CASE(mount_lists_and_finds_directories) {
  populate(exported);
  const auto mount = [&](const fs::path& path) {
    mountstat3 status = MNT3ERR_SERVERFAULT;
    raw<mountres3>(
        rpc_mount3_mnt_async, [&](const mountres3& results) { status = results.fhs_status; },
        chars(path.c_str()));
    return status;
  };
  const auto mounted = [&] {
    std::set<std::string> paths;
    raw<mountlist>(rpc_mount3_dump_async, [&](mountlist next) {
      for (mountbody entry{}; next != nullptr; next = entry.ml_next) {
        std::memcpy(&entry, reinterpret_cast<char*>(next), sizeof entry);
        paths.insert(std::string(entry.ml_hostname) + ":" + entry.ml_directory);
      }
    });
    return paths;
  };
  raw<int>(rpc_mount3_null_async, [](int) {});
  raw<exports>(rpc_mount3_export_async, [&](exports first) {
    exportnode entry{};
    std::memcpy(&entry, reinterpret_cast<char*>(first), sizeof entry);
    BOOST_TEST((entry.ex_dir == exported.string() && entry.ex_next == nullptr));
  });

  BOOST_TEST(mount(exported / "empty") == MNT3_OK);
  BOOST_TEST(mount(exported / "file") == MNT3ERR_NOTDIR);
  BOOST_TEST(mount(exported / "missing") == MNT3ERR_NOENT);
  BOOST_TEST(mount(outside) == MNT3ERR_ACCES);
  BOOST_TEST((nfs->mount(exported / "empty") == nfs->find(root, "empty")));
  BOOST_TEST(mounted().size() == 2U);
  raw<int>(rpc_mount3_umnt_async, [](int) {}, chars((exported / "empty").c_str()));
  BOOST_TEST(mounted() == std::set{"127.0.0.1:" + exported.string()});
  raw<int>(rpc_mount3_umntall_async, [](int) {});
  BOOST_TEST(mounted().empty());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
