// An upper-layer binding (RFC 8267) says which parts of a forwarded call and its reply may be in
// chunks. A program without a binding has no such results, and nor has a body that RPCSEC_GSS has
// wrapped.
#pragma once

#include <vector>

#include "programs/gateway/compound.h"
#include "rdmarpc/call.h"

namespace rdmarpc::gateway {

/// Returns false if the call's Read chunks disagree with its XDR, as far as that is known here.
bool has_sound_chunks(const Call& call);

/// A ReplyCutter cuts replies into pieces for Call::reply_encoded(), and reuses its memory for the
/// next reply.
class ReplyCutter {
 public:
  /// `reply` is the whole RPC message that answers `call`, which offered so many Write chunks.
  Walk cut(const CallHeader& call, size_t write_chunks, Bytes reply);
  /// The pieces are valid after Walk::done, and point into the reply.
  std::span<const xdr::Piece> pieces() const { return pieces_; }

 private:
  std::vector<Bytes> data_;
  std::vector<xdr::Piece> pieces_;
};

}  // namespace rdmarpc::gateway
