#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "mgmt/admin_address.h"

namespace google::protobuf {
class Message;
}

namespace rdmarpc::cmd {

/// Names the server and the timeout. Empty fields are filled from the environment.
struct AdminTarget {
  std::string address;
  mgmt::Tls tls;
  std::chrono::milliseconds timeout{10'000};
};

/// A connection to the admin service. The type of a request selects the method.
class AdminSession {
 public:
  using Message = google::protobuf::Message;

  /// Every function throws InvalidArgument for wrong usage, and Error for the rest.
  explicit AdminSession(const AdminTarget& target);
  ~AdminSession();
  AdminSession(const AdminSession&) = delete;
  AdminSession& operator=(const AdminSession&) = delete;

  /// Says whether the server runs on this machine, so that a path means the same to both.
  bool is_local() const;

  void call(const Message& request, Message& response);
  /// Fills `response` and calls `more` until that returns false. The server has the timeout to
  /// send each response, beyond the `interval` between them.
  void watch(const Message& request, Message& response, std::chrono::milliseconds interval,
             const std::function<bool()>& more);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rdmarpc::cmd
