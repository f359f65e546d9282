#include <fmt/core.h>

#include "rdmarpc/caller.h"

namespace rdmarpc {
namespace {

std::string_view auth_text(AuthStat status) {
  switch (status) {
    case AuthStat::badcred:
      return "AUTH_BADCRED";
    case AuthStat::rejectedcred:
      return "AUTH_REJECTEDCRED";
    case AuthStat::badverf:
      return "AUTH_BADVERF";
    case AuthStat::rejectedverf:
      return "AUTH_REJECTEDVERF";
    case AuthStat::tooweak:
      return "AUTH_TOOWEAK";
    default:
      return "AUTH_FAILED";
  }
}

std::string summary(const Status& status) {
  using Code = Status::Code;
  const std::string versions = fmt::format("only versions {} to {}", status.low, status.high);
  switch (status.code) {
    case Code::ok:
      return "success";
    case Code::cannot_connect:
      return "cannot connect";
    case Code::cannot_send:
      return "cannot send the call";
    case Code::congested:
      return "every path is congested or down, and the queue is full";
    case Code::outcome_unknown:
      return "outcome unknown";
    case Code::rpc_mismatch:
      return "the server speaks " + versions + " of RPC";
    case Code::auth_error:
      return fmt::format("the server refused the credential ({})", auth_text(status.auth));
    case Code::prog_unavail:
      return "the server does not have this program";
    case Code::prog_mismatch:
      return "the server has " + versions + " of this program";
    case Code::proc_unavail:
      return "the server does not have this procedure";
    case Code::garbage_args:
      return "the server could not decode the arguments";
    case Code::err_vers:
      return "the server speaks " + versions + " of RPC-over-RDMA";
    case Code::system_err:
      return "the procedure failed on the server (SYSTEM_ERR)";
    case Code::err_chunk:
      return "the call or its reply is too large for the chunks or the server's payload limit "
             "(ERR_CHUNK)";
    case Code::timed_out:
      return "timed out";
    case Code::connection_lost:
      return "the connection was lost";
    case Code::bad_reply:
      break;
  }
  return "the reply is malformed";
}

}  // namespace

std::string Status::message() const {
  return detail.empty() ? summary(*this) : summary(*this) + ": " + detail;
}

}  // namespace rdmarpc
