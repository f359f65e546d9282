#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rdmarpc/program.h"

namespace rdmarpc::svc {

/// Statistics are kept for each ProcedureName. All calls that are not served or that a catch-all
/// takes share a single entry, so that peers cannot make the set grow.
struct ProcedureName {
  /// These are absent where several procedures share the entry.
  std::optional<uint32_t> program;
  std::optional<uint32_t> version;
  std::optional<uint32_t> procedure;
  std::string program_name;
  /// The procedure's name, its number if it has none, or "other".
  std::string name;
};

/// Whether its calls wait for nothing but their storage, and so should not wait long.
inline bool waits_for_storage(const RawProcedure& procedure) {
  return procedure.storage_domain && !procedure.may_long_poll;
}

/// Shards share one ProgramTable, which never changes. A change makes a copy, and each shard
/// switches over.
class ProgramTable {
 public:
  /// A procedure, or the error for a call to it.
  struct Match {
    const RawProcedure* procedure = nullptr;
    /// Indexes names(), and means the same in every later table.
    uint32_t procedure_index = 0;
    AcceptStat error = AcceptStat::success;
    uint32_t low = 0;
    uint32_t high = 0;
  };

  void add(Program program);
  void remove(uint32_t program, uint32_t version);
  void set_catch_all(std::optional<RawProcedure> procedure);

  Match find(uint32_t program, uint32_t version, uint32_t procedure) const {
    for (const DirectTable& list : direct_tables_) {
      if (list.key == key(program, version) && procedure < list.matches.size()) {
        return list.matches[procedure];
      }
    }
    return search(program, version, procedure);
  }
  /// The error for a version that was not added, were there no catch-all.
  Match refusal(uint32_t program) const;

  bool expects_probes_of(uint32_t program) const;

  void notify_session_handlers(const PeerSession& session, SessionEvent event) const;

  const std::vector<ProcedureName>& names() const { return names_; }
  /// For each procedure index, the procedure that is served now, or null.
  std::vector<const RawProcedure*> procedures() const;

 private:
  struct Entry {
    std::shared_ptr<const Program> program;
    std::map<uint32_t, Match> procedures;
    Match otherwise;
  };

  /// What search() gives for the low procedure numbers of one program.
  struct DirectTable {
    uint64_t key = 0;
    std::array<Match, 32> matches{};
  };

  static uint64_t key(uint32_t program, uint32_t version) {
    return uint64_t{program} << 32 | version;
  }

  Match search(uint32_t program, uint32_t version, uint32_t procedure) const;
  void make_direct_tables();
  Match assign_slot(const Program& program, std::optional<uint32_t> number,
                    const RawProcedure& procedure);

  std::map<uint64_t, Entry> programs_;
  std::vector<DirectTable> direct_tables_;
  std::shared_ptr<const RawProcedure> catch_all_;
  std::vector<ProcedureName> names_{{.program_name = "other", .name = "other"}};
};

}  // namespace rdmarpc::svc
