// rpcgen's server code in a native Server.
#pragma once

#include <span>
#include <string>

#include "rdmarpc/program.h"
#include "rdmarpc/tirpc.h"

namespace rdmarpc {

/// How the calls that come on one connection run. Those of different connections always overlap.
enum class CallOrder {
  /// One after another, as in libtirpc. Clients that batch calls depend on it.
  as_sent,
  /// Many at once, in any order.
  any,
};

/// Makes a Program of a dispatch function from `rpcgen -M -m`. It runs on the server's workers, so
/// the procedures must be thread-safe. They may block. The svc_req and SVCXPRT that it gets are
/// valid until it returns. A call that it has not answered by then gets no reply on TCP, and
/// SYSTEM_ERR on RDMA or in a session. `bindings` are copied. Throws InvalidArgument.
Program rpcgen_program(std::string name, rpcprog_t program, rpcvers_t version,
                       void (*dispatch)(svc_req*, SVCXPRT*),
                       std::span<const rdmarpc_binding> bindings, CallOrder order);
/// The same, with CallOrder::as_sent.
Program rpcgen_program(std::string name, rpcprog_t program, rpcvers_t version,
                       void (*dispatch)(svc_req*, SVCXPRT*),
                       std::span<const rdmarpc_binding> bindings = {});

}  // namespace rdmarpc
