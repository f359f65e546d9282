// 1 MiB READs of one file by our own client, which can take them over RDMA or over TCP.
#include <atomic>
#include <future>
#include <list>

#include "bench/loads/load.h"
#include "programs/nfs3/mount_protocol.h"
#include "rdmarpc/client.h"

namespace rdmarpc::bench {
namespace {

constexpr uint32_t read_size = 1 << 20;

/// One READ after another. All streams run on the client's one thread.
struct Stream {
  void start() {
    range.offset = calls++ % blocks * read_size;
    client.call_async(nfs3::proc::read, range, [this](const Result<nfs3::ReadResults>& reply) {
      const bool right = reply && reply->ok.data.bytes.size() == read_size &&
                         holds_offsets(reply->ok.data.bytes, range.offset);
      if (right && Clock::now() < deadline) {
        start();
      } else {
        ended.set_value(right);
      }
    });
  }

  const Client& client;
  nfs3::Range range;
  uint64_t blocks;
  std::atomic<uint64_t>& calls;
  Clock::time_point deadline;
  std::promise<bool> ended{};
};

void measure(const Operands& operands) {
  const ClientOptions options{.credential = Credential::of_process()};
  const std::string& path = operands[2];
  const size_t slash = path.rfind('/');
  const nfs3::Handle root =
      Client(operands[1], options).call(nfs3::proc::mnt, {path.substr(0, slash)}).value().ok.handle;
  const Client client(operands[0], options);
  const nfs3::Found file =
      client.call(nfs3::proc::lookup, {root, path.substr(slash + 1)}).value().ok;
  const uint64_t blocks = file.attributes.value_or(nfs3::Attributes{}).size / read_size;
  require(blocks != 0, "no such file, or one of under 1 MiB");

  std::atomic<uint64_t> calls = 0;
  std::list<Stream> streams;
  std::vector<std::future<bool>> outcomes;
  const Clock::time_point start = Clock::now();
  const Clock::time_point deadline = seconds_from_now(operands[4]);
  while (streams.size() < std::stoul(operands[3])) {
    streams.push_back({client, {file.handle, 0, read_size}, blocks, calls, deadline});
    outcomes.push_back(streams.back().ended.get_future());
    streams.back().start();
  }
  bool right = true;
  for (std::future<bool>& outcome : outcomes) {
    right &= outcome.get();
  }
  require(right, "a call failed, or its data was wrong");
  report(calls, read_size, start);
}

}  // namespace
}  // namespace rdmarpc::bench

int main(int argc, char** argv) {
  constexpr std::array usage{"NFS_URL", "MOUNT_URL", "FILE", "DEPTH", "SECONDS"};
  return rdmarpc::bench::run(argc, argv, usage, rdmarpc::bench::measure);
}
