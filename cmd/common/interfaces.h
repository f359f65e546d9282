#pragma once

#include <vector>

#include "rdmarpc/address.h"

namespace rdmarpc::cmd {

enum class Interfaces { all, up };

/// This machine's addresses, less the link-local ones, which every interface has. Throws Error.
std::vector<Address> addresses_of(Interfaces which);

}  // namespace rdmarpc::cmd
