// Helpers for addresses that the public API does not need.
#pragma once

#include <span>
#include <string>

#include "rdmarpc/address.h"

namespace rdmarpc {

/// Puts an IPv6 address in brackets, so that a colon and a port can follow.
std::string bracketed(const std::string& host);

Address wildcard(int family, uint16_t port = 0);

/// A link-local IPv6 address means nothing without its interface.
bool is_link_local(const Address& address);

/// The form of rpcbind (RFC 5665), such as "192.0.2.1.8.1".
std::string universal_address(const Address& address);
std::optional<Address> parse_universal(const std::string& text);

bool is_among(const Address& address, std::span<const Network> networks);

/// Tells whether every address of `inner` is in `outer`.
inline bool covers(const Network& outer, const Network& inner) {
  return outer.prefix_length() <= inner.prefix_length() && outer.contains(inner.address());
}

/// Tells whether the two have the same addresses, as 192.0.2.0/24 and 192.0.2.1/24 do.
inline bool is_same_network(const Network& first, const Network& second) {
  return covers(first, second) && covers(second, first);
}

/// Listeners conflict if their addresses are the same, or if one is the wildcard of the other's
/// family and port.
bool share_a_port(const Address& first, const Address& second);

}  // namespace rdmarpc
