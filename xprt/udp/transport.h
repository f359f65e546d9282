#pragma once

#include "xprt/transport.h"

namespace rdmarpc::xprt::udp {

/// Serves small calls on UDP (RFC 5531 section 11), for the protocols that need that. It has no URL
/// scheme and no client, since anyone can forge a datagram's source.
TransportClass& transport();

}  // namespace rdmarpc::xprt::udp
