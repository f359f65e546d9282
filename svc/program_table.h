#pragma once

#include <map>
#include <memory>

#include "rdmarpc/program.h"

namespace rdmarpc::svc {

/// Shards share one that never changes. A change makes a copy, and each shard switches over.
class ProgramTable {
 public:
  /// A procedure, or the error for a call to it.
  struct Match {
    const RawProcedure* procedure = nullptr;
    AcceptStat error = AcceptStat::success;
    uint32_t low = 0;
    uint32_t high = 0;
  };

  void add(Program program);
  void remove(uint32_t program, uint32_t version) { programs_.erase(key(program, version)); }
  void set_catch_all(std::optional<RawProcedure> procedure);

  Match find(uint32_t program, uint32_t version, uint32_t procedure) const;

 private:
  static uint64_t key(uint32_t program, uint32_t version) {
    return uint64_t{program} << 32 | version;
  }

  std::map<uint64_t, std::shared_ptr<const Program>> programs_;
  std::shared_ptr<const RawProcedure> catch_all_;
};

}  // namespace rdmarpc::svc
