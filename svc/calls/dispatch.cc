#include "svc/calls/dispatch.h"

#include "base/guarded.h"
#include "rpc/message.h"
#include "svc/shards/shard.h"

namespace rdmarpc::svc {
namespace {

[[gnu::noinline]] void refuse_header(CallState& call, rpc::CallFault fault) {
  // Fields that could not be decoded must not keep the values of an earlier call.
  call.header = {.xid = call.header.xid};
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

// Returns whether the call was sent before. If so, the replay policy has taken it over, and gives
// it the original call's reply.
[[gnu::noinline]] bool is_replayed(CallState& call) {
  ReplayPolicy& policy = call.connection_replay_policy != nullptr
                             ? *call.connection_replay_policy
                             : call.shard.engine().handlers->reply_cache;
  if (!policy.covers(call)) {
    return false;
  }
  call.keeps_reply = true;
  if (!policy.admit(call)) {
    return true;
  }
  call.admitted_by = &policy;
  if (call.connection_replay_policy == nullptr) {
    call.shard.schedule_reply_cache_expiry();
  }
  return false;
}

const RawProcedure* procedure_of(const ProgramTable& programs, xdr::Decoder& decoder,
                                 CallHeader& header) {
  return rpc::decode_call(decoder, header) == rpc::CallFault::none
             ? programs.find(header.program, header.version, header.procedure).procedure
             : nullptr;
}

// `message` may end anywhere, and lacks the data of any Read chunks.
size_t results_bound(const RawProcedure& procedure, Bytes message) {
  xdr::Decoder decoder(message);
  CallHeader header;
  if (!procedure.bound_results || rpc::decode_call(decoder, header) != rpc::CallFault::none) {
    return procedure.max_results;
  }
  return guarded(
      [&] { return std::min(procedure.max_results, procedure.bound_results(decoder.rest())); },
      [&](const Error&) { return procedure.max_results; });
}

[[gnu::noinline]] void move_to_worker(CallState& call) {
  Call(&call).move_to_worker(storage_domain(*call.procedure, call.header, call.argument_bytes));
}

}  // namespace

void dispatch(CallState& call) {
  if (!read_header(call)) {
    return;
  }
  if (PeerState::of(*call.peer)->denies_all_calls) [[unlikely]] {
    refuse_header(call, rpc::CallFault::bad_credential);
    return;
  }
  const CallHeader& header = call.header;
  const ProgramTable::Match match =
      call.programs->find(header.program, header.version, header.procedure);
  const RawProcedure* const procedure = call.procedure = match.procedure;
  call.procedure_index = match.procedure_index;
  Shard& shard = call.shard;
  const AuthStat auth =
      shard.engine().authenticators.authenticate(header, *call.peer, call.principal);
  if (auth != AuthStat::ok && (procedure == nullptr || !procedure->any_credential)) {
    Call(&call).deny(auth);
  } else if (procedure == nullptr) {
    Call(&call).fail(match.error, match.low, match.high);
  } else if ((!procedure->idempotent || procedure->once_in_sessions) && is_replayed(call)) {
    shard.counters().add(Counter::reply_cache_hits);
  } else {
    shard.about_to_run(call);
    procedure->blocking ? move_to_worker(call) : call.run_handler();
  }
}

const RawProcedure* find_procedure(const ProgramTable& programs, Bytes head) {
  xdr::Decoder decoder(head);
  CallHeader header;
  return procedure_of(programs, decoder, header);
}

uint64_t storage_domain(const RawProcedure& procedure, const CallHeader& header, Bytes arguments) {
  if (!procedure.storage_domain) {
    return 0;
  }
  return guarded([&] { return procedure.storage_domain(header, arguments); },
                 [](const Error&) { return uint64_t{0}; });
}

uint64_t storage_domain(const ProgramTable& programs, Bytes head) {
  xdr::Decoder decoder(head);
  CallHeader header;
  const RawProcedure* const procedure = procedure_of(programs, decoder, header);
  return procedure != nullptr ? storage_domain(*procedure, header, decoder.rest()) : 0;
}

CallDescription describe(const RawProcedure& procedure, const CallHeader& header, Bytes arguments) {
  if (!procedure.describe) {
    return {};
  }
  return guarded([&] { return procedure.describe(header, arguments); },
                 [](const Error&) { return CallDescription{}; });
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
  return detail::saturating_sum(results_bound(*procedure, head),
                                rpc::max_error_reply_size + verifier);
}

}  // namespace rdmarpc::svc
