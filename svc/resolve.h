#pragma once

#include <string_view>
#include <vector>

#include "xprt/transport.h"

namespace rdmarpc::svc {

struct Resolved {
  xprt::TransportClass& transport;
  /// There is at least one, and each has its port.
  std::vector<Address> addresses;
};

/// Finds a URL's transport and addresses, which may block. Throws InvalidArgument for a URL that
/// is wrong, and Error for a host that is not found.
Resolved resolve(std::string_view url);

}  // namespace rdmarpc::svc
