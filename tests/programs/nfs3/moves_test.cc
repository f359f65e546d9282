// Files that a local process moves in ways that hide from the kernel where they are.
#include <sys/mount.h>

#include "tests/programs/nfs3/file_systems.h"
#include "tests/programs/nfs3/served.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs3::test {
namespace {

struct Moved : Served {
  /// Each file moves to `target` in a way of its own.
  std::vector<Handle> make_and_move(const fs::path& target) {
    std::vector<Handle> files;
    for (const char* name : {"relinked", "oddly-named", "twice-linked"}) {
      write_file(exported / name, "content");
      files.push_back(nfs->find(root, name));
    }
    fs::create_hard_link(exported / "relinked", target / "relinked");
    fs::remove(exported / "relinked");
    fs::rename(exported / "oddly-named", target / "x (deleted)");
    fs::create_hard_link(exported / "twice-linked", outside / "second");
    fs::rename(exported / "twice-linked", target / "twice-linked");
    return files;
  }

  bool goes_stale(const Handle& file) {
    return rdmarpc::test::eventually(
               [&] { return nfs->status(proc::getattr, file) == NfsStat::stale; }) &&
           nfs->write(file, "wrong")->status == NfsStat::stale;
  }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(moves, Moved)

BOOST_AUTO_TEST_CASE(a_file_with_no_name_in_the_export_is_stale) {
  serve();
  const std::vector<Handle> files = make_and_move(outside);
  for (int run = 0; run < 2; ++run) {
    for (const Handle& file : files) {
      BOOST_TEST(goes_stale(file));
    }
    serve();
  }
}

BOOST_AUTO_TEST_CASE(a_file_with_any_name_in_the_export_is_served) {
  make_directory(exported / "inside (deleted)");
  serve();
  const std::vector<Handle> files = make_and_move(exported / "inside (deleted)");
  for (int run = 0; run < 2; ++run) {
    for (const Handle& file : files) {
      BOOST_TEST(nfs->read(file) == "content");
    }
    BOOST_TEST((nfs->find(root, "inside (deleted)/..") == root));
    serve();
  }
}

BOOST_AUTO_TEST_CASE(what_leaves_a_bind_mount_is_stale, *needs_mounts()) {
  make_directory(outside / "volume");
  write_file(outside / "volume/file", "content");
  must(::mount((outside / "volume").c_str(), exported.c_str(), nullptr, MS_BIND, nullptr));
  serve();
  const Handle file = nfs->find(root, "file");
  fs::rename(outside / "volume/file", outside / "file");
  BOOST_TEST(goes_stale(file));
  must(::umount2(exported.c_str(), MNT_DETACH));
}

BOOST_AUTO_TEST_CASE(the_border_holds_when_the_kernel_has_forgotten_the_names,
                     *only_if(can_mount_loop, "it needs to mount a loop device")) {
  const Scratch store;
  const FileSystem disk(FileSystem::Kind::ext4, store.outside, outside);
  const fs::path inner = outside / "inner";
  make_directory(inner);
  write_file(inner / "leaving", "content");
  write_file(inner / "staying", "content");
  serve_all({{inner}});
  const Handle leaving = nfs->find(nfs->mount(inner), "leaving");
  const Handle staying = nfs->find(nfs->mount(inner), "staying");
  serve_all({{inner}});
  fs::rename(inner / "leaving", outside / "left");
  evict(outside);
  BOOST_TEST(nfs->write(leaving, "wrong")->status == NfsStat::stale);
  BOOST_TEST(nfs->read(staying) == "content");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
