// Counts the operations within COMPOUNDs. Any thread may use it. Threads count in separate stripes,
// so that they seldom contend for a mutex.
#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "base/histogram.h"

namespace rdmarpc::nfs4 {

struct OperationReport {
  uint32_t number = 0;
  std::string_view name{};
  uint64_t calls = 0;
  /// Statuses that healthy clients get routinely, such as NOENT, do not count.
  uint64_t errors = 0;
  LatencyHistogram latency{};
};

class OperationCounts {
 public:
  struct Sample {
    uint32_t number = 0;
    std::string_view name;
    bool is_error = false;
    std::chrono::nanoseconds time{};
  };

  void add(std::span<const Sample> samples);
  /// Gives the operations that have been called, in the order of their numbers.
  std::vector<OperationReport> report() const;

 private:
  struct alignas(64) Stripe {
    mutable std::mutex mutex;
    std::map<uint32_t, OperationReport> by_number;
  };

  std::array<Stripe, 16> stripes_;
};

}  // namespace rdmarpc::nfs4
