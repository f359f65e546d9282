#pragma once

#include <vector>

#include "svc/calls/call_state.h"

namespace rdmarpc::svc {

/// A copy of an RPC reply with its bulk pieces marked, so that it can be placed in whatever chunks
/// a retransmission offers. Meant to be reused: it keeps its memory.
class StoredReply {
 public:
  /// The memory that store() would need.
  static size_t cost_of(const CallState& call);

  void store(const CallState& call);
  /// Copies the reply into the duplicate's own space, after which this object may be destroyed.
  void load(CallState& duplicate) const;
  /// Sends what load() left in the duplicate.
  static void answer(CallState& duplicate);

  xprt::Exchange::Outcome outcome() const { return outcome_; }
  const std::vector<xdr::Piece>& pieces() const { return pieces_; }
  /// The reply space that load() takes.
  size_t space_needed() const;
  size_t cost() const { return bytes_.capacity() + pieces_.capacity() * sizeof(xdr::Piece); }

 private:
  xprt::Exchange::Outcome outcome_{};
  bool failed_ = false;
  std::vector<std::byte> bytes_;
  std::vector<xdr::Piece> pieces_;  // They view `bytes_`, which a move leaves in place.
};

}  // namespace rdmarpc::svc
