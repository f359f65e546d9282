#include "mgmt/statistics.h"

#include <numeric>

#include "base/log.h"
#include "runtime/counters.h"

namespace rdmarpc::mgmt {
namespace {

using Histogram = svc::LatencyHistogram;

double microseconds(std::chrono::nanoseconds duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

template <class Operation>
Tally& combine(Tally& tally, const Tally& other, Operation operation) {
  tally.calls = operation(tally.calls, other.calls);
  tally.errors = operation(tally.errors, other.errors);
  tally.latency.total = operation(tally.latency.total, other.latency.total);
  std::ranges::transform(tally.latency.buckets, other.latency.buckets,
                         tally.latency.buckets.begin(), operation);
  return tally;
}

}  // namespace

ProcedureLabel::ProcedureLabel(const svc::ProcedureName& name)
    : program(escaped(name.program_name)), version(name.version), procedure(escaped(name.name)) {
  if (program.empty()) {
    program = name.program ? std::to_string(*name.program) : "other";
  }
}

Tally& Tally::operator+=(const Tally& other) { return combine(*this, other, std::plus()); }
Tally& Tally::operator-=(const Tally& other) { return combine(*this, other, std::minus()); }

double Tally::mean_us() const {
  return calls == 0 ? 0 : microseconds(latency.total) / static_cast<double>(calls);
}

double Tally::percentile_us(double percent) const {
  const uint64_t count = std::reduce(latency.buckets.begin(), latency.buckets.end());
  double rank = static_cast<double>(count) * percent / 100;
  double lower = 0;
  for (size_t bucket = 0; bucket < Histogram::bucket_count; ++bucket) {
    const auto held = static_cast<double>(latency.buckets[bucket]);
    const double upper = microseconds(Histogram::upper_bound(bucket));
    if (held > 0 && rank <= held) {
      return lower + (upper - lower) * rank / held;
    }
    rank -= held;
    lower = upper;
  }
  return 0;
}

bool is_counter(std::string_view name) { return std::ranges::count(counter_names, name) != 0; }

Tallies tally_procedures(Server& server) {
  Tallies tallies;
  // Several may have one label, as when a program is replaced.
  for (const svc::ProcedureReport& report : svc::Inspector(server).procedures()) {
    tallies[ProcedureLabel(report.name)] += {report.calls, report.errors, report.latency};
  }
  return tallies;
}

Snapshot Snapshot::of(Server& server) {
  Tallies procedures = tally_procedures(server);
  return {.counts = server.counters(), .procedures = std::move(procedures)};
}

Snapshot Snapshot::since(const Snapshot& earlier) const {
  Snapshot difference = *this;
  difference.time -= earlier.time;
  for (const auto& [name, count] : earlier.counts) {
    if (is_counter(name)) {
      difference.counts[name] -= count;
    }
  }
  for (auto& [label, tally] : difference.procedures) {
    if (const auto found = earlier.procedures.find(label); found != earlier.procedures.end()) {
      tally -= found->second;
    }
  }
  return difference;
}

}  // namespace rdmarpc::mgmt
