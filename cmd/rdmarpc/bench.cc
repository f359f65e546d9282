#include <csignal>
#include <memory>

#include "base/log.h"
#include "cmd/common/process.h"
#include "cmd/rdmarpc/commands.h"
#include "cmd/rdmarpc/load.h"

namespace rdmarpc::cmd {
namespace {

constexpr uint32_t largest_bench_size = 64U << 20;

struct Bench {
  std::vector<Target> targets;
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

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const auto code = static_cast<unsigned char>(c);
    quoted += code < 0x20 || c == '"' || c == '\\' ? fmt::format("\\u{:04x}", unsigned{code})
                                                   : std::string(1, c);
  }
  return quoted + '"';
}

std::string paths_as_json(const std::vector<PathStatus>& paths) {
  std::string items;
  for (const PathStatus& each : paths) {
    items += fmt::format(
        R"({}{{"url": {}, "source": {}, "priority": {}, "up": {}, "calls": {}, "resends": {}, )"
        R"("failures": {}, "last_error": {}}})",
        items.empty() ? "" : ", ", json_string(each.path.url),
        each.path.source ? json_string(each.path.source->host()) : "null", priority_of(each.path),
        each.connections_up != 0, each.calls, each.resends, each.failures,
        each.last_error.empty() ? "null" : json_string(each.last_error));
  }
  return items.empty() ? "" : fmt::format(R"(, "paths": [{}])", items);
}

std::string paths_as_text(const std::vector<PathStatus>& paths) {
  std::string text;
  for (const PathStatus& each : paths) {
    const bool up = each.connections_up != 0;
    text += fmt::format("  path     {}: {}, priority {}, {} calls, {} resends, {} failures{}\n",
                        path_name(each.path), up ? "up" : "down", priority_of(each.path),
                        each.calls, each.resends, each.failures,
                        up && each.failures == 0 ? "" : " (" + last_failure(each) + ")");
  }
  return text;
}

std::string report(const Bench& bench, const std::string& server, const Measurement& result) {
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
                       R"("latency_us": {{"p50": {:.2f}, "p99": {:.2f}, "max": {:.2f}}}{}}})"
                       "\n",
                       operation, load.size, load.depth, load.connections, load.verify,
                       result.elapsed.count(), result.latency.count(), result.errors, rate,
                       rate * load.size, p50, p99, max, paths_as_json(result.paths));
  }
  if (result.latency.count() == 0) {
    return "";
  }
  const bool has_data = load.operation != Operation::null;
  return fmt::format(
      "{}{}{} on {}, depth {}, {} connection{}, {:.1f} s\n"
      "  rate     {:.0f} calls/s{}\n"
      "  latency  p50 {:.1f} us, p99 {:.1f} us, max {:.1f} us\n"
      "  calls    {}, with {} errors\n{}",
      has_data && load.verify ? "verified " : "", operation,
      has_data ? " of " + size_text(load.size) : "", server, load.depth, load.connections,
      load.connections == 1 ? "" : "s", result.elapsed.count(), rate,
      has_data ? fmt::format(", {:.1f} MiB/s", rate * load.size / (1 << 20)) : "", p50, p99, max,
      result.latency.count(), result.errors, paths_as_text(result.paths));
}

std::atomic<bool> bench_interrupted = false;

/// SIGINT ends the run with its results. A second one does not wait for the calls in flight.
void stop_on_interrupt(Load& load) {
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_handler != SIG_IGN) {
    action.sa_handler = [](int) { bench_interrupted = true; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, nullptr);
    load.stop = &bench_interrupted;
  }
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
  stop_on_interrupt(load);

  ClientSettings& client = bench.client;
  const std::vector<Path> paths = paths_of(bench.targets, client);
  client.options.source = paths[0].source;
  client.session.transport = client.options.transport;
  const bool single = paths.size() == 1;
  const Measurement result = single ? run_load(load, paths[0].url, client.options, client.timeout)
                                    : run_load(load, paths, client.session, client.timeout);
  const std::string server = single ? paths[0].url : fmt::format("{} paths", paths.size());
  print(report(bench, server, result));
  if (result.errors != 0) {
    throw Error(fmt::format("{}: {}", server, result.first_error));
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
          setting("verify", load.verify, "Check the data of every call, not one in 128"),
          setting("json", bench->json, "Print the results as JSON"),
      }};
  return with_client_settings(
      {.name = "bench",
       .summary = "Measure latency and throughput with the echo program",
       .operands = {repeatable("URL", bench->targets, Parsed{"URL"},
                               "rdma://, rdma+tcp:// or tcp://HOST[:PORT]")},
       .options = {options, session_settings(bench->client)},
       .run = [bench] { return run_bench(*bench); }},
      bench->client);
}

}  // namespace rdmarpc::cmd
