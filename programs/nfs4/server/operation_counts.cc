#include "programs/nfs4/server/operation_counts.h"

#include <atomic>

namespace rdmarpc::nfs4 {

void OperationCounts::add(std::span<const Sample> samples) {
  static std::atomic<size_t> threads{0};
  static thread_local const size_t own = threads++;
  Stripe& stripe = stripes_[own % stripes_.size()];
  const std::lock_guard lock(stripe.mutex);
  for (const Sample& sample : samples) {
    OperationReport& counts = stripe.by_number[sample.number];
    counts.name = sample.name;
    ++counts.calls;
    counts.errors += sample.is_error ? 1 : 0;
    counts.latency.add(sample.time);
  }
}

std::vector<OperationReport> OperationCounts::report() const {
  std::map<uint32_t, OperationReport> totals;
  for (const Stripe& stripe : stripes_) {
    const std::lock_guard lock(stripe.mutex);
    for (const auto& [number, counts] : stripe.by_number) {
      OperationReport& total = totals[number];
      total.number = number;
      total.name = counts.name;
      total.calls += counts.calls;
      total.errors += counts.errors;
      total.latency += counts.latency;
    }
  }
  std::vector<OperationReport> reports;
  reports.reserve(totals.size());
  for (const auto& [number, total] : totals) {
    reports.push_back(total);
  }
  return reports;
}

}  // namespace rdmarpc::nfs4
