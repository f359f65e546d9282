#include "svc/resolve.h"

#include <netdb.h>

#include <mutex>

#include "base/log.h"
#include "rdmarpc/error.h"
#include "xprt/rdma/transport.h"
#include "xprt/tcp/transport.h"

namespace rdmarpc::svc {
namespace {

void register_own_transports() {
  xprt::register_transport(xprt::rdma::make_transport("rdma", xprt::fabric::make_verbs_fabric()));
  xprt::register_transport(
      xprt::rdma::make_transport("rdma+tcp", xprt::fabric::make_iwarp_fabric(), true));
  xprt::register_transport(xprt::tcp::make_transport());
}

void register_own_transports_once() {
  static std::once_flag registered;
  std::call_once(registered, register_own_transports);
}

std::vector<Address> find_host(const std::string& host, uint16_t port) {
  if (const std::optional<Address> numeric = Address::parse(host, port)) {
    return {*numeric};
  }
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found); error != 0) {
    throw Error(fmt::format("cannot find the host '{}': {}; check the name, or give an address",
                            escaped(host), gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  std::vector<Address> addresses;
  for (; found != nullptr; found = found->ai_next) {
    addresses.push_back(Address(found->ai_addr).with_port(port));
  }
  return addresses;
}

}  // namespace

Resolved resolve(std::string_view url) {
  register_own_transports_once();
  const Url parsed = Url::parse(url);
  xprt::TransportClass& transport = xprt::find_transport(parsed.scheme);
  if (parsed.path.size() > 1) {
    throw InvalidArgument(fmt::format("bad URL '{}': a path has no meaning here; leave out '{}'",
                                      escaped(url), escaped(parsed.path)));
  }
  return {transport, find_host(parsed.host, parsed.port.value_or(transport.default_port()))};
}

}  // namespace rdmarpc::svc

const rdmarpc::TransportTraits& rdmarpc::transport_traits(std::string_view scheme) {
  svc::register_own_transports_once();
  return xprt::find_transport(scheme).traits();
}

void rdmarpc::add_transport(std::string scheme, uint16_t default_port,
                            std::unique_ptr<StreamTransport> transport) {
  if (scheme.empty() ||
      scheme.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.") != std::string::npos) {
    throw InvalidArgument(fmt::format(
        "bad scheme '{}': use lower-case letters, digits, '+', '-' and '.'", escaped(scheme)));
  }
  if (!transport) {
    throw InvalidArgument(fmt::format("the transport for {}:// is null", scheme));
  }
  svc::register_own_transports_once();
  xprt::register_transport(
      xprt::tcp::make_transport(std::move(scheme), default_port, std::move(transport)));
}
