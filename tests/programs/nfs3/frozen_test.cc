// A real ext4 under a freeze, on which every write hangs in the kernel.
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "tests/programs/nfs3/file_systems.h"
#include "tests/programs/nfs3/served.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs3::test {
namespace {

class Freeze {
 public:
  explicit Freeze(const fs::path& mount) : root_(::open(mount.c_str(), O_RDONLY | O_CLOEXEC)) {
    must(::ioctl(root_.get(), FIFREEZE, 0));
  }
  ~Freeze() { ::ioctl(root_.get(), FITHAW, 0); }

 private:
  Fd root_;
};

size_t occurrences(const std::string& text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
    ++count;
  }
  return count;
}

}  // namespace

BOOST_FIXTURE_TEST_CASE(a_frozen_file_system_stops_no_other_export, Scratch,
                        *only_if(can_mount_loop, "it needs to mount a loop device")) {
  using rdmarpc::test::eventually;
  constexpr size_t hosts = 3;
  constexpr size_t calls_each = 40;
  const fs::path mounted = base / "mounted";
  make_directory(mounted);
  const FileSystem ext4(FileSystem::Kind::ext4, outside, mounted);
  const std::array frozen{mounted / "one", mounted / "two"};
  for (const fs::path& path : frozen) {
    make_directory(path);
    write_file(path / "file", "");
  }
  write_file(exported / "file", "");
  const Daemon daemon(state, {{frozen[0]}, {frozen[1]}, {exported}},
                      {"--pool-budget", "16MiB", "--stuck-timeout", "200ms", "--workers", "4"});
  Nfs polite(daemon.rdma_url());
  const Handle healthy = polite.find(polite.mount(exported), "file");
  const std::array files{polite.find(polite.mount(frozen[0]), "file"),
                         polite.find(polite.mount(frozen[1]), "file")};

  const std::string data(256 << 10, 'x');
  rdmarpc::test::Mailbox<NfsStat> statuses;
  std::deque<Client> writers;
  std::optional<Freeze> freeze(mounted);
  for (size_t host = 0; host < hosts; ++host) {
    const Client& writer = writers.emplace_back(
        daemon.tcp_url(),
        ClientOptions{.transport = {.reserved_port = true},
                      .credential = Credential::sys({}),
                      .source = Address::parse("127.0.0.1" + std::to_string(host))});
    for (size_t i = 0; i < calls_each; ++i) {
      writer.call_async(
          proc::write,
          {files[i % 2], 0, static_cast<uint32_t>(data.size()), Stable::unstable, {bytes(data)}},
          [&](const auto& result) { statuses.put(result ? result->status : NfsStat::io); });
    }
  }
  // Only those that are in the kernel stay, and there cannot be more of them than workers.
  BOOST_TEST(eventually([&] {
    BOOST_TEST_REQUIRE(polite.write(healthy, data)->status == NfsStat::ok);
    BOOST_TEST_REQUIRE((polite.read(healthy) == data));
    return statuses.size() >= hosts * calls_each - 4;
  }));
  BOOST_TEST(eventually([&] { return occurrences(daemon.output(), " is stuck: WRITE") != 0; }));

  freeze.reset();
  std::map<NfsStat, size_t> seen;
  for (size_t i = 0; i < hosts * calls_each; ++i) {
    ++seen[statuses.take()];
  }
  BOOST_TEST(seen[NfsStat::ok] != 0U);
  BOOST_TEST(seen[NfsStat::ok] + seen[NfsStat::jukebox] == hosts * calls_each);
  BOOST_TEST(occurrences(daemon.output(), " is stuck: WRITE") == 1U);
}

}  // namespace rdmarpc::nfs3::test
