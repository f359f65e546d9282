#pragma once

#include <vector>

#include "rdmarpc/address.h"

namespace rdmarpc::cmd {

enum class Interfaces { all, up };

/// Lists this machine's addresses, less the link-local ones that every interface has. Throws Error.
std::vector<Address> addresses_of(Interfaces which);

/// Returns the addresses of the interfaces that are up, or none if they cannot be listed.
std::vector<Address> local_addresses();

}  // namespace rdmarpc::cmd
