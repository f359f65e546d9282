#pragma once

#include <string_view>

namespace rdmarpc {

/// What policy needs to know of a transport, so that no policy depends on the scheme's name.
struct TransportTraits {
  std::string_view scheme;
  /// Its name in rpcbind and libtirpc (RFC 5665), without the "6" of IPv6.
  std::string_view netid;
  /// It carries RPC-over-RDMA, where every call needs a reply. Otherwise it is a byte stream.
  bool is_rdma = false;
  /// Its addresses are those of the kernel's TCP sockets. Only then does a peer's port prove
  /// privilege, and can the kernel name a local peer's user.
  bool uses_tcp_sockets = false;

  /// It needs an RDMA device.
  bool is_on_device() const { return is_rdma && !uses_tcp_sockets; }
};

/// The result lasts as long as the process. Throws InvalidArgument for an unknown scheme.
const TransportTraits& transport_traits(std::string_view scheme);

}  // namespace rdmarpc
