#include "mgmt/metrics.h"

#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <limits>

#include "base/log.h"
#include "mgmt/admin_address.h"
#include "mgmt/statistics.h"
#include "rdmarpc/error.h"

namespace rdmarpc::mgmt {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

class Families {
 public:
  ClientMetric& add(MetricType type, const std::string& name, std::string help, Labels labels) {
    MetricFamily& family =
        families_.try_emplace(name, MetricFamily{"rdmarpc_" + name, std::move(help), type})
            .first->second;
    return family.metric.emplace_back(ClientMetric{.label = std::move(labels)});
  }

  void counter(const std::string& name, std::string help, uint64_t value, Labels labels = {}) {
    add(MetricType::Counter, name + "_total", std::move(help), std::move(labels)).counter.value =
        static_cast<double>(value);
  }

  void gauge(const std::string& name, std::string help, uint64_t value, Labels labels = {}) {
    add(MetricType::Gauge, name, std::move(help), std::move(labels)).gauge.value =
        static_cast<double>(value);
  }

  std::vector<MetricFamily> take() {
    std::vector<MetricFamily> result;
    result.reserve(families_.size());
    for (auto& [name, family] : families_) {
      result.push_back(std::move(family));
    }
    return result;
  }

 private:
  std::map<std::string, MetricFamily> families_;
};

void add_counts(const Counts& counts, Families& families) {
  constexpr std::string_view rejected = "rejected_";
  for (const auto& [name, value] : counts) {
    const std::string help = fmt::format("The server's {}; see rdmarpcctl(8).", name);
    if (name.starts_with(rejected)) {
      families.counter("rejected_connections", "Connection requests that were refused.", value,
                       {{"reason", name.substr(rejected.size())}});
    } else if (is_counter(name)) {
      families.counter(name, help, value);
    } else {
      const bool lacks_unit = name.starts_with("pool_") && !name.ends_with("_bytes");
      families.gauge(lacks_unit ? name + "_bytes" : name, help, value);
    }
  }
}

/// Keeps one bound for each doubling, from 1 us to 34 s.
ClientMetric::Histogram with_fewer_buckets(const LatencyHistogram& latency) {
  ClientMetric::Histogram histogram{.sample_sum = in_seconds(latency.total())};
  for (size_t bucket = 0; bucket < LatencyHistogram::bucket_count; ++bucket) {
    histogram.sample_count += latency.buckets()[bucket];
    const double bound = in_seconds(LatencyHistogram::upper_bound(bucket));
    if ((bucket + 1) % LatencyHistogram::buckets_per_doubling == 0 && bound < 60) {
      histogram.bucket.push_back({histogram.sample_count, bound});
    }
  }
  histogram.bucket.push_back({histogram.sample_count, std::numeric_limits<double>::infinity()});
  return histogram;
}

void add_procedures(const Tallies& procedures, Families& families) {
  for (const auto& [label, tally] : procedures) {
    const Labels labels{{"program", label.program},
                        {"version", label.version ? std::to_string(*label.version) : ""},
                        {"procedure", label.procedure}};
    families.counter("procedure_calls", "Calls that were answered.", tally.calls, labels);
    families.counter("procedure_errors", "Calls that were answered with an RPC error.",
                     tally.errors, labels);
    if (tally.calls != 0) {
      families
          .add(MetricType::Histogram, "procedure_latency_seconds",
               "From a call's arrival until its reply was handed to the transport.", labels)
          .histogram = with_fewer_buckets(tally.latency);
    }
  }
}

void add_operations(const OperationTallies& operations, Families& families) {
  for (const auto& [name, tally] : operations) {
    const Labels labels{{"operation", name}};
    families.counter("nfs4_operation_calls", "Operations of NFSv4 COMPOUNDs that were answered.",
                     tally.calls, labels);
    families.counter("nfs4_operation_errors", "Operations of NFSv4 COMPOUNDs that failed.",
                     tally.errors, labels);
    families
        .add(MetricType::Histogram, "nfs4_operation_latency_seconds",
             "An operation's own part of its COMPOUND's time.", labels)
        .histogram = with_fewer_buckets(tally.latency);
  }
}

void add_transports(const svc::Inspector& inspector, Families& families) {
  struct Use {
    uint64_t listeners = 0;
    uint64_t connections = 0;
    uint64_t calls = 0;
  };
  std::map<std::string, Use> uses{{"rdma", {}}, {"rdma+tcp", {}}, {"tcp", {}}};
  for (const svc::ListenerReport& listener : inspector.listeners()) {
    uses[listener.url.scheme].listeners += listener.waiting_for.empty() ? 1 : 0;
  }
  for (const svc::ConnectionReport& connection : inspector.connections()) {
    ++uses[connection.scheme].connections;
    uses[connection.scheme].calls += connection.calls_in_flight;
  }
  for (const auto& [scheme, use] : uses) {
    const Labels labels{{"transport", escaped(scheme)}};
    families.gauge("listeners", "Listeners that are listening.", use.listeners, labels);
    families.gauge("connections", "Open connections.", use.connections, labels);
    families.gauge("calls_in_flight", "Calls in flight.", use.calls, labels);
  }
}

void add_stuck_domains(const svc::Inspector& inspector, Families& families) {
  for (const svc::StuckDomain& stuck : inspector.stuck_domains()) {
    families.gauge("stuck_seconds", "How long stuck storage has left a call unanswered.",
                   (Clock::now() - stuck.since) / std::chrono::seconds(1),
                   {{"storage", escaped(stuck.storage)}});
  }
}

void add_exports(std::vector<fs::ExportTraffic> exports, Families& families) {
  for (fs::ExportTraffic& each : exports) {
    const std::string path = escaped(each.path);
    const Labels labels{{"export", path}};
    families.counter("export_calls", "NFS calls that were answered.", each.calls, labels);
    families.counter("export_read_bytes", "File data that was read.", each.read_bytes, labels);
    families.counter("export_written_bytes", "File data that was written.", each.written_bytes,
                     labels);
    // An alert on a rise would miss the first error if its series began only then.
    for (const char* status : {"IO", "NOSPC", "DQUOT"}) {
      each.errors.try_emplace(status, 0);
    }
    for (const auto& [status, count] : each.errors) {
      families.counter("export_errors", "NFS calls that failed.", count,
                       {{"export", path}, {"status", status}});
    }
    families
        .add(MetricType::Histogram, "export_latency_seconds",
             "From when an NFS call had arrived whole until it was answered.", labels)
        .histogram = with_fewer_buckets(each.latency);
  }
}

void add_upstreams(const std::vector<UpstreamEntry>& upstreams, Families& families) {
  for (const UpstreamEntry& each : upstreams) {
    const Labels labels{{"upstream", escaped(each.url)}};
    families.gauge("upstream_down", "1 from a failure until the next success.",
                   each.state == "down" ? 1 : 0, labels);
    for (const auto& [name, kind, value, help] : each.statistics) {
      if (kind == Statistic::Kind::counter) {
        families.counter("upstream_" + name, help, value, labels);
      } else {
        families.gauge("upstream_" + name, help, value, labels);
      }
    }
    families
        .add(MetricType::Histogram, "upstream_latency_seconds",
             "From forwarding a call until its whole reply had come.", labels)
        .histogram = with_fewer_buckets(each.latency);
  }
}

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(Controller& controller)
      : controller_(controller), server_(controller.server()) {}

  std::vector<MetricFamily> Collect() const override {
    Families families;
    bool stalled = false;
    // The HTTP server, which calls this, is written in C, so no exception may escape.
    try {
      add_counts(server_.counters(), families);
      add_stuck_domains(svc::Inspector(server_), families);
      add_exports(controller_.export_traffic(), families);
      add_operations(tally_operations(controller_), families);
      add_upstreams(controller_.upstreams(), families);
      add_procedures(tally_procedures(server_), families);
      add_transports(svc::Inspector(server_), families);
    } catch (const std::exception& error) {
      log(LogLevel::debug, "metrics are incomplete: {}", error.what());
      stalled = true;
    }
    families.gauge("stalled", "1 if a shard did not answer, so that some metrics are missing.",
                   stalled ? 1 : 0);
    families.gauge("build_info", "The version of rdmarpc.", 1, {{"version", RDMARPC_VERSION}});
    return families.take();
  }

 private:
  Controller& controller_;
  Server& server_;
};

}  // namespace

MetricsEndpoint::MetricsEndpoint(Controller& controller, const std::string& host_port)
    : collector_(std::make_shared<Collector>(controller)) {
  const Address address = bindable_address(host_port, "metrics");
  try {
    // A client that says nothing holds a thread until the timeout.
    exposer_ = std::make_unique<prometheus::Exposer>(std::vector<std::string>{
        "listening_ports", address.to_string(), "num_threads", "4", "request_timeout_ms", "5000"});
  } catch (const std::exception& error) {
    throw Error(fmt::format("cannot serve metrics on {}: {}", address.to_string(), error.what()));
  }
  exposer_->RegisterCollectable(collector_);
  const auto port = static_cast<uint16_t>(exposer_->GetListeningPorts().at(0));
  url_ = fmt::format("http://{}/metrics", address.with_port(port).to_string());
}

MetricsEndpoint::~MetricsEndpoint() = default;

}  // namespace rdmarpc::mgmt
