#pragma once

#include "base/fd.h"
#include "xprt/fabric/fabric.h"
#include "xprt/fabric/iwarp/handshake.h"

namespace rdmarpc::xprt::fabric::iwarp {

/// Makes an endpoint that will connect. Its STags start at `first_stag`.
std::unique_ptr<Endpoint> make_initiator(const Address& peer, const std::optional<Address>& source,
                                         const TransportOptions& options, uint32_t first_stag);

/// Makes an endpoint that will answer `request`, which came from `socket`.
std::unique_ptr<Endpoint> make_responder(Fd socket, const Address& peer, StartFrame request,
                                         const TransportOptions& options, uint32_t first_stag);

}  // namespace rdmarpc::xprt::fabric::iwarp
