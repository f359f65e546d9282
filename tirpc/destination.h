#pragma once

#include "rdmarpc/client.h"
#include "rdmarpc/session.h"
#include "rdmarpc/tirpc.h"
#include "tirpc/stream_client.h"

namespace rdmarpc::tirpc {

/// A URL is wrong, or its host is unknown.
struct Unresolved : Error {
  Unresolved(const Error& cause, clnt_stat kind) : Error(cause), status(kind) {}
  clnt_stat status;
};

/// The way to a CLIENT's server: a Client or StreamClient for one URL, and a Session for several.
class Destination {
 public:
  /// Connects. Throws Error.
  Destination(const char* urls, const rdmarpc_options& options);

  bool is_session() const { return session_.has_value(); }
  /// Null on RDMA and with several URLs, where batched calls go on in the background.
  const std::shared_ptr<StreamClient>& stream() const { return stream_; }
  const Caller& caller() const { return *caller_; }
  /// These two are the first URL's.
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
