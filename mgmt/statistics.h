// A server's counts at one moment. The server's counters never decrease: a reset and a rate are
// both the difference of two snapshots.
#pragma once

#include <chrono>
#include <compare>
#include <map>
#include <string>

#include "mgmt/controller.h"
#include "svc/inspection/inspector.h"

namespace rdmarpc::mgmt {

inline double in_seconds(std::chrono::duration<double> duration) { return duration.count(); }

/// Names a procedure in printable text, with numbers where the program has no names.
struct ProcedureLabel {
  explicit ProcedureLabel(const svc::ProcedureName& name);
  auto operator<=>(const ProcedureLabel&) const = default;

  std::string program;
  std::optional<uint32_t> version;
  std::string procedure;
};

struct Tally {
  Tally& operator+=(const Tally& other);
  Tally& operator-=(const Tally& other);

  /// Returns 0 if there were no calls.
  double mean_us() const;

  uint64_t calls = 0;
  uint64_t errors = 0;
  LatencyHistogram latency;
};

using Counts = std::map<std::string, uint64_t>;
using Tallies = std::map<ProcedureLabel, Tally>;
/// The key is the name of an operation of NFS version 4.
using OperationTallies = std::map<std::string, Tally>;

/// Says whether this entry of Server::counters() only ever rises.
bool is_counter(std::string_view name);

/// Throws Error if a shard does not answer.
Tallies tally_procedures(Server& server);
OperationTallies tally_operations(Controller& controller);

struct Snapshot {
  /// Throws Error if a shard does not answer.
  static Snapshot of(Controller& controller);

  /// Returns what was added after `earlier`. Gauges stay as they are.
  Snapshot since(const Snapshot& earlier) const;

  /// A snapshot has the steady clock's reading here, and the result of since() has the time that
  /// passed.
  std::chrono::duration<double> time = std::chrono::steady_clock::now().time_since_epoch();
  Counts counts{};
  Tallies procedures{};
  std::vector<fs::ExportTraffic> exports{};
  OperationTallies operations{};
};

}  // namespace rdmarpc::mgmt
