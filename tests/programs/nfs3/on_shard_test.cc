// Calls that a shard answers by itself must get what a worker would have given.
#include <dlfcn.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/fd.h"
#include "fs/posix/acl_attribute.h"
#include "runtime/loop.h"
#include "tests/programs/nfs3/service_names.h"
#include "tests/programs/nfs3/support.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs3::test {
namespace {

std::atomic<unsigned> shard_reads;
std::atomic<unsigned> worker_looks;
std::atomic<bool> reads_come_short;
std::atomic<unsigned> user_lookups;
std::atomic<bool> shard_has_looked_up_user;

struct Hot {
  explicit Hot(const fs::path& parent = "/dev/shm") : scratch(parent) {
    reads_come_short = false;
    write_file(path, content, 0644);
    add_export(service, {.path = scratch.exported, .squash = own_squash(), .force_index = true});
    service.add_to(server);
    url = server.listen("rdma+tcp://127.0.0.1:0").to_string();
    nfs.emplace(url);
    file = nfs->find(nfs->mount(scratch.exported), "file");
  }

  Result<ReadResults> read(uint64_t offset = 0, uint32_t count = 20'000) {
    return nfs->call(proc::read, {file, offset, count});
  }

  template <class Action>
  static bool is_on_shard(Action action) {
    const unsigned before = worker_looks;
    action();
    return worker_looks == before;
  }

  void warm() {
    BOOST_REQUIRE(rdmarpc::test::eventually([&] { return is_on_shard([&] { read().value(); }); }));
  }

  /// Makes and looks up many more files than the export keeps open. Each holds its own name.
  std::vector<Handle> fill(const std::string& folder) {
    make_directory(scratch.exported / folder);
    const Handle directory = nfs->find(nfs->mount(scratch.exported), folder);
    std::vector<Handle> files;
    for (size_t i = 0; i < 4 * open_files; ++i) {
      write_file(scratch.exported / folder / std::to_string(i), std::to_string(i), 0644);
      files.push_back(nfs->find(directory, std::to_string(i)));
    }
    return files;
  }

  static constexpr size_t open_files = 16;

  Scratch scratch;
  const fs::path path = scratch.exported / "file";
  const std::string content = text(rdmarpc::test::random_bytes(20'001, 1));
  Service service{{.state_directory = scratch.state, .open_files = open_files}};
  Server server{{.shards = 1}};
  std::string url;
  std::optional<Nfs> nfs;
  Handle file;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(on_shard, Hot)

BOOST_AUTO_TEST_CASE(a_hot_file_is_served_without_a_worker) {
  for (const uint64_t offset : {0, 1, 2, 19'999, 20'000, 20'001, 30'000}) {
    warm();
    const auto results = read(offset);
    BOOST_TEST(text(results->ok.data.bytes) ==
               content.substr(std::min<size_t>(offset, content.size()), 20'000));
    BOOST_TEST(results->ok.eof == (offset != 0));
    BOOST_TEST(results->always.value_or(Attributes{}).size == content.size());
  }
  BOOST_TEST(rdmarpc::test::eventually([&] {
    return is_on_shard([&] { BOOST_TEST(nfs->attributes(file).size == content.size()); });
  }));
}

BOOST_AUTO_TEST_CASE(a_new_file_is_described_without_a_worker_until_it_is_gone) {
  const Handle root = nfs->mount(scratch.exported);
  Handle made;
  unsigned tries = 0;
  BOOST_TEST(rdmarpc::test::eventually([&] {
    made = nfs->create(root, std::to_string(++tries));
    return is_on_shard([&] { BOOST_TEST(nfs->attributes(made).links == 1U); });
  }));
  fs::remove(scratch.exported / std::to_string(tries));
  BOOST_TEST((nfs->call(proc::getattr, made)->status == NfsStat::stale));
}

BOOST_AUTO_TEST_CASE(a_local_change_shows_at_once) {
  warm();
  write_file(path, "new", 0644);
  BOOST_TEST(text(read()->ok.data.bytes) == "new");
  warm();
  fs::remove(path);
  BOOST_TEST(read()->status == NfsStat::stale);
  BOOST_TEST(nfs->status(proc::getattr, file) == NfsStat::stale);
}

BOOST_AUTO_TEST_CASE(a_removed_export_is_gone_at_once) {
  warm();
  service.prepare_exports({})();
  BOOST_TEST(read()->status == NfsStat::stale);
}

BOOST_AUTO_TEST_CASE(new_rules_for_the_same_open_files_hold_at_once) {
  ExportOptions narrowed = service.exports().front();
  narrowed.allow = {Network::parse("192.0.2.0/24")};
  const std::function<void()> apply = service.prepare_exports({narrowed});
  warm();
  apply();
  BOOST_TEST(read()->status == NfsStat::acces);
}

BOOST_AUTO_TEST_CASE(a_shard_judges_each_caller_by_the_mode_and_the_acl) {
  // Every caller is then whom it claims to be, and none of these owns the files.
  service.prepare_exports({{.path = scratch.exported, .secure = false, .force_index = true}})();
  const fs::path folder = scratch.exported / "folder";
  make_directory(folder);
  write_file(folder / "inner", "data", 0644);
  const Handle directory = nfs->find(nfs->mount(scratch.exported), "folder");
  const rdmarpc::fs::Acl acl{
      .owner = 7, .users = {{4001, 0}, {4002, 5}}, .groups = {{9, 5}}, .mask = 5, .others = 0};
  const auto set_acl = [](const fs::path& target, const rdmarpc::fs::Acl& entries) {
    namespace posix = rdmarpc::fs::posix;
    const Fd fd(::open(target.c_str(), O_PATH | O_CLOEXEC));
    BOOST_REQUIRE(!failed(posix::write_acl(fd.get(), posix::AclKind::access, &entries)));
  };
  set_acl(path, acl);
  set_acl(folder, acl);
  const auto expect = [&](bool is_let_in) {
    const NfsStat wanted = is_let_in ? NfsStat::ok : NfsStat::acces;
    BOOST_TEST(read()->status == wanted);
    BOOST_TEST(nfs->status(proc::lookup, {directory, "inner"}) == wanted);
    BOOST_TEST(
        nfs->call(proc::access, {file, AccessArguments::read | AccessArguments::modify})->ok ==
        (is_let_in ? AccessArguments::read : 0));
  };
  const auto let_in_by_shard = [&] {
    return rdmarpc::test::eventually([&] { return is_on_shard([&] { expect(true); }); });
  };
  using Ids = std::tuple<uint32_t, uint32_t, std::vector<uint32_t>, bool>;
  for (const auto& [uid, gid, groups, is_let_in] :
       {Ids{4001, 9, {}, false}, Ids{4003, 4003, {}, false}, Ids{4003, 4003, {7}, false},
        Ids{4003, 4003, {7, 9}, true}, Ids{4003, 9, {}, true}}) {
    nfs->as(4002, 4002);
    BOOST_REQUIRE(let_in_by_shard());
    nfs->as(uid, gid, groups);
    BOOST_TEST(is_on_shard([&, wanted = is_let_in] { expect(wanted); }) == is_let_in);
  }
  nfs->as_nobody_at_all();
  expect(false);

  nfs->as(4002, 4002);
  BOOST_REQUIRE(let_in_by_shard());
  rdmarpc::fs::Acl narrower = acl;
  narrower.users[4002] = 0;
  set_acl(path, narrower);
  set_acl(folder, narrower);
  expect(false);
}

BOOST_AUTO_TEST_CASE(a_new_acl_binds_a_file_that_was_known_to_have_none) {
  service.prepare_exports({{.path = scratch.exported, .secure = false, .force_index = true}})();
  nfs->as(4001, 4001);
  warm();
  const rdmarpc::fs::Acl acl{
      .owner = 6, .users = {{4001, 0}}, .owning_group = 4, .mask = 4, .others = 4};
  const Fd fd(::open(path.c_str(), O_PATH | O_CLOEXEC));
  BOOST_REQUIRE(
      !failed(rdmarpc::fs::posix::write_acl(fd.get(), rdmarpc::fs::posix::AclKind::access, &acl)));
  BOOST_TEST(read()->status == NfsStat::acces);
}

BOOST_AUTO_TEST_CASE(more_files_than_stay_open_are_served_without_a_worker) {
  const std::vector<Handle> files = fill("many");
  const Handle directory = nfs->find(nfs->mount(scratch.exported), "many");
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string name = std::to_string(i);
    BOOST_TEST(rdmarpc::test::eventually([&] {
      return is_on_shard([&] {
        BOOST_TEST(nfs->attributes(files[i]).size == name.size());
        BOOST_TEST(text(nfs->call(proc::read, {files[i], 0, 100})->ok.data.bytes) == name);
        BOOST_TEST((nfs->call(proc::lookup, {directory, name})->ok.handle == files[i]));
      });
    }));
  }
}

BOOST_AUTO_TEST_CASE(a_path_that_leads_elsewhere_by_now_serves_no_other_file) {
  const std::vector<Handle> files = fill("many");
  const fs::path folder = scratch.exported / "many";
  const Handle directory = nfs->find(nfs->mount(scratch.exported), "many");
  fs::remove(folder / "0");
  write_file(folder / "0", "another", 0644);
  BOOST_TEST(nfs->status(proc::getattr, files[0]) == NfsStat::stale);
  fs::rename(folder / "1", folder / "renamed");
  fs::rename(folder / "2", folder / "1");
  BOOST_TEST(nfs->read(files[1]) == "1");

  fs::rename(folder, scratch.outside / "many");
  fs::create_directory_symlink(scratch.outside / "many", folder);
  BOOST_TEST(nfs->status(proc::lookup, {directory, "4"}) == NfsStat::stale);
  BOOST_TEST(nfs->status(proc::read, {files[3], 0, 100}) == NfsStat::stale);
}

BOOST_AUTO_TEST_CASE(no_shard_asks_the_user_database) {
  service.prepare_exports(
      {{.path = scratch.exported, .secure = false, .manage_groups = true, .force_index = true}})();
  const unsigned before = user_lookups;
  nfs->as(4003, 4003);
  warm();
  BOOST_TEST(user_lookups != before);
  BOOST_TEST(!shard_has_looked_up_user);
}

BOOST_AUTO_TEST_CASE(a_large_file_is_first_read_by_a_worker) {
  fs::resize_file(path, 5 << 20);
  BOOST_REQUIRE(
      rdmarpc::test::eventually([&] { return is_on_shard([&] { nfs->attributes(file); }); }));
  BOOST_TEST(!is_on_shard([&] { read().value(); }));
  warm();
}

// tmpfs remembers no absent name, so this look-up is one that the kernel cannot do from its cache.
BOOST_AUTO_TEST_CASE(a_name_that_is_not_cached_is_left_to_a_worker) {
  const Handle root = nfs->mount(scratch.exported);
  BOOST_TEST(!is_on_shard(
      [&] { BOOST_TEST(nfs->status(proc::lookup, {root, "absent"}) == NfsStat::noent); }));
}

BOOST_AUTO_TEST_CASE(a_worker_finishes_what_the_cache_has_lost) {
  warm();
  reads_come_short = true;
  const unsigned before = shard_reads;
  BOOST_TEST(rdmarpc::test::eventually([&] {
    BOOST_TEST(text(read()->ok.data.bytes) == content.substr(0, 20'000));
    return shard_reads != before;
  }));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test

// These take the place of libc's in this program.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved
extern "C" {
int statx(int fd, const char* path, int flags, unsigned mask, struct statx* stat) noexcept {
  rdmarpc::nfs3::test::worker_looks += rdmarpc::Loop::any_is_current() ? 0 : 1;
  return static_cast<int>(::syscall(SYS_statx, fd, path, flags, mask, stat));
}
int getpwuid_r(uid_t uid, passwd* entry, char* buffer, size_t size, passwd** found) {
  ++rdmarpc::nfs3::test::user_lookups;
  if (rdmarpc::Loop::any_is_current()) {
    rdmarpc::nfs3::test::shard_has_looked_up_user = true;
  }
  const auto next = reinterpret_cast<decltype(&getpwuid_r)>(::dlsym(RTLD_NEXT, "getpwuid_r"));
  return next(uid, entry, buffer, size, found);
}
ssize_t preadv64v2(int fd, const iovec* parts, int /*count*/, off_t offset, int flags) {
  const bool on_shard = rdmarpc::Loop::any_is_current();
  rdmarpc::nfs3::test::shard_reads += on_shard ? 1 : 0;
  const iovec part{parts->iov_base,
                   parts->iov_len / (on_shard && rdmarpc::nfs3::test::reads_come_short ? 2 : 1)};
  return ::syscall(SYS_preadv2, fd, &part, 1, offset, 0, flags);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
