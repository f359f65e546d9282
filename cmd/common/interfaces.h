#pragma once

#include <vector>

#include "rdmarpc/address.h"

namespace rdmarpc::cmd {

enum class Interfaces { all, up };

/// This machine's addresses, less the link-local ones, which every interface has. Throws Error.
std::vector<Address> addresses_of(Interfaces which);

/// The addresses of the interfaces that are up, or none if they cannot be listed.
std::vector<Address> local_addresses();

}  // namespace rdmarpc::cmd
