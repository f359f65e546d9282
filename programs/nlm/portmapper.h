// A portmapper for a host that has none. It knows this server's programs, and takes no others.
#pragma once

#include <vector>

#include "rdmarpc/program.h"

namespace rdmarpc::nlm {

/// A program on one listener.
struct Service {
  uint32_t program = 0;
  uint32_t version = 0;
  /// It is without the "6" of IPv6.
  std::string transport;
  Address address;

  std::string netid() const { return address.family() == AF_INET6 ? transport + "6" : transport; }
};

/// Whether a listener on `bound` takes what is sent to this host.
bool listens_at(const Address& bound, const Address& host);

/// Versions 2, 3 and 4. A caller is told of the first service that is at the address that it asked.
/// DUMP is denied to a host unless `may_list` returns true for it.
std::vector<Program> make_portmapper(std::vector<Service> services,
                                     std::function<bool(const Address&)> may_list);

}  // namespace rdmarpc::nlm
