// Looks a file up and reads 4 KiB of it, a thousand times a second at the most.
#include <algorithm>
#include <thread>

#include "bench/loads/load.h"
#include "programs/nfs3/mount_protocol.h"
#include "rdmarpc/client.h"

namespace rdmarpc::bench {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t read_size = 4096;
/// A step that gets no answer counts as this long, and ends the run.
constexpr auto patience = 10s;

void measure(const Operands& operands) {
  const ClientOptions options{.credential = Credential::of_process()};
  const std::string& path = operands[2];
  const size_t slash = path.rfind('/');
  const Client client(operands[0], options);
  const Result<nfs3::MountResults> mounted =
      Client(operands[1], options)
          .call(nfs3::proc::mnt, {path.substr(0, slash)}, {.timeout = patience});

  const auto step = [&] {
    const auto found = client.call(nfs3::proc::lookup, {mounted->ok.handle, path.substr(slash + 1)},
                                   {.timeout = patience});
    const auto read = client.call(nfs3::proc::read, {found->ok.handle, 0, read_size},
                                  {.timeout = patience, .max_bulk = read_size});
    require(read->ok.data.bytes.size() == read_size && holds_offsets(read->ok.data.bytes, 0),
            "a call failed, or its data was wrong");
  };
  std::vector<Clock::duration> times;
  for (const Clock::time_point deadline = seconds_from_now(operands[3]); Clock::now() < deadline;) {
    const Clock::time_point start = Clock::now();
    try {
      step();
    } catch (const Error&) {
      require(mounted.status().code == Status::Code::timed_out || Clock::now() - start >= patience,
              "a call failed");
      times = {patience};
      break;
    }
    times.push_back(Clock::now() - start);
    std::this_thread::sleep_until(start + 1ms);
  }
  std::ranges::sort(times);
  const std::chrono::duration<double, std::micro> p99 = times.at(times.size() * 99 / 100);
  std::printf(R"({"steps": %zu, "p99_us": %.1f})"
              "\n",
              times.size(), p99.count());
}

}  // namespace
}  // namespace rdmarpc::bench

int main(int argc, char** argv) {
  constexpr std::array usage{"NFS_URL", "MOUNT_URL", "FILE", "SECONDS"};
  return rdmarpc::bench::run(argc, argv, usage, rdmarpc::bench::measure);
}
