// What the state directory remembers of version 4 clients. docs/internals/nfs4.md has the format.
#pragma once

#include "programs/nfs4/state/client.h"

namespace rdmarpc::nfs4 {

class Records {
 public:
  /// Notes the clients that may reclaim. `state` must outlive this.
  explicit Records(fs::LockState& state);

  bool has_earlier_clients() const { return !earlier_.empty(); }
  /// Whether clients of NLM had records at the start.
  bool has_other_protocols() const { return has_other_protocols_; }

  /// Gives a new client its record from before the restart, if it has one. If the client has
  /// restarted too, the grace period stops waiting for its old record. It does not block.
  void adopt_earlier(Client& client) const;
  /// Writes a client's record, which must be there before its first open. It blocks, and returns
  /// false if there are too many records.
  bool write(Client& client) const;

 private:
  fs::LockState& state_;
  /// The key is the part of a name that stays the same when the client restarts.
  std::multimap<std::string, fs::ClientId> earlier_;
  bool has_other_protocols_ = false;
};

}  // namespace rdmarpc::nfs4
