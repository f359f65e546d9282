// A Call is a handle on a CallState. Its shard owns it, and lends it out from deliver() until
// finish(): to a handler, to the workers' queue or to the reply cache, and to one of them at a
// time. Whoever has it may be on any thread, and touches it no more after finish().
#pragma once

#include "rdmarpc/call.h"
#include "svc/calls/program_table.h"
#include "xprt/exchange.h"

namespace rdmarpc::svc {

class Shard;
class ReplayPolicy;
struct CachedReply;
struct Queued;

struct CallState final : xprt::Exchange, PostedWork, ListHook<Queued> {
  enum class Stage : uint8_t { free, arriving, handler, worker_queue, worker, duplicate, replying };

  explicit CallState(Shard& owner) : shard(owner) {}

  static const CallState& of(const Call& call) { return *call.state_; }

  /// Atomic only so that the shard can look while another thread has the call.
  Stage stage() const { return stage_.load(std::memory_order_relaxed); }
  bool is_lent() const {
    const Stage now = stage();
    return now > Stage::arriving && now < Stage::replying;
  }
  void enter(Stage stage) { stage_.store(stage, std::memory_order_relaxed); }

  /// Makes the whole reply space free again.
  void reset_reply();
  /// Takes memory from the end of the reply space, leaving its first `keep` bytes alone. Empty,
  /// with `overflowed` set, if there is not enough.
  std::span<std::byte> take_buffer(size_t size, size_t keep);
  /// Sends reply_pieces, of which the first `encoded` bytes of the space are part.
  void send(size_t encoded);
  /// Replaces the reply with the error that `encode` writes.
  template <class Encode>
  void send_error(Encode encode, Outcome how = Outcome::reply) {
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

  void run_handler();
  /// Takes a call from the workers' queue, to run it or to end it unrun.
  void run_on_worker();
  void cut_short(const char* reason);
  void run() override;

  Shard& shard;
  const Peer* peer = nullptr;
  /// Keeps `procedure` alive. It changes only with the shard's, to spare the reference count.
  std::shared_ptr<const ProgramTable> programs;
  const RawProcedure* procedure = nullptr;
  /// This is null unless a typed handler has the call.
  const detail::ResultType* result_type = nullptr;
  /// This indexes the statistics of its procedure.
  uint32_t slot = 0;
  TimePoint arrived_at;

  CallHeader header;
  Principal principal;
  Bytes argument_bytes;

  /// The reply space below the buffers that were taken from it.
  size_t room = 0;
  /// So many bytes at the end of the reply space were zero when the call began.
  size_t zero_tail = 0;
  bool overflowed = false;
  bool failed = false;
  /// The reply cache's entry that waits for this call's reply.
  CachedReply* cache_entry = nullptr;
  /// The connection's own policy, or null if the reply cache serves it.
  ReplayPolicy* own_replay = nullptr;
  /// The policy that admitted the call, until it has been told of the reply.
  ReplayPolicy* admitted_by = nullptr;
  bool keeps_reply = false;
  /// The program's own memory that the reply may point to.
  std::vector<Buffer> attached;
  /// A worker resumes this in place of running the handler. It is null outside the workers' queue.
  Call::WorkerAwaiter* continuation = nullptr;

 private:
  bool is_sendable(Bytes bytes) const;

  std::atomic<Stage> stage_{Stage::free};
};

using CallQueue = List<CallState, Queued>;

}  // namespace rdmarpc::svc
