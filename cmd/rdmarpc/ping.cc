#include <memory>

#include "base/log.h"
#include "cmd/common/process.h"
#include "cmd/rdmarpc/commands.h"
#include "cmd/rdmarpc/histogram.h"
#include "programs/echo/echo.h"

namespace rdmarpc::cmd {
namespace {

struct Ping {
  std::vector<Url> urls;
  unsigned count = 3;
  ClientSettings client{.timeout = std::chrono::seconds(10)};
};

void ping_one(const Ping& ping, const std::string& url) {
  const Client client(url, ping.client.options);
  Histogram times;
  bool has_echo = true;
  for (unsigned i = 0; i < ping.count; ++i) {
    const auto start = std::chrono::steady_clock::now();
    const auto result = client.call(echo::null, {}, {.timeout = ping.client.timeout});
    times.add(std::chrono::steady_clock::now() - start);
    // Any RPC server's refusal proves the path as well as our own server's answer does.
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

ExitStatus ping_all(const Ping& ping) {
  ExitStatus status = exit_success;
  for (Url url : ping.urls) {
    url.path.clear();
    try {
      ping_one(ping, url.to_string());
    } catch (const InvalidArgument&) {
      throw;
    } catch (const Error& error) {
      print_error(error.what());
      status = exit_failure;
    }
  }
  return status;
}

}  // namespace

Command ping_command() {
  const auto ping = std::make_shared<Ping>();
  return with_client_settings(
      {.name = "ping",
       .summary = "Check that each server answers, and time the round trip",
       .operands = {repeatable("URL", ping->urls, Parsed{"URL"},
                               "rdma://, rdma+tcp:// or tcp://HOST[:PORT]")},
       .options = {{"Options",
                    {setting("count", ping->count, Number{.min = 1}, "Calls to each server")}}},
       .run = [ping] { return ping_all(*ping); }},
      ping->client);
}

}  // namespace rdmarpc::cmd
