// The server's one cache of open files, when it is full and when flushes hang.
#include <sys/mount.h>
#include <sys/resource.h>

#include <fstream>

#include "tests/fs/posix/busy_export.h"
#include "tests/programs/nfs3/file_systems.h"
#include "tests/programs/nfs3/served.h"

namespace rdmarpc::fs::test {
namespace {

posix::ResourceLimits small_cache(std::chrono::milliseconds idle_time = std::chrono::hours(1)) {
  posix::ResourceLimits limits = patient_limits();
  limits.cached = 16;
  limits.spare = 32;
  limits.idle_time = idle_time;
  return limits;
}

constexpr std::chrono::milliseconds soon{20};

size_t background_threads() {
  size_t count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    count += name.starts_with("nfs-");
  }
  return count;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(open_files, BusyExport)

BOOST_AUTO_TEST_CASE(unstable_writes_to_more_files_than_it_holds_take_no_flush) {
  serve(small_cache());
  const std::vector<FileId> files = add_many("f", 50);
  const Time atime = value_of(stat(files[0])).atime;
  for (size_t i = 0; i < 150; ++i) {
    value_of(write(files[i % 50], i / 50, "x"));
    BOOST_REQUIRE(resources->descriptors->held() <= 16);
  }
  BOOST_TEST(descriptors() <= 16U);
  BOOST_TEST(disk.count(flushes_of()) == 0U);
  BOOST_TEST((value_of(stat(files[0])).atime == atime));

  // A COMMIT flushes only its own file, and still learns of an error from before it was reopened.
  disk.fail_once(on(DiskCall::flush_mapping), EIO);
  BOOST_TEST(commit(files[7]) == Errc::io);
  BOOST_TEST(backend->write_losses() == 1U);
  BOOST_TEST(disk.count(flushes_of()) == disk.count(flushes_of("f7/")));
  for (const FileId& file : files) {
    BOOST_TEST(commit(file) == Errc::ok);
    BOOST_TEST(contents(file) == "xxxtent");
  }
  BOOST_TEST(resources->mappings->held() == 0U);
}

BOOST_AUTO_TEST_CASE(a_real_error_is_told_though_another_program_was_told_first,
                     *nfs3::test::only_if(nfs3::test::can_mount_loop,
                                          "it needs to mount a loop device")) {
  const nfs3::test::Mount store(state, "size=8m");
  const nfs3::test::FileSystem system(nfs3::test::FileSystem::Kind::ext4, state, exported);
  serve(small_cache());
  const FileId file = add("file");
  const std::vector<FileId> others = add_many("f", 20);
  // The image is sparse, so the device now fails every write to a new block.
  BOOST_REQUIRE(::fallocate(Fd(::open((state / "disk").c_str(), O_RDWR)).get(), 0, 0, 2 << 20) ==
                0);
  const Fd filler(::open((state / "filler").c_str(), O_WRONLY | O_CREAT, 0600));
  for (const std::string block(4096, 'x'); ::write(filler.get(), block.data(), block.size()) > 0;) {
  }
  value_of(write(file, 0, std::string(3 << 20, 'x')));
  for (const FileId& other : others) {
    value_of(write(other, 0, ""));
  }
  BOOST_REQUIRE_EQUAL(descriptors("file"), 0U);
  const auto flush_locally = [&] {
    return ::fsync(Fd(::open((exported / "file").c_str(), O_RDONLY)).get()) == 0;
  };
  BOOST_REQUIRE(!flush_locally());
  nfs3::test::must(::ftruncate(filler.get(), 0));
  BOOST_REQUIRE(eventually(flush_locally));

  BOOST_TEST(failed(commit(file)));
  BOOST_TEST(backend->write_losses() == 1U);
  backend.reset();
}

BOOST_AUTO_TEST_CASE(files_that_were_pushed_out_are_flushed_and_let_go_when_idle) {
  serve(small_cache(soon));
  const std::vector<FileId> files = add_many("f", 30);
  // The flushers are kept busy, so that the other files cannot leave before they are pushed out.
  disk.hold(flushes_of());
  for (const FileId& file : add_many("busy", posix::DomainCache::max_flushes)) {
    value_of(write(file, 0, "x"));
  }
  await(posix::DomainCache::max_flushes, 0);
  for (const FileId& file : files) {
    value_of(write(file, 1 << 20, "x"));
  }
  disk.fail_once(on(DiskCall::flush_mapping), EIO);
  disk.release();
  BOOST_TEST(eventually(
      [&] { return resources->descriptors->held() + resources->mappings->held() == 0; }));
  BOOST_TEST(backend->write_losses() == 1U);
  BOOST_TEST(disk.count(flushes_of("f")) == files.size());
  BOOST_TEST(nfs3::test::read_file("/proc/self/maps").find(exported) == std::string::npos);
}

BOOST_AUTO_TEST_CASE(without_mappings_a_write_waits_for_no_flush_but_its_own) {
  posix::ResourceLimits limits = small_cache();
  limits.mappings = 0;
  serve(limits);
  const std::vector<FileId> slow = add_many("slow", 8);
  // Their look-ups must not still fill the cache, or a write to one would flush that itself.
  BOOST_REQUIRE(eventually([&] { return descriptors("slow") == 0; }));
  disk.hold(flushes_of("slow"));
  const auto write_to = [&](const std::vector<FileId>& group) {
    for (const FileId& file : group) {
      value_of(write(file, 0, "x"));
      BOOST_REQUIRE(resources->descriptors->held() <= limits.cached + limits.spare / 2);
    }
  };
  write_to(slow);
  const std::vector<FileId> files = add_many("f", 50);
  write_to(files);
  disk.release();
  // Each was flushed before it was closed.
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string name = "f" + std::to_string(i);
    const bool is_closed = descriptors(name) == 0;
    BOOST_TEST((!is_closed || disk.count(flushes_of(name + "/")) == 1));
  }
}

BOOST_AUTO_TEST_CASE(clean_files_close_while_flushes_hang) {
  posix::ResourceLimits limits = patient_limits();
  limits.idle_time = soon;
  serve(limits);
  disk.hold(flushes_of());
  for (const FileId& file : add_many("slow", 8)) {
    value_of(write(file, 0, "x"));
  }
  await(posix::DomainCache::max_flushes, 0);
  contents(add("clean"));
  BOOST_TEST(eventually([&] { return descriptors("clean") == 0; }));
  BOOST_TEST(descriptors("slow") >= 8U);
  disk.release();
  BOOST_TEST(eventually([&] { return descriptors() == 0; }));
}

BOOST_AUTO_TEST_CASE(a_file_that_only_a_mapping_holds_is_flushed_though_it_is_looked_at) {
  serve(small_cache(std::chrono::milliseconds(200)));
  const FileId file = add("file");
  const std::vector<FileId> others = add_many("other", 20);
  value_of(write(file, 0, "x"));
  for (const FileId& other : others) {
    value_of(write(other, 0, "x"));
  }
  BOOST_TEST(eventually([&] { return rights(file) != 0 && resources->mappings->held() == 0; }));
}

BOOST_AUTO_TEST_CASE(a_file_that_is_only_read_does_not_stay_open_for_writing) {
  serve(small_cache(soon));
  const FileId file = add("file");
  value_of(write(file, 0, "x"));
  BOOST_TEST(eventually([&] { return rights(file) != 0 && disk.count(flushes_of()) != 0; }));
}

BOOST_AUTO_TEST_CASE(a_hung_file_system_leaves_descriptors_and_threads_to_the_others) {
  BusyExport other(std::filesystem::current_path());
  posix::ResourceLimits limits = small_cache(soon);
  limits.cached = 64;
  serve(limits);
  other.serve(resources);
  BOOST_REQUIRE(backend->storage_domain() != other.backend->storage_domain());

  disk.hold([this](DiskCall call, const std::string& path) {
    return is_flush(call) && path == exported;
  });
  const size_t most = (limits.cached + limits.spare / 2) * 3 / 4 + 1;
  for (size_t i = 0; i < 100; ++i) {
    PendingCall& call = start_create(std::to_string(i));
    BOOST_REQUIRE(
        eventually([&] { return call.has_ended() || disk.held() + workers.waiting > i; }));
  }
  BOOST_TEST(calls.back().status() == Errc::try_later);
  BOOST_TEST(descriptors() <= most);
  BOOST_TEST(start_lookup("0").status() == Errc::ok);

  for (const FileId& file : other.add_many("f", 20)) {
    value_of(other.write(file, 0, "x"));
  }
  BOOST_TEST(eventually([&] { return disk.count(other.flushes_of("f")) == 20; }));
  BOOST_TEST(eventually([&] { return other.descriptors() == 0; }));
}

BOOST_AUTO_TEST_CASE(exports_share_it_and_its_threads) {
  // The threads of earlier tests end with their servers.
  BOOST_REQUIRE(eventually([] { return background_threads() == 0; }));
  serve(small_cache(soon));
  std::list<Driver> exports(40);
  disk.hold(flushes_of());
  for (size_t made = 0; Driver & each : exports) {
    const std::filesystem::path path = exported / std::to_string(made++);
    nfs3::test::make_directory(path);
    nfs3::test::write_file(path / "file", "");
    each.backend =
        std::make_unique<posix::PosixBackend>(ExportOptions{path}, posix::FileStat{}, resources);
    BOOST_TEST(each.backend->storage_domain() == backend->storage_domain());
  }
  BOOST_TEST(background_threads() == 0U);
  for (Driver& each : exports) {
    value_of(each.write(value_of(each.lookup(each.backend->root(), "file")).id, 0, "x"));
  }
  await(posix::DomainCache::max_flushes, 0);
  BOOST_TEST(background_threads() <= posix::DomainCache::max_flushes + 3);
  BOOST_TEST(descriptors() <= exports.size() + 16);
}

BOOST_AUTO_TEST_CASE(a_bind_mount_lies_in_the_domain_of_its_file_system,
                     *nfs3::test::needs_mounts()) {
  serve();
  const auto domain_of = [&](const std::filesystem::path& path) {
    return posix::PosixBackend({path}, {}, resources).storage_domain();
  };
  nfs3::test::must(::mount(exported.c_str(), outside.c_str(), nullptr, MS_BIND, nullptr));
  BOOST_TEST(domain_of(outside) == backend->storage_domain());
  nfs3::test::must(::umount2(outside.c_str(), MNT_DETACH));
  const nfs3::test::Mount fresh(outside);
  BOOST_TEST(domain_of(outside) != backend->storage_domain());
}

BOOST_AUTO_TEST_CASE(its_size_follows_the_limit_of_the_process) {
  rlimit usual{};
  nfs3::test::must(::getrlimit(RLIMIT_NOFILE, &usual));
  const rlimit lower{1024, usual.rlim_max};
  nfs3::test::must(::setrlimit(RLIMIT_NOFILE, &lower));
  const auto fitted = posix::ResourceLimits::of_process(0, 16);
  const auto given = posix::ResourceLimits::of_process(100, 16);
  nfs3::test::must(::setrlimit(RLIMIT_NOFILE, &usual));
  BOOST_TEST(fitted.cached == 256U);
  BOOST_TEST(fitted.most_descriptors(4) < 512U);
  BOOST_TEST((given.most_descriptors(0) == 512 && given.cached_for_an_export == 100));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::test
