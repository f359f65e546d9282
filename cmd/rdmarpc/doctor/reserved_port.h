#pragma once

#include <functional>
#include <optional>

#include "rdmarpc/address.h"
#include "rdmarpc/session.h"

namespace rdmarpc::cmd {

/// Has `connect` try each address of the URL until it throws no Error. On tcp:// the path starts at
/// a reserved port, as the kernel's client's does, if this process can have one. True if it did.
bool connect_as_kernel(const Url& url, const std::optional<Address>& source,
                       const std::function<void(const Path&)>& connect);

}  // namespace rdmarpc::cmd
