#pragma once

#include <vector>

#include "base/fd.h"
#include "rdmarpc/address.h"
#include "rdmarpc/xdr.h"

namespace rdmarpc::nlm {

/// Where a message goes, and how.
struct Route {
  Address from;
  Address to;
  bool on_tcp = false;
};

/// Gives the record at the start of a stream, or nothing while that is not whole.
std::optional<std::vector<std::byte>> first_record(Bytes stream);

/// One small call and its reply, on a socket of their own. It never blocks, and sends only once.
class CallAttempt {
 public:
  enum class State { connecting, sent, replied, failed };

  /// `message` starts with its xid. On UDP it is sent from a reserved port if one can be had.
  CallAttempt(const Route& route, std::vector<std::byte> message);

  State state() const { return state_; }
  /// Whether the peer may have the call.
  bool was_sent() const { return was_sent_; }
  Bytes reply() const { return input_; }

  /// What to poll for while it is connecting or sent.
  int socket() const { return socket_.get(); }
  short events() const;
  /// Goes on after such an event.
  void step();

 private:
  bool open(const Route& route);
  void send();
  void receive();

  const bool on_tcp_;
  std::vector<std::byte> message_;
  std::vector<std::byte> input_;
  Fd socket_;
  State state_ = State::connecting;
  bool was_sent_ = false;
};

}  // namespace rdmarpc::nlm
