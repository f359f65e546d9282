// A server's counts at one moment. The server's own never go back: a reset and a rate are both the
// difference of two snapshots.
#pragma once

#include <chrono>
#include <compare>
#include <map>
#include <string>

#include "svc/inspection/inspector.h"

namespace rdmarpc::mgmt {

inline double in_seconds(std::chrono::duration<double> duration) { return duration.count(); }

/// Printable names, or numbers where there are none.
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

  /// Both are 0 if there were no calls.
  double mean_us() const;
  double percentile_us(double percent) const;

  uint64_t calls = 0;
  uint64_t errors = 0;
  svc::LatencyHistogram latency;
};

using Counts = std::map<std::string, uint64_t>;
using Tallies = std::map<ProcedureLabel, Tally>;

/// Of Server::counters(), those that only rise.
bool is_counter(std::string_view name);

/// Throws Error if a shard does not answer.
Tallies tally_procedures(Server& server);

struct Snapshot {
  /// Throws Error if a shard does not answer.
  static Snapshot of(Server& server);

  /// What was added after `earlier`. Gauges stay as they are.
  Snapshot since(const Snapshot& earlier) const;

  /// On the steady clock, or the length of a difference.
  std::chrono::duration<double> time = std::chrono::steady_clock::now().time_since_epoch();
  Counts counts{};
  Tallies procedures{};
};

}  // namespace rdmarpc::mgmt
