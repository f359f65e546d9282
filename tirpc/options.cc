#include "tirpc/options.h"

#include <set>

#include "base/log.h"
#include "rdmarpc/error.h"
#include "rdmarpc/transport_traits.h"

namespace rdmarpc::tirpc {
namespace {

std::span<const rdmarpc_binding> bindings_in(const rdmarpc_options& options) {
  if (options.bindings == nullptr && options.binding_count != 0) {
    throw InvalidArgument("there is a binding_count but no bindings; set both or neither");
  }
  return {options.bindings, options.binding_count};
}

}  // namespace

Bindings::Bindings(std::span<const rdmarpc_binding> all) : all_(all.begin(), all.end()) {
  std::set<std::tuple<rpcprog_t, rpcvers_t, rpcproc_t>> seen;
  for (const rdmarpc_binding& each : all) {
    if (!seen.emplace(each.program, each.version, each.procedure).second) {
      throw InvalidArgument(
          fmt::format("program {} version {} procedure {} has two bindings; merge them into one",
                      each.program, each.version, each.procedure));
    }
  }
}

Bindings::Bindings(const rdmarpc_options& options) : Bindings(bindings_in(options)) {}

rdmarpc_binding Bindings::find(rpcprog_t program, rpcvers_t version, rpcproc_t procedure) const {
  for (const rdmarpc_binding& each : all_) {
    if (each.procedure == procedure && each.program == program && each.version == version) {
      return each;
    }
  }
  return {};
}

TransportOptions transport_options(const rdmarpc_options& options) {
  TransportOptions transport;
  if (options.max_payload != 0) {
    transport.max_payload = options.max_payload;
  }
  // libtirpc keeps idle connections, and programs keep state with them.
  transport.idle_timeout = {};
  return transport;
}

std::string_view url_text(const char* url) {
  if (url == nullptr) {
    throw InvalidArgument("the URL is null; give one such as rdma+tcp://127.0.0.1");
  }
  return url;
}

std::string netid_of(std::string_view scheme, const Address& address) {
  const std::string name(transport_traits(scheme).netid);
  return address.family() == AF_INET6 ? name + "6" : name;
}

netbuf netbuf_of(const Address& address) {
  return {address.size(), address.size(), const_cast<sockaddr*>(address.data())};
}

}  // namespace rdmarpc::tirpc
