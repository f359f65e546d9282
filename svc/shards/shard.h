// A shard: one loop, the connections on it, and the dispatching of their calls. It has no thread
// of its own, and unless a function says otherwise it is used only on its loop.
//
// It ends in three steps: close_all(), running the loop until is_inactive(), and finish(). Handlers
// may hold calls beyond that. The shard then keeps itself, and so their memory, alive until the
// last one is answered.
#pragma once

#include <list>
#include <mutex>

#include "base/histogram.h"
#include "svc/calls/parked_calls.h"
#include "svc/shards/backlog.h"
#include "svc/shards/engine.h"
#include "svc/shards/peer_state.h"
#include "svc/shards/watchdog.h"

namespace rdmarpc::svc {

struct ProcedureStats {
  uint64_t calls = 0;
  uint64_t errors = 0;
  LatencyHistogram latency;
};

class Shard final : public xprt::ShardContext, public std::enable_shared_from_this<Shard> {
 public:
  /// An Observer is told how a connection's set-up went, and when it begins to close.
  class Observer {
   public:
    virtual void established(xprt::Connection& connection) = 0;
    virtual void closing(xprt::Connection& connection) = 0;

   protected:
    ~Observer() = default;
  };

  static std::shared_ptr<Shard> make(std::shared_ptr<Engine> engine, unsigned index);
  ~Shard();

  /// Any thread may use this.
  Engine& engine() const { return *engine_; }

  void set_programs(std::shared_ptr<const ProgramTable> programs);
  /// Starts the connection. `observer` must last until the connection begins to close.
  void adopt(std::unique_ptr<xprt::Connection> connection, Observer* observer = nullptr,
             xprt::PeerOrigin origin = {}, bool denies_all_calls = false);

  template <class Visitor>
  void for_each_connection(Visitor visitor) {
    for (ConnectionEntry& entry : connections_) {
      visitor(*entry.connection);
    }
  }

  static const Peer& peer_of(const xprt::Connection& connection) {
    return entry_of(connection).peer;
  }
  static PeerState& state_of(const xprt::Connection& connection) {
    return *entry_of(connection).state;
  }
  static TimePoint adopted_at(const xprt::Connection& connection) {
    return entry_of(connection).adopted_at;
  }
  const std::shared_ptr<const ProgramTable>& programs() const { return programs_; }
  /// The program table's slots index this.
  const std::vector<ProcedureStats>& stats() const { return stats_; }
  /// This includes the calls that are free for reuse.
  const std::vector<std::unique_ptr<CallState>>& calls() const { return calls_; }

  /// Restarts the timer that expires sessions and their kept replies. Call this after one of them
  /// has been given an expiry time.
  void watch_sessions() { session_expiry_.start(loop(), {}); }

  /// Starts the timer that removes expired replies from the reply cache, unless it is running.
  void schedule_reply_cache_expiry();

  /// Connections close as their calls finish. New ones close at once.
  void drain();
  void close_all(const std::string& reason);
  /// Every connection has released its network resources, and nothing is running off the loop.
  bool is_inactive() { return active_ == 0 && !loop().offloading(); }
  /// Counts the calls that handlers, workers or the reply cache have.
  size_t calls_lent() const { return lent_; }
  /// These count calls and connections in any state.
  size_t calls_in_use() const { return calls_in_use_; }
  size_t connection_count() const { return connections_.size(); }
  /// Closes the loop. The engine's workers must have been stopped.
  void finish();

  /// Call this once the procedure is known and the call has proved not to be a retransmission. It
  /// records the time and clears the storage part. If the call has a reply block and
  /// waits_for_storage() is false, it lets ParkedCalls take that block back if it stays unused.
  void about_to_run(CallState& call) {
    call.delivered_at = loop().now();
    call.storage_part = 0;
    if (call.blocks[Reservation::reply] != nullptr && !waits_for_storage(*call.procedure)) {
      parked_.add(call);
    }
  }
  /// Delivers a call that the Backlog has held, or drops it if its connection has closed meanwhile.
  void deliver_from_backlog(CallState& call);
  void dispatch_again(CallState& call);
  /// Takes back a call that has its answer, on any thread.
  void give_back(CallState& call) { loop().is_current() ? send_reply(call) : post_back(call); }
  void send_reply(CallState& call);

 private:
  Shard(std::shared_ptr<Engine> engine, unsigned index);

  struct ConnectionEntry : xprt::Connection::ShardEntry {
    std::unique_ptr<xprt::Connection> connection;
    std::shared_ptr<PeerState> state;
    Peer peer;
    Observer* observer;
    TimePoint adopted_at;
    std::list<ConnectionEntry>::iterator place;
    Backlog::Queue backlog{};
  };

  static ConnectionEntry& entry_of(const xprt::Connection& connection) {
    return *static_cast<ConnectionEntry*>(connection.shard_entry);
  }

  xprt::Exchange& make_exchange() override;
  void recycle(xprt::Exchange& exchange) override;
  Allowance::Account& stream_buffers() override { return engine_->heap->stream_buffers; }
  size_t reply_bound(Bytes head) override;
  uint64_t storage_domain(Bytes head) override;
  bool caller_expects_reply(const xprt::Exchange& exchange) override;
  bool is_answered_during_drain(const xprt::Connection& connection, Bytes head) override;
  void deliver(xprt::Exchange& exchange) override;
  void parked_reply_has_memory(xprt::Exchange& exchange) override;
  void established(xprt::Connection& connection) override;
  void closing(xprt::Connection& connection) override;
  void closed(xprt::Connection& connection) override;
  void finished(xprt::Connection& connection) override;

  void reap();
  void release_buffers(CallState& call);
  void add_call();
  void free_spare_calls();
  void watch_lent_calls(const CallState& dispatched);
  void expire_replies();
  void renew_programs(CallState& call);
  void count_failure(const CallState& call);
  void post_back(CallState& call);
  void expire_sessions();

  std::shared_ptr<Engine> engine_;
  std::shared_ptr<const ProgramTable> programs_;
  std::vector<ProcedureStats> stats_;

  std::list<ConnectionEntry> connections_;
  std::list<ConnectionEntry> finished_;
  /// These attached Buffers have been sent. They are destroyed at the end of the pass, so that the
  /// application's release callbacks do not run inside a transport's function.
  std::vector<Buffer> sent_buffers_;
  Deferred reap_;
  Timer session_expiry_;
  Timer reply_expiry_{[this] { expire_replies(); }};
  size_t active_ = 0;
  bool draining_ = false;

  std::vector<std::unique_ptr<CallState>> calls_;
  CallQueue free_calls_;
  Timer spare_calls_{[this] { free_spare_calls(); }};
  Backlog backlog_{*this};
  ParkedCalls parked_;
  Watchdog watchdog_{*this};
  size_t calls_in_use_ = 0;
  size_t lent_ = 0;  // Only the loop uses this until finish(), and then the mutex guards it.

  std::mutex keep_alive_mutex_;
  std::shared_ptr<Shard> keep_alive_;
};

}  // namespace rdmarpc::svc
