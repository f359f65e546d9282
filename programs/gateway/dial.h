#pragma once

#include <functional>

#include "programs/gateway/upstream.h"

namespace rdmarpc::gateway {

/// A Dial makes one connection to an upstream on a loop, trying each of its addresses in turn.
class Dial {
 public:
  /// The callback gets the socket, or why there is none. It may run within start().
  using Done = std::function<void(Fd socket, const std::string& error)>;

  Dial(Upstream& upstream, Loop& loop, const TransportOptions& options, ClientProof client,
       Done done);

  void start();
  void cancel();

 private:
  size_t place() const { return (first_ + tried_) % upstream_.addresses().size(); }
  void try_address();
  void give_up_address(const std::string& error);
  void finish();

  Upstream& upstream_;
  Loop& loop_;
  const TransportOptions& options_;
  const ClientProof client_;
  Done done_;
  const size_t first_;
  size_t tried_ = 0;
  Fd socket_;
  std::optional<Watch> watch_;
  Timer backoff_;
  Timer deadline_;
};

}  // namespace rdmarpc::gateway
