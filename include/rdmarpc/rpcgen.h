// rpcgen's server code in a native Server.
#pragma once

#include <span>
#include <string>

#include "rdmarpc/program.h"
#include "rdmarpc/tirpc.h"

namespace rdmarpc {

/// Makes a Program of a dispatch function from `rpcgen -M -m`. It runs on the server's workers,
/// many calls at once and in any order, so the procedures must be thread-safe. They may block.
/// The svc_req and SVCXPRT that it gets are valid until it returns, and a call that it has not
/// answered by then gets SYSTEM_ERR. `bindings` are copied.
Program rpcgen_program(std::string name, rpcprog_t program, rpcvers_t version,
                       void (*dispatch)(svc_req*, SVCXPRT*),
                       std::span<const rdmarpc_binding> bindings = {});

}  // namespace rdmarpc
