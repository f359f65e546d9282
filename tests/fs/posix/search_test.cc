// Searches for files that the index does not know, as after a restart.
#include "fs/posix/tree/walk.h"
#include "tests/fs/posix/busy_export.h"

namespace rdmarpc::fs::test {
namespace {

/// An export far larger than its index, in which every other file has been deleted locally.
struct Restarted : BusyExport {
  static constexpr size_t count = 200;

  explicit Restarted(const std::filesystem::path& parent = "/dev/shm") : BusyExport(parent) {
    limits.index_entries = 4;
    limits.cached = 4;
    serve();
    nfs3::test::make_directory(exported / "empty");
    files = add_many("f", count);
    for (size_t i = 0; i < count; i += 2) {
      std::filesystem::remove(exported / ("f" + std::to_string(i)));
    }
    // A walk distrusts a directory that was changed in the tick in which it began.
    const posix::Tree tree(exported);
    BOOST_REQUIRE(eventually([&] {
      return posix::Walk::run(tree, [](const auto&...) { return true; }) == posix::Walk::End::whole;
    }));
    disk.reset();
  }

  /// Each walk reads the empty directory twice.
  size_t walks() { return disk.count(on(DiskCall::list, "empty")) / 2; }
  static Errc due_for(size_t index) { return index % 2 == 0 ? Errc::stale : Errc::ok; }

  posix::ResourceLimits limits = patient_limits();
  std::vector<FileId> files;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(searches, Restarted)

BOOST_AUTO_TEST_CASE(one_serves_every_call_that_waits_and_they_hold_no_thread) {
  serve(limits);
  disk.hold(on(DiskCall::list));
  for (const FileId& file : files) {
    start_stat(file);
  }
  await(1, count);
  BOOST_TEST(start_lookup("f1").status() == Errc::ok);
  calls.pop_back();
  disk.release();
  for (size_t index = 0; PendingCall & call : calls) {
    BOOST_TEST(call.status() == due_for(index++));
  }
  // Those that came after the first had begun need a second to be sure of a miss.
  BOOST_TEST(walks() <= 2U);
}

BOOST_AUTO_TEST_CASE(its_answers_are_kept_for_clients_that_were_told_to_try_later) {
  limits.search_patience = std::chrono::milliseconds(1);
  serve(limits);
  disk.hold(on(DiskCall::list));
  for (const FileId& file : files) {
    start_stat(file);
  }
  BOOST_TEST(count_calls(Errc::try_later) == count);
  disk.release();
  for (size_t index = 0; index < count; ++index) {
    Errc status = Errc::ok;
    eventually([&] { return (status = stat(files[index]).error()) != Errc::try_later; });
    BOOST_TEST(status == due_for(index));
  }
  BOOST_TEST(walks() <= 2U);
}

BOOST_AUTO_TEST_CASE(a_file_that_moves_after_it_was_found_is_found_again) {
  serve(limits);
  value_of(stat(files[1]));
  std::filesystem::rename(exported / "f1", exported / "empty/moved");
  add_many("g", 10);
  BOOST_TEST(contents(files[1]) == "content");
}

BOOST_AUTO_TEST_CASE(a_hung_file_system_stops_no_others) {
  Restarted other(std::filesystem::current_path());
  serve(limits);
  other.serve(resources);
  disk.hold(on(DiskCall::list));
  // More exports hang than there are threads to search.
  std::list<posix::PosixBackend> hung;
  while (hung.size() <= limits.searches) {
    Backend& each = hung.emplace_back(ExportOptions{.path = exported, .force_index = true},
                                      posix::FileStat{}, resources);
    start(files[1], [&](PendingCall& call) { return each.get_attributes(call, call.ref.id); });
  }
  await(limits.searches / 2, hung.size());
  BOOST_TEST(other.start_stat(other.files[1]).status() == Errc::ok);
  disk.release();
  BOOST_TEST(count_calls(Errc::ok) == hung.size());
}

BOOST_AUTO_TEST_CASE(none_is_started_to_name_a_file) {
  serve(limits);
  BOOST_TEST(!backend->path_of(files[1]));
  value_of(lookup(root, "f1"));
  value_of(write(files[1], 0, "x"));  // The file is now kept open.
  std::filesystem::rename(exported / "f1", exported / "empty/moved");
  BOOST_TEST(backend->path_of(files[1]).value() == "empty/moved");

  // The index still knows a file that has been closed.
  limits.index_entries = 100;
  serve(limits);
  value_of(lookup(root, "f199"));
  add_many("g", 10);
  BOOST_REQUIRE(eventually([&] { return descriptors("f199") == 0; }));
  BOOST_TEST(backend->path_of(files[199]).value() == "f199");
  BOOST_TEST(disk.count(on(DiskCall::list)) == 0U);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::test
