// The latest replies on one connection of a session. Used only on that connection's shard.
//
// Replies arrive in the order sent, and a client has a bounded number of calls in flight. So the
// replies that it is missing are among the last `window` sent, and it needs to acknowledge nothing:
// when the connection fails it names the last one that it got. If that reply is still in the log,
// any call in flight that is not in the log was never answered. Other clients' traffic can evict
// nothing from here.
#pragma once

#include <optional>

#include "runtime/memory/allowance.h"
#include "svc/replay/stored_reply.h"

namespace rdmarpc::svc {

class ReplyLog {
 public:
  struct Entry {
    explicit Entry(Allowance::Account& account) : allowance(account) {}

    uint32_t xid = 0;
    /// `kept` says that the reply was stored. `taken` says that Sessions::keep() has since moved it
    /// out of this entry.
    bool kept = false;
    bool taken = false;
    StoredReply reply;
    Allowance allowance;
  };

  ReplyLog(uint32_t window, Allowance::Account& account);

  /// Keeps the reply itself only for a non-idempotent procedure.
  void add(const CallState& call);
  Entry* find(uint32_t xid);
  /// Whether the log has every reply that was sent after the reply to `xid`. Without an xid, it
  /// must have every reply that the connection has sent.
  bool is_whole_since(std::optional<uint32_t> xid) { return !wrapped_ || (xid && find(*xid)); }

 private:
  const size_t capacity_;
  Allowance::Account& account_;
  std::vector<Entry> entries_;
  size_t next_ = 0;
  bool wrapped_ = false;
};

}  // namespace rdmarpc::svc
