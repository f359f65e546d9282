#pragma once

#include <functional>

#include "svc/shards/shard.h"
#include "xprt/transport.h"

namespace rdmarpc::clnt {

/// A Connector keeps a client's connection to one address, and makes a new one whenever a call
/// finds none. It has no thread, is used on its shard's loop, and must last until
/// Shard::is_inactive() is true.
class Connector final : public svc::Route, private svc::Shard::Observer {
 public:
  /// The callback gets the cause of a failure, or nothing.
  using Connected = std::function<void(std::optional<Error>)>;

  Connector(svc::Shard& shard, xprt::TransportClass& transport,
            const std::optional<Address>& source)
      : shard_(shard), transport_(transport), source_(source) {}

  /// Connects to `peer`, which later connections go to as well.
  void connect(const Address& peer, Connected done);
  /// Ends its calls, and fails later ones.
  void close();
  /// Closes the connection once the peer has all that was sent. The Connector must be connected,
  /// and have no calls. `done` gets the cause if the connection fails instead.
  void drain(Connected done);

  xprt::Connection* connection() override;
  bool is_connected() const { return current_ != nullptr; }
  bool has_calls() const { return current_ != nullptr && current_->request_count() != 0; }

 private:
  void established(xprt::Connection& connection) override;
  void closing(xprt::Connection& connection) override;

  svc::Shard& shard_;
  xprt::TransportClass& transport_;
  std::optional<Address> source_;
  Address peer_;
  std::shared_ptr<ClientAccount> account_ = std::make_shared<ClientAccount>();
  xprt::Connection* current_ = nullptr;
  Connected on_connect_;
  Connected on_drained_;
  bool closed_ = false;
};

}  // namespace rdmarpc::clnt
