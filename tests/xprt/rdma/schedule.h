#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace rdmarpc::sim {

struct Verdict {
  /// What went wrong, one to a line. Empty if nothing did.
  std::string violations;
  /// How often things happened, by name. The same seed gives the same figures.
  std::map<std::string, uint64_t> tally;
};

/// Runs a real server and real clients through the configuration, calls, faults and order of
/// events that `seed` picks.
Verdict run_schedule(uint64_t seed);

}  // namespace rdmarpc::sim
