// Large READs on TCP are sent from the page cache, and must give what a copy would have.
#include <boost/test/unit_test.hpp>
#include <future>

#include "tests/programs/nfs3/support.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs3::test {
namespace {

constexpr uint32_t mebibyte = 1 << 20;

struct LargeFile {
  LargeFile() {
    write_file(path, content);
    add_export(service, {.path = scratch.exported, .squash = own_squash(), .secure = false});
    service.add_to(server);
    nfs.emplace(server.listen("tcp://127.0.0.1:0").to_string());
    file = nfs->find(nfs->mount(scratch.exported), "file");
  }

  static size_t open_pipes() {
    return std::ranges::count_if(fs::directory_iterator("/proc/self/fd"), [](const auto& entry) {
      std::error_code gone;
      return fs::read_symlink(entry, gone).string().starts_with("pipe:");
    });
  }

  /// The bytes that this process has had copied out of files, and out of sockets by read(2).
  static uint64_t bytes_read() {
    return std::stoull(read_file("/proc/self/io").substr(std::strlen("rchar: ")));
  }

  Scratch scratch{"/dev/shm"};
  const fs::path path = scratch.exported / "file";
  const std::string content = text(rdmarpc::test::random_bytes(3 * mebibyte + 1001, 1));
  Service service{{.state_directory = scratch.state}};
  Server server{{.shards = 1}};
  std::optional<Nfs> nfs;
  Handle file;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(file_pages, LargeFile)

BOOST_AUTO_TEST_CASE(any_range_arrives_as_it_is_in_the_file) {
  for (const uint64_t offset : {0U, 1U, 4096U, 2 * mebibyte + 4096, 3 * mebibyte}) {
    for (const uint32_t count : {mebibyte, mebibyte - 1, 200'001U, 131'072U, 131'071U}) {
      const auto results = nfs->call(proc::read, {file, offset, count});
      BOOST_TEST((text(results->ok.data.bytes) == content.substr(offset, count)));
      BOOST_TEST(results->ok.eof == (offset + count >= content.size()));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_large_read_is_not_copied) {
  const uint64_t before = bytes_read();
  nfs->call(proc::read, {file, 0, mebibyte}).value();
  BOOST_TEST(bytes_read() - before < mebibyte / 2);
}

BOOST_AUTO_TEST_CASE(reads_beyond_the_pipes_and_beside_a_truncation_keep_the_stream_whole) {
  const size_t pipes = open_pipes();
  std::vector<std::future<bool>> outcomes;
  for (uint32_t i = 0; i < 100; ++i) {
    std::promise<bool> outcome;
    outcomes.push_back(outcome.get_future());
    const uint64_t offset = uint64_t{i % 3} * mebibyte;
    nfs->client().call_async(
        proc::read, {file, offset, mebibyte},
        [this, offset, outcome = std::move(outcome)](const Result<ReadResults>& reply) mutable {
          const Bytes data = reply ? reply->ok.data.bytes : Bytes();
          outcome.set_value(reply && reply->status == NfsStat::ok &&
                            (data.size() == mebibyte || reply->ok.eof) &&
                            text(data) == content.substr(offset, data.size()));
        });
  }
  outcomes[10].wait();
  // A size that ends on a page leaves no page half zeroed.
  fs::resize_file(path, mebibyte + 8192);
  for (std::future<bool>& outcome : outcomes) {
    BOOST_TEST(outcome.get());
  }
  BOOST_TEST(rdmarpc::test::eventually([&] { return open_pipes() == pipes; }));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs3::test
