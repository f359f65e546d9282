#include <memory>

#include "base/histogram.h"
#include "base/log.h"
#include "cmd/common/process.h"
#include "cmd/rdmarpc/commands.h"
#include "programs/echo/echo.h"

namespace rdmarpc::cmd {
namespace {

struct Ping {
  std::vector<Target> targets;
  unsigned count = 3;
  ClientSettings client{.timeout = std::chrono::seconds(10)};
};

// Each path gets its own connection, since a Session would neither call a standby nor report its
// failure.
void ping_one(const Ping& ping, const Path& path) {
  const std::string url = path_name(path);
  const Client client(path.url,
                      {.transport = ping.client.options.transport, .source = path.source});
  PreciseHistogram times;
  bool has_echo = true;
  for (unsigned i = 0; i < ping.count; ++i) {
    const auto start = std::chrono::steady_clock::now();
    const auto result = client.call(echo::null, {}, {.timeout = ping.client.timeout});
    times.add(std::chrono::steady_clock::now() - start);
    // A refusal by any RPC server also shows that the path works.
    has_echo = result.status().code != Status::Code::prog_unavail;
    if (!result && has_echo) {
      throw Error(fmt::format("{}: {}", url, result.status().message()));
    }
  }
  print(fmt::format("{}: {} {}{}, round trip min {:.1f} us, median {:.1f} us, max {:.1f} us\n", url,
                    ping.count, ping.count == 1 ? "reply" : "replies",
                    has_echo ? "" : " (no echo program)", times.percentile_us(0),
                    times.percentile_us(50), times.percentile_us(100)));
}

std::string verdict(const std::vector<Path>& up, size_t all) {
  const unsigned best = priority_of(std::ranges::min(up, {}, priority_of));
  std::string used;
  std::string standby;
  for (const Path& path : up) {
    std::string& names = priority_of(path) == best ? used : standby;
    names += " " + path_name(path);
  }
  return fmt::format("{} of {} paths up; calls would use{}{}{}\n", up.size(), all, used,
                     standby.empty() ? "" : "; standby", standby);
}

ExitStatus ping_all(const Ping& ping) {
  const std::vector<Path> paths = paths_of(ping.targets, ping.client);
  std::vector<Path> up;
  for (const Path& path : paths) {
    try {
      ping_one(ping, path);
      up.push_back(path);
    } catch (const InvalidArgument&) {
      throw;
    } catch (const Error& error) {
      print_error(error.what());
    }
  }
  if (paths.size() > 1 && !up.empty()) {
    print(verdict(up, paths.size()));
  }
  return up.size() == paths.size() ? exit_success : exit_failure;
}

}  // namespace

Command ping_command() {
  const auto ping = std::make_shared<Ping>();
  return with_client_settings(
      {.name = "ping",
       .summary = "Check that a server answers on each path, and time the round trip",
       .operands = {repeatable("URL", ping->targets, Parsed{"URL"},
                               "rdma://, rdma+tcp:// or tcp://HOST[:PORT]")},
       .options = {{"Options",
                    {setting("count", ping->count, Number{.min = 1}, "Calls on each path")}}},
       .run = [ping] { return ping_all(*ping); }},
      ping->client);
}

}  // namespace rdmarpc::cmd
