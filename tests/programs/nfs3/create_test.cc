// What making a file leaves at each of its steps.
#include "tests/programs/nfs3/in_process.h"

namespace rdmarpc::nfs3::test {
namespace {

struct Exclusive : InProcess {
  // The temporary directory may be on a file system that has no unnamed files.
  Exclusive() : InProcess("/dev/shm") { serve(); }

  auto create(uint64_t verifier = 0x1234'0000'5678) {
    return nfs->call(proc::create,
                     {{root, "file"}, CreateArguments::Mode::exclusive, {}, verifier});
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(exclusive_create, Exclusive)

BOOST_AUTO_TEST_CASE(a_crash_would_leave_no_name_without_its_verifier) {
  std::atomic<size_t> names_before_times = SIZE_MAX;
  on_system_call = [&](std::string_view call) {
    if (call == "futimens") {
      names_before_times = entries();
    }
  };
  const Handle file = create()->ok.handle.value();
  BOOST_TEST(names_before_times.load() == 0U);
  BOOST_TEST((disk.flushed() == Flushed{"all file", "all exported"}));

  serve();
  BOOST_TEST((create()->ok.handle == file));
  BOOST_TEST((create(1)->status == NfsStat::exist));
  BOOST_TEST(entries() == 1U);
}

BOOST_AUTO_TEST_CASE(a_file_that_takes_the_name_at_once_is_not_handed_out) {
  write_file(outside / "other", "theirs");
  on_system_call = [&](std::string_view call) {
    if (call == "linkat") {
      fs::rename(exported / "file", exported / "moved");
      fs::rename(outside / "other", exported / "file");
    }
  };
  BOOST_TEST((create()->status == NfsStat::exist));
  BOOST_TEST(read_file(exported / "file") == "theirs");
}

BOOST_AUTO_TEST_CASE(without_links_the_verifier_follows_the_name_at_once) {
  links_are_forbidden = true;
  std::atomic<size_t> names_before_times = 0;
  on_system_call = [&](std::string_view) { names_before_times = entries(); };
  const Handle file = create()->ok.handle.value();
  BOOST_TEST(names_before_times.load() == 1U);
  BOOST_TEST((create()->ok.handle == file));
}

BOOST_AUTO_TEST_CASE(the_file_takes_writes_until_it_leaves_the_export) {
  nfs->as(1001, 1001);
  fs::permissions(exported, fs::perms::all);
  for (const fs::perms rights : {fs::perms::owner_all, fs::perms::owner_read}) {
    on_system_call = [&](std::string_view) {
      std::error_code not_yet_there;
      fs::permissions(exported / "file", rights, not_yet_there);
    };
    const Handle file = create()->ok.handle.value();
    BOOST_TEST(!failed(nfs->write(file, "x")->status));
    fs::rename(exported / "file", outside / "file");
    BOOST_TEST(read_file(outside / "file").size() == 1U);
    BOOST_TEST(
        rdmarpc::test::eventually([&] { return nfs->write(file, "y")->status == NfsStat::stale; }));
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(failed_create, InProcess)

BOOST_AUTO_TEST_CASE(a_failed_flush_leaves_no_new_name) {
  using How = CreateArguments::Mode;
  serve();
  const Handle old = nfs->create(root, "old");
  const Where where{root, "new"};
  const std::function<NfsStat()> calls[] = {
      [&] { return nfs->status(proc::create, {where, How::unchecked, {.size = 7}}); },
      [&] { return nfs->status(proc::create, {where, How::guarded}); },
      [&] { return nfs->status(proc::create, {where, How::exclusive, {}, 5}); },
      [&] { return nfs->status(proc::mkdir, {where}); },
      [&] { return nfs->status(proc::symlink, {where, {}, {bytes("old")}}); },
      [&] { return nfs->status(proc::mknod, {where}); },
      [&] { return nfs->status(proc::link, {old, where}); },
  };
  for (const auto& call : calls) {
    for (const bool only_the_directory : {false, true}) {
      disk.behave([&, only_the_directory](const std::string& path) {
        return !only_the_directory || path == exported ? ENOSPC : 0;
      });
      BOOST_TEST(call() == NfsStat::nospc);
      BOOST_TEST(entries() == 1U);
      fs::remove(exported / "new");
    }
  }
  BOOST_TEST(nfs->attributes(old).links == 1U);
}

BOOST_AUTO_TEST_CASE(what_another_has_put_there_meanwhile_stays) {
  serve();
  for (const bool replaced : {false, true}) {
    disk.behave([&, replaced](const std::string&) {
      if (replaced) {
        fs::rename(exported / "new", outside / "new");
      }
      write_file(exported / "new", "theirs");
      return EIO;
    });
    BOOST_TEST(nfs->status(proc::create, {{root, "new"}}) == NfsStat::io);
    BOOST_TEST(read_file(exported / "new") == "theirs");
    fs::remove(exported / "new");
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_CASE(the_service_undoes_the_umask_of_its_process, InProcess) {
  make_directory(exported / "shared", 02777);
  serve();
  const Handle shared = nfs->find(root, "shared");
  const mode_t usual = ::umask(077);
  nfs->as(1001, 1001);
  const Handle file = nfs->create(shared, "file", 0664);
  const auto directory = nfs->call(proc::mkdir, {{shared, "directory"}, {.mode = 0775}});
  ::umask(usual);
  BOOST_TEST(nfs->attributes(file).mode == 0664U);
  BOOST_TEST(directory->ok.attributes.value().mode == 02775U);
}

}  // namespace rdmarpc::nfs3::test
