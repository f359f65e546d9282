#pragma once

#include <cstdint>

namespace rdmarpc::svc {

struct CallState;

/// Keeps a call that is sent again from running twice. A connection may have a policy of its own,
/// as a session's has. Calls on any other go to the reply cache.
class ReplayPolicy {
 public:
  /// Whether the call's reply is to be kept. The next two functions see only such calls.
  virtual bool covers(const CallState& call) const = 0;
  /// Returns true if the call is new and must run. Otherwise the policy has taken it, and gives it
  /// the original call's reply, now or later.
  virtual bool admit(CallState& call) = 0;
  /// A call that was admitted has its reply. This may come on any thread.
  virtual void answered(CallState& /*call*/) {}

  // Only a connection's own policy gets these, on that connection's shard.

  /// The reply to any call is about to be sent. Replies leave in this order.
  virtual void sending(const CallState& /*call*/) {}
  /// Whether the connection, which is draining, is still to take a new call to this program.
  virtual bool is_answered_during_drain(uint32_t /*program*/) const { return false; }
  /// The connection has closed, and has no calls left.
  virtual void connection_finished() {}

 protected:
  ~ReplayPolicy() = default;
};

}  // namespace rdmarpc::svc
