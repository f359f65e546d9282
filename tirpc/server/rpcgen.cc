#include "rdmarpc/rpcgen.h"

#include "tirpc/server/caller_xprt.h"

namespace rdmarpc {
namespace {

/// libtirpc hands procedures an AUTH_SYS credential in this form.
struct UnixCredential : authunix_parms {
  explicit UnixCredential(const AuthSys& sys)
      : authunix_parms{sys.stamp, name, sys.uid, sys.gid, sys.gid_count, groups} {
    name[sys.machine_name.copy(name, MAX_MACHINE_NAME)] = '\0';
    std::ranges::copy(sys.groups(), groups);
  }
  UnixCredential(const UnixCredential&) = delete;
  UnixCredential& operator=(const UnixCredential&) = delete;

  char name[MAX_MACHINE_NAME + 1];
  gid_t groups[NGRPS];
};

void run_dispatch(void (*dispatch)(svc_req*, SVCXPRT*), const tirpc::Bindings& bindings,
                  Call call) {
  if (tirpc::CallerXprt::drop_if_destroyed(call)) {
    return;
  }
  const CallHeader& header = call.header();
  tirpc::CallerXprt xprt;
  svc_req request{header.program, header.version, header.procedure, {}, nullptr, &xprt};
  std::optional<UnixCredential> sys;
  if (call.auth_sys() != nullptr) {
    request.rq_clntcred = static_cast<authunix_parms*>(&sys.emplace(*call.auth_sys()));
  }
  xprt.begin(std::move(call), bindings);
  std::array<char, MAX_AUTH_BYTES> credential;
  request.rq_cred = xprt.credential(credential.data());
  dispatch(&request, &xprt);
  xprt.end();
}

}  // namespace

Program rpcgen_program(std::string name, rpcprog_t program, rpcvers_t version,
                       void (*dispatch)(svc_req*, SVCXPRT*),
                       std::span<const rdmarpc_binding> bindings, CallOrder order) {
  if (dispatch == nullptr) {
    throw InvalidArgument("the dispatch function of " + name + " is null");
  }
  auto handler = [dispatch, all = tirpc::Bindings(bindings)](Call call) {
    run_dispatch(dispatch, all, std::move(call));
  };
  Program result(std::move(name), program, version);
  result.otherwise({.handler = std::move(handler),
                    .idempotent = true,
                    .blocking = true,
                    .once_in_sessions = true,
                    .in_order = order == CallOrder::as_sent});
  return result;
}

Program rpcgen_program(std::string name, rpcprog_t program, rpcvers_t version,
                       void (*dispatch)(svc_req*, SVCXPRT*),
                       std::span<const rdmarpc_binding> bindings) {
  return rpcgen_program(std::move(name), program, version, dispatch, bindings, CallOrder::as_sent);
}

}  // namespace rdmarpc
