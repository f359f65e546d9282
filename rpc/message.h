// The headers of RPC calls and replies (RFC 5531 section 9).
#pragma once

#include <optional>

#include "rdmarpc/caller.h"
#include "rdmarpc/rpc.h"

namespace rdmarpc::rpc {

enum class MsgType : uint32_t { call = 0, reply = 1 };

inline constexpr uint32_t rpc_version = 2;
inline constexpr uint32_t max_auth_bytes = 400;
/// A call up to and including its procedure number.
inline constexpr size_t call_head_size = 24;
/// A successful reply up to its results, with an empty verifier.
inline constexpr size_t reply_header_size = 24;
inline constexpr size_t max_error_reply_size = 32;
/// How much longer than the payload limit a message may be.
inline constexpr size_t header_allowance = 4096;

/// What every message starts with.
struct MessageHead {
  uint32_t xid = 0;
  MsgType type = MsgType::call;
};

inline std::optional<MessageHead> peek(Bytes message) {
  MessageHead head;
  return xdr::Decoder(message)(head) ? std::optional(head) : std::nullopt;
}

enum class CallFault { none, garbage, rpc_mismatch, bad_credential, bad_verifier };

/// Fills as much of `header` as could be read. On success `decoder` is left at the arguments.
CallFault decode_call(xdr::Decoder& decoder, CallHeader& header);
void encode_call(xdr::Encoder& encoder, const CallHeader& header);

/// On success `decoder` is left at the results.
Status decode_reply(xdr::Decoder& decoder);
/// The results follow for AcceptStat::success. `low` and `high` are for PROG_MISMATCH.
void encode_accepted(xdr::Encoder& encoder, uint32_t xid, AcceptStat status, uint32_t low = 0,
                     uint32_t high = 0);
void encode_auth_error(xdr::Encoder& encoder, uint32_t xid, AuthStat status);
void encode_rpc_mismatch(xdr::Encoder& encoder, uint32_t xid);

}  // namespace rdmarpc::rpc
