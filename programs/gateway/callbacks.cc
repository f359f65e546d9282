#include "programs/gateway/callbacks.h"

#include "base/log.h"

namespace rdmarpc::gateway {
namespace {

// Linux gives a session's backchannel half this many slots.
constexpr size_t max_callbacks = 32;

BoundedLog undelivered_log;

}  // namespace

void Backchannel::send(xprt::Connection& client, Entry& entry) {
  client_ = &client;
  entry.place = entries_.insert(entries_.end(), &entry);
  if (entries_.size() == 1) {
    restart_deadline();
  }
  if (oldest_with(entry.xid) == &entry) {
    client.call(entry);
  }
}

void Backchannel::ended(Entry& entry) {
  const bool was_oldest = entry.place == entries_.begin();
  entries_.erase(entry.place);
  if (was_oldest) {
    restart_deadline();
  }
  Entry* const next = oldest_with(entry.xid);
  if (next != nullptr && client_->is_open()) {
    client_->call(*next);
  } else if (next != nullptr) {
    next->complete({.code = Status::Code::connection_lost});
  }
}

Backchannel::Entry* Backchannel::oldest_with(uint32_t xid) const {
  const auto found =
      std::ranges::find_if(entries_, [xid](const Entry* each) { return each->xid == xid; });
  return found != entries_.end() ? *found : nullptr;
}

void Backchannel::restart_deadline() {
  if (entries_.empty()) {
    deadline_.cancel();
  } else {
    deadline_.start(client_->shard().loop(), client_->shard().options().stall_timeout);
  }
}

void Backchannel::time_out() {
  client_->close(fmt::format("it has left a callback unanswered for {} ms",
                             client_->shard().options().stall_timeout.count()),
                 true);
}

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
  backchannel_->send(client, callback);
}

void Callbacks::Callback::complete(Status status) {
  ended = true;
  --owner.with_client_;
  owner.backchannel_->ended(*this);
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
