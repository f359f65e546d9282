#include "rpc/message.h"

namespace rdmarpc::rpc {
namespace {

enum class RejectStat : uint32_t { rpc_mismatch = 0, auth_error = 1 };

void encode_auth(xdr::Encoder& encoder, const OpaqueAuth& auth) {
  encoder(auth.flavor, xdr::Bounded<xdr::Opaque, max_auth_bytes>{{auth.body}});
}

Status::Code decode_accepted(xdr::Decoder& decoder, Status& status) {
  OpaqueAuth verifier;
  AcceptStat stat{};
  decode_auth(decoder, verifier);
  decoder(stat);
  switch (stat) {
    case AcceptStat::success:
      return Status::Code::ok;
    case AcceptStat::prog_unavail:
      return Status::Code::prog_unavail;
    case AcceptStat::prog_mismatch:
      decoder(status.low, status.high);
      return Status::Code::prog_mismatch;
    case AcceptStat::proc_unavail:
      return Status::Code::proc_unavail;
    case AcceptStat::garbage_args:
      return Status::Code::garbage_args;
    case AcceptStat::system_err:
      return Status::Code::system_err;
  }
  return Status::Code::bad_reply;
}

Status::Code decode_rejected(xdr::Decoder& decoder, Status& status) {
  RejectStat stat{};
  decoder(stat);
  switch (stat) {
    case RejectStat::rpc_mismatch:
      decoder(status.low, status.high);
      return Status::Code::rpc_mismatch;
    case RejectStat::auth_error:
      decoder(status.auth);
      return Status::Code::auth_error;
  }
  return Status::Code::bad_reply;
}

}  // namespace

void encode_call(xdr::Encoder& encoder, const CallHeader& header) {
  encoder(header.xid, MsgType::call, rpc_version, header.program, header.version, header.procedure);
  encode_auth(encoder, header.credential);
  encode_auth(encoder, header.verifier);
}

Status decode_reply(xdr::Decoder& decoder) {
  MessageHead head;
  ReplyStat stat{};
  Status status{.code = Status::Code::bad_reply};
  decoder(head, stat);
  if (head.type == MsgType::reply && stat == ReplyStat::accepted) {
    status.code = decode_accepted(decoder, status);
  } else if (head.type == MsgType::reply && stat == ReplyStat::denied) {
    status.code = decode_rejected(decoder, status);
  }
  if (!decoder.ok()) {
    status.code = Status::Code::bad_reply;
  }
  return status;
}

void encode_auth_error(xdr::Encoder& encoder, uint32_t xid, AuthStat status) {
  encoder(xid, MsgType::reply, ReplyStat::denied, RejectStat::auth_error, status);
}

void encode_rpc_mismatch(xdr::Encoder& encoder, uint32_t xid) {
  encoder(xid, MsgType::reply, ReplyStat::denied, RejectStat::rpc_mismatch, rpc_version,
          rpc_version);
}

}  // namespace rdmarpc::rpc
