// Translates the library's errors into libtirpc's.
#pragma once

#include <string_view>

#include "rdmarpc/caller.h"
#include "rdmarpc/tirpc.h"

namespace rdmarpc::tirpc {

/// Sets this thread's rdmarpc_last_error().
void set_last_error(std::string_view error) noexcept;

/// Returns the errno that comes nearest to `error`.
int errno_of(const Error& error) noexcept;

rpc_err rpc_err_of(const Status& status);
rpc_err rpc_err_of(clnt_stat status, int error = 0);

}  // namespace rdmarpc::tirpc
