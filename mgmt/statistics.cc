#include "mgmt/statistics.h"

#include <algorithm>

#include "base/log.h"
#include "runtime/counters.h"

namespace rdmarpc::mgmt {
namespace {

void subtract(fs::ExportTraffic& traffic, const fs::ExportTraffic& earlier) {
  traffic.calls -= earlier.calls;
  traffic.read_bytes -= earlier.read_bytes;
  traffic.written_bytes -= earlier.written_bytes;
  for (const auto& [status, count] : earlier.errors) {
    traffic.errors[status] -= count;
    if (traffic.errors[status] == 0) {
      traffic.errors.erase(status);
    }
  }
  traffic.latency -= earlier.latency;
}

template <class Label>
void subtract(std::map<Label, Tally>& tallies, const std::map<Label, Tally>& earlier) {
  for (auto& [label, tally] : tallies) {
    if (const auto found = earlier.find(label); found != earlier.end()) {
      tally -= found->second;
    }
  }
}

}  // namespace

ProcedureLabel::ProcedureLabel(const svc::ProcedureName& name)
    : program(escaped(name.program_name)), version(name.version), procedure(escaped(name.name)) {
  if (program.empty()) {
    program = name.program ? std::to_string(*name.program) : "other";
  }
}

Tally& Tally::operator+=(const Tally& other) {
  calls += other.calls;
  errors += other.errors;
  latency += other.latency;
  return *this;
}

Tally& Tally::operator-=(const Tally& other) {
  calls -= other.calls;
  errors -= other.errors;
  latency -= other.latency;
  return *this;
}

double Tally::mean_us() const {
  const std::chrono::duration<double, std::micro> total = latency.total();
  return calls == 0 ? 0 : total.count() / static_cast<double>(calls);
}

bool is_counter(std::string_view name) { return std::ranges::count(counter_names, name) != 0; }

Tallies tally_procedures(Server& server) {
  Tallies tallies;
  // Several reports may have one label, as when a program is replaced.
  for (const svc::ProcedureReport& report : svc::Inspector(server).procedures()) {
    tallies[ProcedureLabel(report.name)] += {report.calls, report.errors, report.latency};
  }
  return tallies;
}

OperationTallies tally_operations(Controller& controller) {
  OperationTallies tallies;
  for (const nfs4::OperationReport& report : controller.version4_operations()) {
    tallies[std::string(report.name)] += {report.calls, report.errors, report.latency};
  }
  return tallies;
}

Snapshot Snapshot::of(Controller& controller) {
  Tallies procedures = tally_procedures(controller.server());
  return {.counts = controller.server().counters(),
          .procedures = std::move(procedures),
          .exports = controller.export_traffic(),
          .operations = tally_operations(controller)};
}

Snapshot Snapshot::since(const Snapshot& earlier) const {
  Snapshot difference = *this;
  difference.time -= earlier.time;
  for (const auto& [name, count] : earlier.counts) {
    if (is_counter(name)) {
      difference.counts[name] -= count;
    }
  }
  subtract(difference.procedures, earlier.procedures);
  subtract(difference.operations, earlier.operations);
  std::map<uint64_t, const fs::ExportTraffic*> by_id;
  for (const fs::ExportTraffic& before : earlier.exports) {
    by_id[before.id] = &before;
  }
  for (fs::ExportTraffic& traffic : difference.exports) {
    if (const fs::ExportTraffic* const before = by_id[traffic.id]) {
      subtract(traffic, *before);
    }
  }
  return difference;
}

}  // namespace rdmarpc::mgmt
