#include "programs/gateway/callbacks.h"

#include "base/log.h"

namespace rdmarpc::gateway {
namespace {

// Twice the slots that Linux gives a session's backchannel.
constexpr size_t max_callbacks = 32;

BoundedLog undelivered_log;

}  // namespace

bool Callbacks::full() {
  callbacks_.remove_if([](const Callback& each) { return each.ended && !each.record.is_linked(); });
  return callbacks_.size() >= max_callbacks;
}

std::span<std::byte> Callbacks::begin(size_t size) { return arriving_.ensure(size); }

void Callbacks::send(xprt::Connection& client, Bytes message) {
  Callback& callback = callbacks_.emplace_back(*this);
  callback.message = std::exchange(arriving_, {});
  xdr::Decoder decoder(message);
  decoder(callback.xid);
  callback.pieces = {{message, false}};
  callback.size = message.size();
  ++with_client_;
  client.call(callback);
}

void Callbacks::Callback::complete(Status status) {
  ended = true;
  --owner.with_client_;
  if (status.code == Status::Code::connection_lost) {
    // The upstream calls again once the client has bound a new connection.
    owner.give_back_(record, {}, false);
    return;
  }
  xdr::Piece piece{reply};
  if (!status.ok()) {
    undelivered_log(LogLevel::warning, "an upstream's callback did not reach its client: {}",
                    status.message());
    xdr::Encoder encoder(error);
    rpc::encode_accepted(encoder, xid, AcceptStat::system_err);
    piece.bytes = {error.data(), encoder.size()};
  }
  owner.give_back_(record, {&piece, 1}, status.ok());
}

}  // namespace rdmarpc::gateway
