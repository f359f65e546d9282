// What servers and clients both take from rdmarpc_options.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "rdmarpc/address.h"
#include "rdmarpc/options.h"
#include "rdmarpc/tirpc.h"

namespace rdmarpc::tirpc {

class Bindings {
 public:
  /// Both throw InvalidArgument.
  explicit Bindings(std::span<const rdmarpc_binding> all);
  explicit Bindings(const rdmarpc_options& options);

  /// All zero for a procedure that has none.
  rdmarpc_binding find(rpcprog_t program, rpcvers_t version, rpcproc_t procedure) const;

 private:
  std::vector<rdmarpc_binding> all_;
};

TransportOptions transport_options(const rdmarpc_options& options);

/// Throws InvalidArgument for null.
std::string_view url_text(const char* url);

/// As in RFC 5665, where RPC-over-RDMA has one name on every fabric.
std::string netid_of(std::string_view scheme, const Address& address);

/// A view of `address`.
netbuf netbuf_of(const Address& address);

}  // namespace rdmarpc::tirpc
