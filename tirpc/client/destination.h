#pragma once

#include "rdmarpc/client.h"
#include "rdmarpc/session.h"
#include "rdmarpc/tirpc.h"
#include "tirpc/client/stream_client.h"

namespace rdmarpc::tirpc {

/// The URL is wrong, or its host is unknown.
struct Unresolved : Error {
  Unresolved(const Error& cause, clnt_stat kind) : Error(cause), status(kind) {}
  clnt_stat status;
};

/// A Destination carries a CLIENT's calls: on a Client or StreamClient for one URL, and on a
/// Session for several.
class Destination {
 public:
  /// The constructor connects, and throws Error if it cannot.
  Destination(const char* urls, const rdmarpc_options& options);

  bool is_session() const { return session_.has_value(); }
  /// Returns null on RDMA and with several URLs, where batched calls go on in the background.
  const std::shared_ptr<StreamClient>& stream() const { return stream_; }
  const Caller& caller() const { return *caller_; }
  /// The address and the netid are those of the first URL.
  const Address& address() const { return address_; }
  char* netid() { return netid_.data(); }

 private:
  Address address_;
  std::string netid_;
  std::optional<Client> client_;
  std::shared_ptr<StreamClient> stream_;
  std::optional<Session> session_;
  const Caller* caller_ = nullptr;
};

}  // namespace rdmarpc::tirpc
