#include "tirpc/errors.h"

#include <cerrno>

namespace rdmarpc::tirpc {
namespace {

thread_local std::array<char, 512> last_error{};

int cause_or(int cause, int otherwise) { return cause != 0 ? cause : otherwise; }

rpc_err mismatch(clnt_stat kind, const Status& status) {
  rpc_err error{.re_status = kind};
  error.re_vers = {status.low, status.high};
  return error;
}

}  // namespace

void set_last_error(std::string_view error) noexcept {
  last_error[error.copy(last_error.data(), last_error.size() - 1)] = '\0';
}

int errno_of(const Error& error) noexcept { return cause_or(error.cause(), EIO); }

rpc_err rpc_err_of(clnt_stat status, int error) {
  rpc_err result{.re_status = status};
  result.re_errno = error;
  return result;
}

rpc_err rpc_err_of(const Status& status) {
  using Code = Status::Code;
  switch (status.code) {
    case Code::ok:
      return rpc_err_of(RPC_SUCCESS);
    case Code::cannot_connect:
      return rpc_err_of(RPC_CANTSEND, cause_or(status.cause, ENOTCONN));
    case Code::cannot_send:
      return rpc_err_of(RPC_CANTSEND, cause_or(status.cause, ENOBUFS));
    case Code::congested:
      return rpc_err_of(RPC_CANTSEND, ENOBUFS);
    case Code::rpc_mismatch:
    case Code::err_vers:
      return mismatch(RPC_VERSMISMATCH, status);
    case Code::auth_error: {
      rpc_err error{.re_status = RPC_AUTHERROR};
      error.re_why = static_cast<auth_stat>(
          status.auth <= AuthStat{RPCSEC_GSS_CTXPROBLEM} ? status.auth : AuthStat::failed);
      return error;
    }
    case Code::prog_unavail:
      return rpc_err_of(RPC_PROGUNAVAIL);
    case Code::prog_mismatch:
      return mismatch(RPC_PROGVERSMISMATCH, status);
    case Code::proc_unavail:
      return rpc_err_of(RPC_PROCUNAVAIL);
    case Code::garbage_args:
      return rpc_err_of(RPC_CANTDECODEARGS);
    case Code::system_err:
      return rpc_err_of(RPC_SYSTEMERROR);
    case Code::err_chunk:
      return rpc_err_of(RPC_CANTRECV, EMSGSIZE);
    case Code::timed_out:
      return rpc_err_of(RPC_TIMEDOUT);
    case Code::connection_lost:
    case Code::outcome_unknown:
      return rpc_err_of(RPC_CANTRECV, ECONNRESET);
    case Code::bad_reply:
      break;
  }
  return rpc_err_of(RPC_CANTDECODERES);
}

}  // namespace rdmarpc::tirpc

const char* rdmarpc_last_error() { return rdmarpc::tirpc::last_error.data(); }
