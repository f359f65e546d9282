#include "clnt/connector.h"

namespace rdmarpc::clnt {

void Connector::connect(const Address& peer, Connected done) {
  peer_ = peer;
  on_connect_ = std::move(done);
  connection();
}

xprt::Connection* Connector::connection() {
  if (current_ == nullptr && !closed_) {
    std::unique_ptr<xprt::Connection> made =
        transport_.connect({&shard_, account_}, peer_, source_);
    xprt::Connection* const attempt = current_ = made.get();
    shard_.adopt(std::move(made), this);
    // The attempt is returned even if it has failed already, so that a call on it ends with the
    // cause.
    return attempt;
  }
  return current_;
}

void Connector::close() {
  closed_ = true;
  if (current_ != nullptr) {
    current_->close("the client was closed", false);
  }
}

void Connector::drain(Connected done) {
  on_drained_ = std::move(done);
  current_->drain("the client was closed");
}

void Connector::established(xprt::Connection& /*connection*/) {
  if (on_connect_) {
    std::exchange(on_connect_, nullptr)({});
  }
}

void Connector::closing(xprt::Connection& connection) {
  current_ = nullptr;
  if (on_drained_) {
    const Error why(connection.close_reason(), connection.close_cause());
    const bool failed = connection.failed() || why.cause() != 0;
    std::exchange(on_drained_, nullptr)(failed ? std::optional(why) : std::nullopt);
  }
  if (on_connect_) {
    std::exchange(on_connect_, nullptr)(Error(connection.close_reason(), connection.close_cause()));
  }
}

}  // namespace rdmarpc::clnt
