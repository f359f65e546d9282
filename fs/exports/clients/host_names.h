// This machine's databases of hosts and netgroups, through caches that never block. Names are in
// lower case, and addresses are written as by Address::host().
#pragma once

#include <string>

#include "fs/exports/clients/lookup_cache.h"

namespace rdmarpc::fs {

LookupCache::Answer addresses_of_host(const std::string& name);

/// The name and aliases of an address, without those that do not resolve back to it. The owner of
/// an address controls its reverse DNS, and so could claim any name.
LookupCache::Answer names_of_address(const std::string& address);

/// The host parts of a netgroup's members. A group that cannot be found counts as a failure.
LookupCache::Answer hosts_in_netgroup(const std::string& group);

/// Has each answer looked up again at its next use.
void renew_host_names();

std::string in_lower_case(std::string text);

}  // namespace rdmarpc::fs
