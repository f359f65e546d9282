#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/loop.h"

namespace rdmarpc::svc {

/// A storage domain that has left a call unanswered for the stuck timeout.
struct StuckDomain {
  /// This and `file` are as the call's procedure describes it.
  std::string storage;
  std::string file;
  std::string procedure;
  /// When that call arrived.
  TimePoint since;

  std::string text(TimePoint now) const;
};

/// What all shards have found stuck. It logs each domain once when it becomes stuck, and once when
/// it recovers. Any thread may use it.
class StuckDomains {
 public:
  using Findings = std::map<uint64_t, StuckDomain>;

  /// Replaces what this shard found before.
  void update(unsigned shard, Findings findings, TimePoint now);
  std::vector<StuckDomain> list() const;

 private:
  mutable std::mutex mutex_;
  std::map<unsigned, Findings> by_shard_;
  Findings all_;
};

}  // namespace rdmarpc::svc
