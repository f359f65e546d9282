#include <memory>

#include "base/log.h"
#include "cmd/common/process.h"
#include "cmd/rdmarpc/commands.h"
#include "cmd/rdmarpc/load.h"

namespace rdmarpc::cmd {
namespace {

constexpr uint32_t largest_bench_size = 64U << 20;

struct Bench {
  Url url;
  Load load;
  bool json = false;
  ClientSettings client;
};

/// A duration whose unit may be left out.
struct Seconds : Duration {
  static void parse(std::string_view text, std::chrono::microseconds& value) {
    const bool bare = !text.empty() && text.find_first_not_of("0123456789.") == text.npos;
    Duration::parse(fmt::format("{}{}", text, bare ? "s" : ""), value);
  }
};

Choice operations() { return {"null|read|write"}; }

std::string report(const Bench& bench, const Measurement& result) {
  const Load& load = bench.load;
  const double rate = static_cast<double>(result.latency.count()) / result.elapsed.count();
  const double p50 = result.latency.percentile_us(50);
  const double p99 = result.latency.percentile_us(99);
  const double max = result.latency.percentile_us(100);
  const std::string operation = operations().print(load.operation);
  if (bench.json) {
    return fmt::format(R"({{"op": "{}", "size": {}, "depth": {}, "connections": {}, "verify": {}, )"
                       R"("seconds": {:.6f}, "calls": {}, "errors": {}, )"
                       R"("calls_per_second": {:.3f}, "bytes_per_second": {:.0f}, )"
                       R"("latency_us": {{"p50": {:.2f}, "p99": {:.2f}, "max": {:.2f}}}}})"
                       "\n",
                       operation, load.size, load.depth, load.connections, load.verify,
                       result.elapsed.count(), result.latency.count(), result.errors, rate,
                       rate * load.size, p50, p99, max);
  }
  if (result.latency.count() == 0) {
    return "";
  }
  const bool has_data = load.operation != Operation::null;
  return fmt::format(
      "{}{}{} on {}, depth {}, {} connection{}, {:.1f} s\n"
      "  rate     {:.0f} calls/s{}\n"
      "  latency  p50 {:.1f} us, p99 {:.1f} us, max {:.1f} us\n"
      "  calls    {}, with {} errors\n",
      has_data && load.verify ? "verified " : "", operation,
      has_data ? " of " + size_text(load.size) : "", bench.url.to_string(), load.depth,
      load.connections, load.connections == 1 ? "" : "s", result.elapsed.count(), rate,
      has_data ? fmt::format(", {:.1f} MiB/s", rate * load.size / (1 << 20)) : "", p50, p99, max,
      result.latency.count(), result.errors);
}

ExitStatus run_bench(Bench& bench) {
  Load& load = bench.load;
  if (load.operation == Operation::null) {
    load.size = 0;
  }
  if (load.size > largest_bench_size) {
    throw InvalidArgument(fmt::format("--size: no call carries that much; the most is {}",
                                      print_size(largest_bench_size)));
  }
  size_t& max_payload = bench.client.options.transport.max_payload;
  max_payload = std::max<size_t>(max_payload, load.size);
  bench.url.path.clear();

  const std::string url = bench.url.to_string();
  const Measurement result = run_load(load, url, bench.client.options, bench.client.timeout);
  print(report(bench, result));
  if (result.errors != 0) {
    throw Error(fmt::format("{}: {}", url, result.first_error));
  }
  return exit_success;
}

}  // namespace

Command bench_command() {
  const auto bench = std::make_shared<Bench>();
  Load& load = bench->load;
  const SettingGroup options{
      "Options",
      {
          setting("op", load.operation, operations(), "What each call does"),
          setting("size", load.size, Size{}, "Data in each read or write"),
          setting("depth", load.depth, Number{.min = 1, .max = 4096},
                  "Calls in flight on each connection"),
          setting("connections", load.connections, Number{.min = 1, .max = 16384},
                  "Connections, each with a thread"),
          setting("seconds", load.duration, Seconds{{"S"}}, "How long to run"),
          setting("verify", load.verify, "Check every byte that is moved"),
          setting("json", bench->json, "Print the results as JSON"),
      }};
  return with_client_settings({.name = "bench",
                               .summary = "Measure latency and throughput with the echo program",
                               .operands = {setting("URL", bench->url, Parsed{"URL"},
                                                    "rdma://, rdma+tcp:// or tcp://HOST[:PORT]")},
                               .options = {options},
                               .run = [bench] { return run_bench(*bench); }},
                              bench->client);
}

}  // namespace rdmarpc::cmd
