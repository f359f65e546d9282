// PendingCalls holds the calls that a relay has queued or sent upstream, until each is answered or
// given up. It owns the entries and reuses them, so their addresses stay valid.
//
// An entry's record points into its call's memory. So the record must be taken off the output
// before the call is answered or closed.
#pragma once

#include <deque>

#include "rdmarpc/call.h"
#include "rpc/message.h"
#include "runtime/loop.h"
#include "xprt/tcp/output.h"
#include "xprt/xid_table.h"

namespace rdmarpc::gateway {

struct ByAge;

struct PendingCall : xprt::XidEntry, ListHook<ByAge> {
  /// Two calls with one xid take the same reply unless their credentials differ.
  bool takes_same_reply(const PendingCall& other) const;

  /// The call is empty once nobody wants the reply.
  Call call;
  TimePoint since;
  /// Another transmission has had its reply, so the upstream need not answer this one.
  bool is_reply_optional = false;
  std::array<std::byte, rpc::call_head_size> head{};
  xprt::tcp::Record record;
};

class PendingCalls {
 public:
  /// Tells whether another call is pending with the same xid, and `call` does not repeat it.
  bool clashes_with(const Call& call);
  /// Takes the call, and queues its record on `output`.
  PendingCall& add(Call call, TimePoint now, xprt::tcp::Output& output);
  void remove(PendingCall& pending);

  PendingCall* find(uint32_t xid) { return by_xid_.find(xid); }
  /// Hides `pending` from find(), and returns whether another call has its xid.
  bool release_xid(PendingCall& pending);
  /// Returns the oldest call whose reply somebody wants, or null.
  PendingCall* oldest_wanted();

  /// The calls are in the order in which they were added.
  auto begin() { return by_age_.begin(); }
  auto end() { return by_age_.end(); }
  bool empty() const { return by_age_.empty(); }

  /// Lets the output stop pointing into the call's memory. If its record is partly written, a copy
  /// of the rest takes its place, since the stream must carry the whole record.
  void take_off_output(PendingCall& pending);
  bool has_unwritten_copy() const { return copy_.is_linked(); }
  /// The copy must have been written.
  void free_copy() { copy_bytes_ = std::vector<std::byte>(); }

 private:
  std::deque<PendingCall> entries_;
  List<PendingCall, ByAge> free_;
  List<PendingCall, ByAge> by_age_;
  xprt::XidTable<PendingCall> by_xid_;
  /// One copy is enough, since only the first record of an output can be partly written.
  xprt::tcp::Record copy_;
  std::vector<std::byte> copy_bytes_;
};

}  // namespace rdmarpc::gateway
