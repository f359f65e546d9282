// Reads the parts of rdmarpc_options that servers and clients share.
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
  /// The constructors throw InvalidArgument.
  explicit Bindings(std::span<const rdmarpc_binding> all);
  explicit Bindings(const rdmarpc_options& options);

  /// The result is all zero for a procedure that has no binding.
  rdmarpc_binding find(rpcprog_t program, rpcvers_t version, rpcproc_t procedure) const;

 private:
  std::vector<rdmarpc_binding> all_;
};

TransportOptions transport_options(const rdmarpc_options& options);

/// Throws InvalidArgument for null.
std::string_view url_text(const char* url);

/// The netid follows RFC 5665, where RPC-over-RDMA has one name on every fabric.
std::string netid_of(std::string_view scheme, const Address& address);

/// The result points into `address`.
netbuf netbuf_of(const Address& address);

}  // namespace rdmarpc::tirpc
