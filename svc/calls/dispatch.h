#pragma once

#include "svc/calls/call_state.h"

namespace rdmarpc::svc {

/// Reads a call's header and credential, and then refuses it with the right RPC error, answers it
/// from the reply cache, or hands it to its procedure.
void dispatch(CallState& call);

/// The procedure of the call that starts with `head`, or null.
const RawProcedure* find_procedure(const ProgramTable& programs, Bytes head);

/// The largest reply to the call that starts with `head`, or SIZE_MAX if that cannot be told.
size_t reply_bound(const ProgramTable& programs, Bytes head);

// These run a procedure's function of the same name, if it has one.

uint64_t storage_domain(const RawProcedure& procedure, const CallHeader& header, Bytes arguments);
uint64_t storage_domain(const ProgramTable& programs, Bytes head);
CallDescription describe(const RawProcedure& procedure, const CallHeader& header, Bytes arguments);

}  // namespace rdmarpc::svc
