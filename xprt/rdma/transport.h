#pragma once

#include "xprt/fabric/fabric.h"
#include "xprt/transport.h"

namespace rdmarpc::xprt::rdma {

/// This makes the transport for RPC-over-RDMA version 1 (RFC 8166) on `fabric`.
std::unique_ptr<TransportClass> make_transport(std::string scheme,
                                               std::shared_ptr<fabric::Fabric> fabric,
                                               bool uses_tcp_sockets = false);

}  // namespace rdmarpc::xprt::rdma
