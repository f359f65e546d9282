// usage: blob-server URL [NETWORK...]. It serves loopback, or else the networks, until a signal.
#include <rdmarpc/server.h>
#ifdef BLOB_ADMIN
#include <rdmarpc/admin.h>
#endif

#include <csignal>
#include <cstdio>
#include <map>
#include <mutex>

#include "blob.h"

namespace {

using Contents = std::shared_ptr<const std::vector<std::byte>>;

// Handlers run on many threads at once.
std::mutex mutex;
std::map<std::string, Contents> blobs;

rdmarpc::xdr::Void put(const blob::Blob& blob) {
  // The data lies in the memory that it arrived in, which is released with the reply.
  const rdmarpc::Bytes data = blob.data.value.bytes;
  Contents contents = std::make_shared<std::vector<std::byte>>(data.begin(), data.end());
  const std::lock_guard lock(mutex);
  blobs[blob.name.value].swap(contents);
  return {};
}

Contents find(const std::string& name) {
  const std::lock_guard lock(mutex);
  const auto found = blobs.find(name);
  return found != blobs.end() ? found->second : nullptr;
}

void get(rdmarpc::Call call, const blob::Name& name) {
  const Contents contents = find(name.value);
  call.reply(contents ? std::optional(blob::Data{{*contents}}) : std::nullopt);
}

}  // namespace

int main(int argc, char** argv) try {
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGINT);
  sigaddset(&stop, SIGTERM);
  sigprocmask(SIG_BLOCK, &stop, nullptr);

  rdmarpc::ServerOptions options;
  if (argc > 2) {
    options.allow.resize(argc - 2);
    std::transform(argv + 2, argv + argc, options.allow.begin(), rdmarpc::Network::parse);
  }
  rdmarpc::Server server(options);
  server.add(rdmarpc::Program("blob", blob::program, blob::version)
                 .add(blob::put, put)
                 .add(blob::get, get));
#ifdef BLOB_ADMIN
  // rdmarpcctl and Prometheus connect here.
  const char* const address = std::getenv("BLOB_ADMIN");
  const rdmarpc::Admin admin(
      server, {.address = address != nullptr ? address : "", .metrics = "127.0.0.1:0"});
  std::printf("metrics at %s\n", admin.metrics_url().c_str());
#endif
  const rdmarpc::Url url = server.listen(argc > 1 ? argv[1] : "rdma+tcp://127.0.0.1");
  std::printf("listening on port %u\n", url.port.value_or(0));
  std::fflush(stdout);

  int signal = 0;
  sigwait(&stop, &signal);
} catch (const std::exception& error) {
  std::fprintf(stderr, "blob-server: %s\n", error.what());
  return 1;
}
