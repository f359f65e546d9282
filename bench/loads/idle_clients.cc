// Opens connections, makes enough calls on each to use all of its buffers, and then only holds
// them.
#include <sys/resource.h>
#include <unistd.h>

#include <list>

#include "bench/loads/load.h"
#include "clnt/client_core.h"
#include "clnt/connector.h"
#include "programs/echo/echo.h"
#include "svc/resolve.h"

namespace rdmarpc::bench {
namespace {

constexpr size_t calls_each = 8;

[[noreturn]] void hold(const Operands& operands) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);

  const svc::Resolved server = svc::resolve(operands[0]);
  const std::vector<std::byte> data(3900);
  clnt::ClientCore core({}, {}, [] { return false; });
  std::list<clnt::Connector> connectors;
  while (connectors.size() < std::stoul(operands[1])) {
    clnt::Connector& connector =
        connectors.emplace_back(core.shard(), server.transport, std::nullopt);
    core.await([&](auto done) {
      connector.connect(server.addresses.front(), [done](const auto&... /*outcome*/) { done(); });
    });
    for (size_t call = 0; call < calls_each; ++call) {
      const Result<xdr::Bulk> reply(core.call(connector, detail::erase(echo::echo, xdr::Bulk{data}),
                                              {.max_bulk = data.size()}));
      if (!reply) {
        std::fprintf(stderr, "connection %zu: %s\n", connectors.size(),
                     reply.status().message().c_str());
        std::_Exit(1);
      }
    }
  }
  std::puts("ready");
  std::fflush(stdout);
  for (;;) {
    pause();
  }
}

}  // namespace
}  // namespace rdmarpc::bench

int main(int argc, char** argv) {
  constexpr std::array usage{"URL", "CONNECTIONS"};
  return rdmarpc::bench::run(argc, argv, usage, rdmarpc::bench::hold);
}
