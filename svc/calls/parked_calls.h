// Takes reply memory back from calls that wait without using it, such as long polls.
//
// A call is listed here from its delivery until its answer. If it has not touched its reply space
// in time, the block returns to the pool. Its handler then builds the reply on the heap. The reply
// is kept here, as a copy of its own size, until the pool has a block to send it from.
#pragma once

#include <unordered_map>

#include "runtime/memory/allowance.h"
#include "svc/replay/stored_reply.h"
#include "xprt/shard_context.h"

namespace rdmarpc::svc {

class ParkedCalls {
 public:
  /// `parked_reply_copies` bounds the copies of all shards.
  ParkedCalls(xprt::ShardContext& shard, Allowance::Account& parked_reply_copies)
      : shard_(shard), account_(parked_reply_copies) {}

  /// The call has a reply block, and its handler is about to run.
  void add(CallState& call);
  /// Call this once the handler has returned.
  void watch() {
    if (!listed_.empty() && !timer_.running()) {
      timer_.start(shard_.loop(), period);
    }
  }

  /// Takes an answered call whose block was taken back, and sends its reply when it can.
  void send_parked_reply(CallState& call);
  /// The call of send_parked_reply() has its new block.
  void place(CallState& call);
  /// Ends the parked replies of a connection that is closing.
  void drop_late(const xprt::Connection& connection);

 private:
  struct ParkedReply {
    CallState* call;
    StoredReply copy;
    Allowance allowance;
  };

  /// While other calls wait for memory, a block is taken back after this long.
  static constexpr std::chrono::milliseconds period{10};
  static constexpr std::chrono::seconds uncontended_period{1};

  void take_back_blocks();

  xprt::ShardContext& shard_;
  Allowance::Account& account_;
  /// The first is the one that was delivered first.
  List<CallState, Parked> listed_;
  std::unordered_map<const CallState*, ParkedReply> replies_;
  Timer timer_{[this] { take_back_blocks(); }};
};

}  // namespace rdmarpc::svc
