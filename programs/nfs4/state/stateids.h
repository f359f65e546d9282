// The opens, lock owners and delegations of one client, by their stateids. The Client's mutex
// guards this table. The table only records state: the tables in fs/state/ decide what conflicts.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "fs/exports/file_hold.h"
#include "fs/exports/handle.h"
#include "fs/state/delegations.h"
#include "fs/state/lock_types.h"
#include "programs/nfs4/protocol/types.h"

namespace rdmarpc::nfs4 {

/// One client's opens, locks and delegation of a file share one OpenFile.
struct OpenFile {
  fs::LockedFile name;
  fs::Handle handle;
  uint64_t fsid = 0;
  fs::FileId id;
  fs::Delegations::File delegation_key;
  std::shared_ptr<fs::FileHold> hold;
};

struct State {
  enum class Kind { open, lock, delegation };

  Kind kind = Kind::open;
  std::shared_ptr<const OpenFile> file{};
  /// The owner comes from owner_key(), and is empty for a delegation.
  std::string owner{};
  Stateid id{};

  // Only an open uses `share` and `locks`, which has the numbers of its lock stateids.
  fs::Share share{};
  std::set<uint64_t> locks{};

  // Only a lock stateid uses `open` and `owner_name`. CB_NOTIFY_LOCK needs the owner's full name.
  uint64_t open = 0;
  std::string owner_name{};

  bool is_revoked = false;
  /// The server counts its lock owners and delegations by this pointer's use_count().
  std::shared_ptr<void> charge{};

  /// Increments the stateid's sequence after a change. The sequence 0 means "the latest", so it is
  /// skipped.
  Stateid advance() {
    id.sequence = id.sequence == UINT32_MAX ? 1 : id.sequence + 1;
    return id;
  }
};

/// Shortens the name of an open owner or a lock owner, which may have 1 KiB.
std::string owner_key(const std::string& name);

class Stateids {
 public:
  /// The stateids of another client, or of an earlier start, have another `client_tag`.
  explicit Stateids(uint32_t client_tag) : client_tag_(client_tag) {}

  bool empty() const { return states_.empty(); }
  size_t count(State::Kind kind) const { return counts_.at(static_cast<size_t>(kind)); }
  const std::unordered_map<uint64_t, State>& all() const { return states_; }

  /// `state` is set if the result is Stat::ok or Stat::deleg_revoked.
  Stat find(const Stateid& id, State*& state);
  State* find(uint64_t number);
  /// For a lock owner, `open` is the number of the open that it locks through.
  State* find(State::Kind kind, const std::string& file_key, const std::string& owner,
              uint64_t open = 0);
  /// The number of opens through which a lock owner has a stateid for the file.
  size_t count_of_lock_owner(const std::string& file_key, const std::string& owner) const;
  /// Null if the client has no state of the file.
  std::shared_ptr<const OpenFile> file_of(const std::string& file_key) const;

  /// Gives the state its stateid, with the sequence 0.
  State& add(State state);
  /// An open must have no locks left.
  State take(uint64_t number);

 private:
  /// The views are into the State, which never moves.
  using Key = std::tuple<std::string_view, State::Kind, std::string_view, uint64_t>;

  static Key key_of(const State& state) {
    return {state.file->name.key, state.kind, state.owner, state.open};
  }

  uint32_t client_tag_;
  uint64_t next_number_ = 1;
  std::unordered_map<uint64_t, State> states_;
  std::map<Key, State*> by_key_;
  std::array<size_t, 3> counts_{};
};

}  // namespace rdmarpc::nfs4
