#pragma once

#include "rdmarpc/transport.h"
#include "xprt/transport.h"

namespace rdmarpc::xprt::tcp {

std::unique_ptr<TransportClass> make_transport();
/// Makes the same transport on the sockets of an application's StreamTransport.
std::unique_ptr<TransportClass> make_transport(std::string scheme, uint16_t default_port,
                                               std::unique_ptr<StreamTransport> sockets);

}  // namespace rdmarpc::xprt::tcp
