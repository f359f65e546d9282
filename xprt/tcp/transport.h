#pragma once

#include "xprt/transport.h"

namespace rdmarpc::xprt::tcp {

std::unique_ptr<TransportClass> make_transport();

}  // namespace rdmarpc::xprt::tcp
