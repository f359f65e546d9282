// Counts the calls to each export, and while somebody watches, those of each user and file. Any
// thread may use it. Threads count in separate stripes, so that they seldom contend for a lock.
#pragma once

#include <array>
#include <mutex>
#include <unordered_map>

#include "fs/activity/heavy_hitters.h"
#include "fs/activity/reports.h"
#include "fs/exports/exports.h"

namespace rdmarpc::fs {

class Activity : public std::enable_shared_from_this<Activity> {
 public:
  struct Operation {
    /// This is the uid that the caller acted as, or claimed if the call did not get so far.
    uint32_t uid = 0;
    size_t read_bytes = 0;
    size_t written_bytes = 0;
    /// This is empty for a success, and for an error that clients get in normal use.
    std::string_view error{};
    bool is_out_of_space = false;
    std::chrono::nanoseconds time{};
  };

  explicit Activity(std::shared_ptr<const ExportTable> exports) : exports_(std::move(exports)) {}

  void count(const Export& exported, const Handle& file, const Operation& operation);

  /// The totals of the exports that are being served.
  std::vector<ExportTraffic> traffic() const;
  /// Users and files are counted while the result lives. Each call of the result returns the
  /// `limit` busiest users and files since the previous call.
  std::function<Busiest()> watch(size_t limit);

 private:
  struct Interval {
    HeavyHitters<uint32_t> users;
    /// The key is a handle.
    HeavyHitters<std::string> files;
  };

  struct alignas(64) Stripe {
    mutable std::mutex mutex;
    std::unordered_map<uint64_t, ExportTraffic> by_export;
    std::map<uint64_t, Interval> by_watcher;
  };

  Busiest take_interval(uint64_t watcher, size_t limit);
  std::string path_of(const std::string& handle_bytes) const;

  const std::shared_ptr<const ExportTable> exports_;
  std::array<Stripe, 16> stripes_;
  std::atomic<uint64_t> watchers_made_{0};
  BoundedLog space_log_;
};

}  // namespace rdmarpc::fs
