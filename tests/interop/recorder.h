#pragma once

#include <functional>

#include "rdmarpc/address.h"
#include "tests/interop/wireshark.h"

namespace rdmarpc::interop {

/// Records one TCP connection without needing privilege. `client` runs on another thread, connects
/// to the address that it is given, and is relayed to `server` until either hangs up.
std::vector<Segment> record(const Address& server,
                            const std::function<void(const Address&)>& client);

}  // namespace rdmarpc::interop
