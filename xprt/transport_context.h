#pragma once

namespace rdmarpc::xprt {

/// The base of whatever a transport keeps for one call, incoming or outgoing.
struct TransportContext {};

}  // namespace rdmarpc::xprt
