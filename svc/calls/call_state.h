// A Call is a handle on a CallState. The shard owns the CallState, and lends it out from deliver()
// until finish(): to a handler, to the workers' queue or to the reply cache, and to one of them at
// a time. Whoever has it may be on any thread, and touches it no more after finish().
#pragma once

#include "rdmarpc/call.h"
#include "svc/calls/program_table.h"
#include "svc/calls/wait.h"
#include "xprt/exchange.h"

namespace rdmarpc::svc {

class Shard;
class ReplayPolicy;
struct CachedReply;
struct Parked;
struct Queued;

/// Why a call did not get the worker that it waited for.
enum class Refusal : uint8_t { none, stopping, no_thread, caller_gone, storage_stuck, never_woken };

const char* text_of(Refusal why);

struct CallState final : xprt::Exchange, PostedWork, ListHook<Queued>, ListHook<Parked> {
  enum class Stage : uint8_t {
    free,
    arriving,
    handler,
    worker_queue,
    worker,
    waiting,
    duplicate,
    answering,  ///< The reply cache is giving it the reply to the call that it repeats.
    resent,  ///< It repeats a call that was dropped, and is on its way to run in that one's place.
    replying,
  };

  explicit CallState(Shard& owner) : shard(owner) {}

  static const CallState& of(const Call& call) { return *call.state_; }

  /// Atomic only so that the shard can look while another thread has the call.
  Stage stage() const { return stage_.load(std::memory_order_relaxed); }
  bool is_lent() const {
    const Stage now = stage();
    return now > Stage::arriving && now < Stage::replying;
  }
  void enter(Stage stage) { stage_.store(stage, std::memory_order_relaxed); }

  /// From now on the shard may take the reply space back, unless the call claims it first.
  void offer_reply_space();
  /// Returns false if the call has already claimed the space.
  bool take_back_reply_space() { return !is_space_taken_.exchange(true); }
  /// Call this before any use of the space. If the shard has taken it back, heap memory replaces
  /// it.
  void claim_reply_space() {
    if (may_shard_reclaim_space) {
      claim_offered_space();
    }
  }
  /// This is null unless the reply space lies in a block that the call has claimed.
  Block* reply_block() const;
  /// Makes the whole reply space free again.
  void reset_reply();
  /// Takes memory from the end of the reply space, leaving its first `keep` bytes alone. Empty,
  /// with `overflowed` set, if there is not enough.
  std::span<std::byte> take_buffer(size_t size, size_t keep);
  /// Sends reply_pieces. The first `encoded` bytes of the reply space hold encoded results, so
  /// pieces that must be copied are placed after them.
  void send(size_t encoded);
  /// Replaces the reply with the error that `encode` writes.
  template <class Encode>
  void send_error(Encode encode, Outcome how = Outcome::reply) {
    claim_reply_space();
    reset_reply();
    xdr::Encoder encoder(reply_space, &reply_pieces);
    encode(encoder);
    encoder.finish();
    failed = how != Outcome::no_reply;
    finish(how);
  }
  void send_system_err(Outcome how);
  /// Answers SYSTEM_ERR in place of results that are not of `result_type`.
  void refuse_results(std::string_view reason);
  void finish(Outcome how);
  /// The shard passes the reply on. A connection's replies are sent in the order of these calls.
  void hand_to_connection();

  void run_handler();
  /// These two take a call from the workers, to run it or to end it unrun.
  void run_on_worker();
  void cut_short(Refusal why);
  /// Whether the call can be refused for this reason. Refusal::storage_stuck needs a suspended
  /// coroutine, since it is delivered as a StorageStuck exception.
  bool accepts(Refusal why) const { return why != Refusal::storage_stuck || continuation; }
  void run() override;

  Shard& shard;
  const Peer* peer = nullptr;
  /// Keeps `procedure` alive. It is reassigned only when the shard has a new table.
  std::shared_ptr<const ProgramTable> programs;
  const RawProcedure* procedure = nullptr;
  /// This is null unless a typed handler has the call.
  const detail::ResultType* result_type = nullptr;
  /// This indexes the statistics of its procedure.
  uint32_t procedure_index = 0;
  TimePoint arrived_at;
  /// When the call had arrived whole, and had its memory.
  TimePoint delivered_at;

  CallHeader header;
  Principal principal;
  Bytes argument_bytes;

  /// This many bytes at the start of the reply space are free. take_buffer() allocates from the
  /// end.
  size_t room = 0;
  /// This many bytes at the end of the reply space were zero when the call began.
  size_t zero_tail = 0;
  bool overflowed = false;
  bool failed = false;
  /// The reply cache's entry that waits for this call's reply.
  CachedReply* cache_entry = nullptr;
  /// The connection's own policy, or null if the connection uses the reply cache.
  ReplayPolicy* connection_replay_policy = nullptr;
  /// The policy that admitted the call, until it has been told of the reply.
  ReplayPolicy* admitted_by = nullptr;
  bool keeps_reply = false;
  /// The program's own memory that the reply may point to.
  std::vector<Buffer> attached;
  bool may_shard_reclaim_space = false;
  /// This is the reply space after the shard has taken the block back.
  std::unique_ptr<std::byte[]> heap_space;

  // From here on, the workers' lock guards the fields while the call is queued or waiting.

  /// A worker resumes this in place of running the handler.
  std::coroutine_handle<> continuation;
  std::shared_ptr<Wait> wait;
  /// This is 0 until the call first goes to the workers. The shard may read it at any time.
  std::atomic<uint64_t> worker_domain{0};
  uint64_t storage_part = 0;
  /// The call has changed nothing yet.
  bool is_refusable = false;
  /// The procedure is `in_order`, and an earlier such call of this connection is still queued or
  /// running.
  bool waits_for_earlier_call = false;
  Refusal refusal = Refusal::none;

 private:
  void claim_offered_space();
  bool is_sendable(Bytes bytes) const;

  std::atomic<Stage> stage_{Stage::free};
  std::atomic<bool> is_space_taken_{false};
};

using CallQueue = List<CallState, Queued>;

// These two are on every call's path, and must be inlined however the build groups its files.
inline Block* CallState::reply_block() const {
  return may_shard_reclaim_space || heap_space ? nullptr : blocks[reply];
}

inline void CallState::reset_reply() {
  room = reply_space.size();
  overflowed = false;
  reply_pieces.clear();
  if (Block* block = reply_block()) {
    zero_tail = std::exchange(block->zero_tail, 0);
  } else {
    zero_tail = 0;
  }
}

}  // namespace rdmarpc::svc
