// The headers of RPC calls and replies (RFC 5531 section 9).
#pragma once

#include <optional>

#include "rdmarpc/caller.h"
#include "rdmarpc/rpc.h"

namespace rdmarpc::rpc {

enum class MsgType : uint32_t { call = 0, reply = 1 };
enum class ReplyStat : uint32_t { accepted = 0, denied = 1 };

inline constexpr uint32_t rpc_version = 2;
inline constexpr uint32_t max_auth_bytes = 400;
/// The head of a call ends with its procedure number.
inline constexpr size_t call_head_size = 24;
/// A successful reply with an empty verifier has this much before its results.
inline constexpr size_t reply_header_size = 24;
inline constexpr size_t max_error_reply_size = 32;
/// A message may be this much longer than the payload limit.
inline constexpr size_t header_allowance = 4096;

/// Every message starts with these fields.
struct MessageHead {
  uint32_t xid = 0;
  MsgType type = MsgType::call;
};

inline std::optional<MessageHead> peek(Bytes message) {
  MessageHead head;
  return xdr::Decoder(message)(head) ? std::optional(head) : std::nullopt;
}

inline bool is_call_with_xid(Bytes message, uint32_t xid) {
  MessageHead head;
  return xdr::Decoder(message)(head) && head.xid == xid && head.type == MsgType::call;
}

enum class CallFault { none, garbage, rpc_mismatch, bad_credential, bad_verifier };

inline bool decode_auth(xdr::Decoder& decoder, OpaqueAuth& auth) {
  xdr::Bounded<xdr::Opaque, max_auth_bytes> body;
  decoder(auth.flavor, body);
  auth.body = body.value.bytes;
  return decoder.ok();
}

/// Fills as much of `header` as could be read. On success `decoder` is left at the arguments.
inline CallFault decode_call(xdr::Decoder& decoder, CallHeader& header) {
  MsgType type{};
  uint32_t version = 0;
  if (!decoder(header.xid, type, version) || type != MsgType::call) {
    return CallFault::garbage;
  }
  if (version != rpc_version) {
    return CallFault::rpc_mismatch;
  }
  if (!decoder(header.program, header.version, header.procedure)) {
    return CallFault::garbage;
  }
  if (!decode_auth(decoder, header.credential)) {
    return CallFault::bad_credential;
  }
  return decode_auth(decoder, header.verifier) ? CallFault::none : CallFault::bad_verifier;
}

void encode_call(xdr::Encoder& encoder, const CallHeader& header);

/// On success `decoder` is left at the results.
Status decode_reply(xdr::Decoder& decoder);
/// The results follow for AcceptStat::success. `low` and `high` are for PROG_MISMATCH.
inline void encode_accepted(xdr::Encoder& encoder, uint32_t xid, AcceptStat status,
                            uint32_t low = 0, uint32_t high = 0) {
  encoder(xid, MsgType::reply, ReplyStat::accepted, AuthFlavor::none, uint32_t{0}, status);
  if (status == AcceptStat::prog_mismatch) {
    encoder(low, high);
  }
}
void encode_auth_error(xdr::Encoder& encoder, uint32_t xid, AuthStat status);
void encode_rpc_mismatch(xdr::Encoder& encoder, uint32_t xid);

}  // namespace rdmarpc::rpc
