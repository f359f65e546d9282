#pragma once

#include "rdmarpc/rpc.h"

namespace rdmarpc::rpc {

/// Decodes the body of an AUTH_SYS credential (RFC 5531 appendix A).
bool decode_auth_sys(Bytes body, AuthSys& parameters);

}  // namespace rdmarpc::rpc
