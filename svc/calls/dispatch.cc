#include "svc/calls/dispatch.h"

#include "rpc/auth_sys.h"
#include "rpc/message.h"
#include "svc/shards/shard.h"

namespace rdmarpc::svc {
namespace {

[[gnu::noinline]] void refuse_header(CallState& call, rpc::CallFault fault) {
  switch (fault) {
    case rpc::CallFault::none:
    case rpc::CallFault::garbage:
      Call(&call).fail(AcceptStat::garbage_args);
      break;
    case rpc::CallFault::rpc_mismatch:
      call.send_error(
          [&](xdr::Encoder& encoder) { rpc::encode_rpc_mismatch(encoder, call.header.xid); });
      break;
    case rpc::CallFault::bad_credential:
      Call(&call).deny(AuthStat::badcred);
      break;
    case rpc::CallFault::bad_verifier:
      Call(&call).deny(AuthStat::badverf);
      break;
  }
}

// Returns false once it has answered the call.
[[gnu::flatten]] bool read_header(CallState& call) {
  xdr::Decoder decoder(call.message);
  const rpc::CallFault fault = rpc::decode_call(decoder, call.header);
  call.argument_bytes = decoder.rest();
  // No part of the header is eligible for direct placement.
  if (fault == rpc::CallFault::none &&
      (call.read_chunks.empty() || call.read_chunks[0].data() >= call.argument_bytes.data())) {
    return true;
  }
  refuse_header(call, fault);
  return false;
}

AuthStat authenticate(CallState& call) {
  const OpaqueAuth& credential = call.header.credential;
  call.has_auth_sys =
      credential.flavor == AuthFlavor::sys && rpc::decode_auth_sys(credential.body, call.auth_sys);
  if (credential.flavor != AuthFlavor::none && !call.has_auth_sys) {
    return credential.flavor == AuthFlavor::sys ? AuthStat::badcred : AuthStat::rejectedcred;
  }
  return call.header.verifier.flavor == AuthFlavor::none ? AuthStat::ok : AuthStat::badverf;
}

// An RPCSEC_GSS reply is signed for one transmission of its call, so the cache's copy would be
// refused. It would also go to a caller whom nobody has authenticated.
bool runs_once(const CallState& call) {
  const RawProcedure& procedure = *call.procedure;
  return call.binding != nullptr
             ? !procedure.idempotent || procedure.once_in_sessions
             : !procedure.idempotent && call.header.credential.flavor != AuthFlavor::rpcsec_gss;
}

// If not, the call has been taken over, and gets the first one's reply.
bool is_first_of_its_kind(CallState& call) {
  Engine& engine = call.shard.engine();
  call.keeps_reply = true;
  return call.binding != nullptr ? !engine.sessions.replay(*call.binding->session, call)
                                 : engine.reply_cache.admit(call, call.shard.loop().now());
}

}  // namespace

void dispatch(CallState& call) {
  if (!read_header(call)) {
    return;
  }
  const CallHeader& header = call.header;
  const ProgramTable::Match match =
      call.programs->find(header.program, header.version, header.procedure);
  const RawProcedure* const procedure = call.procedure = match.procedure;
  call.slot = match.slot;
  const AuthStat auth = authenticate(call);
  Shard& shard = call.shard;
  if (auth != AuthStat::ok && (procedure == nullptr || !procedure->any_credential)) {
    Call(&call).deny(auth);
  } else if (procedure == nullptr) {
    Call(&call).fail(match.error, match.low, match.high);
  } else if (runs_once(call) && !is_first_of_its_kind(call)) {
    shard.counters().add(Counter::reply_cache_hits);
  } else if (procedure->blocking) {
    Call(&call).move_to_worker();
  } else {
    call.run_handler();
  }
}

size_t reply_bound(const ProgramTable& programs, Bytes head) {
  rpc::MessageHead start;
  uint32_t rpc_version = 0;
  CallHeader header;
  if (!xdr::Decoder(head)(start, rpc_version, header.program, header.version, header.procedure)) {
    return SIZE_MAX;
  }
  const RawProcedure* const procedure =
      programs.find(header.program, header.version, header.procedure).procedure;
  if (procedure == nullptr) {
    return rpc::max_error_reply_size;
  }
  const size_t verifier = procedure->any_credential ? rpc::max_auth_bytes : 0;
  return detail::saturating_sum(procedure->max_results, rpc::max_error_reply_size + verifier);
}

}  // namespace rdmarpc::svc
