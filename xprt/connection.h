// What the connections of all RPC transports share: the life cycle, and the count of the calls in
// each direction. Either end may both call and answer.
//
//   connecting -> established -> closing -> closed -> finished
//
// Whoever notices trouble calls close(), and only the first call has an effect. The transport then
// stops its I/O, which may take time, and calls stopped(). Only then do requests end and buffers
// return. The ShardContext owns the connection, and destroys it once handlers have given back every
// exchange. A connection may be made on any thread. From start() on it belongs to its
// ShardContext's loop.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "rdmarpc/address.h"
#include "rdmarpc/transport_traits.h"
#include "runtime/memory/admission.h"
#include "xprt/net/timeouts.h"
#include "xprt/request.h"
#include "xprt/shard_context.h"
#include "xprt/transport_report.h"

namespace rdmarpc::xprt {

/// Names a connection's shard, and the client account that it is charged to.
struct Placement {
  ShardContext* shard = nullptr;
  std::shared_ptr<ClientAccount> account;
  /// The connection counts against the limits until this is released.
  std::shared_ptr<void> limit_slot{};
};

class Connection {
 public:
  enum class Role { server, client };
  enum class State { connecting, established, closing, closed };

  /// Counts the calls that this side may have in flight, and those that it has.
  struct CallWindow {
    uint32_t limit = 0;
    uint32_t used = 0;
    /// Nothing more can be sent just now, whatever the credits say.
    bool blocked = false;
  };

  virtual ~Connection() = default;

  ShardContext& shard() const { return shard_; }
  Role role() const { return role_; }
  State state() const { return state_; }
  bool is_open() const { return state_ < State::closing; }
  bool is_draining() const { return draining_; }
  /// Whether a call that starts with `head` is to get no answer, because of a drain.
  bool drain_drops_call(Bytes head) const {
    return is_draining() && !shard_.is_answered_during_drain(*this, head);
  }
  const TransportTraits& traits() const { return traits_; }
  std::string_view scheme() const { return traits_.scheme; }
  const Address& peer_address() const { return peer_address_; }
  virtual Address local_address() const = 0;
  const std::string& close_reason() const { return close_reason_; }
  int close_cause() const { return close_cause_; }
  bool failed() const { return failed_; }
  /// Whether the connection can send only from the pool's memory. This is known once it is
  /// established.
  bool needs_registration() const { return admission_.needs_registration(); }
  /// Whether the peer closed the connection cleanly, after it had read every reply.
  virtual bool peer_read_all() const { return false; }

  ClientAccount& client() const { return admission_.client(); }
  ConnectionCounters& counters() { return counters_; }
  const ConnectionCounters& counters() const { return counters_; }
  size_t exchange_count() const { return exchanges_; }
  TimePoint active_at() const { return timeouts_.active_at(); }
  virtual void describe(TransportReport& report) const = 0;

  virtual CallWindow call_window() const {
    return {shard_.options().credits, static_cast<uint32_t>(requests_)};
  }
  /// The caller has this many more calls queued elsewhere, and wants credits for them.
  void expect_calls(size_t more) { expected_calls_ = more; }
  size_t expected_calls() const { return expected_calls_; }

  void start();
  /// The dispatcher calls this when it has answered a call that it got from
  /// ShardContext::deliver(). The exchange then belongs to the transport again.
  void reply(Exchange& exchange);
  /// Releases the pool block that was reserved for the exchange's reply. The dispatcher must still
  /// hold the exchange, and its handler must not have used that block.
  void release_reply_block(Exchange& exchange) { admission_.release_reply(exchange); }
  /// Call this for an answered exchange whose reply block was released. It releases the exchange's
  /// other memory, and reserves `size` bytes of reply space. Returns true, or calls
  /// ShardContext::parked_reply_has_memory() later if the connection is still open.
  bool reserve_for_parked_reply(Exchange& exchange, size_t size);
  /// The connection must not have reached State::closed. The request never ends before this
  /// function returns.
  void call(Request& request);
  /// True if the request is the caller's again. False if the peer could still reach its memory:
  /// then the connection closes, and the request ends with it.
  bool cancel(Request& request);
  /// Starts no more calls, and closes once those it has are answered or given up, and the replies
  /// have reached the peer.
  void drain(std::string reason = "the server is shutting down");
  /// `fault` tells a failure from an ordinary end. `cause` is an errno, if one fits.
  void close(std::string reason, bool fault, int cause = 0);

  /// The base of whatever the ShardContext keeps for a connection.
  struct ShardEntry {};
  ShardEntry* shard_entry = nullptr;

  // The transport uses the rest.

  void established();
  void stopped();

  /// The connection's memory must be registered in `domain`, if that is not null.
  void use_protection_domain(const std::shared_ptr<MemoryDomain>& domain) {
    admission_.open_cache(domain);
  }
  Exchange& open_exchange(TransportContext& context);
  /// Finds memory for a call that starts with `head`: a block for `argument_size` bytes unless
  /// that is 0, and reply space, which is `own_space` if that will do. `offer` is the longest
  /// reply that the requester can take. Returns true, or calls reserved() later.
  bool reserve(Exchange& exchange, Bytes head, size_t argument_size, std::span<std::byte> own_space,
               size_t offer);
  /// Ends an exchange. Do not call this while the dispatcher holds it, which is from
  /// ShardContext::deliver() until reply().
  void release(Exchange& exchange);

  /// Requests that have not been sent yet, oldest first.
  List<Request>& unsent() { return unsent_; }
  /// Ends a request that is on no list.
  void complete(Request& request, Status status);
  /// Ends a request because the connection has ended.
  void abort(Request& request);
  size_t request_count() const { return requests_; }

  /// Says whether the connection is waiting for its peer, as for a Send to complete. While it is
  /// waiting, the stall timeout runs from the start of the wait or from the last made_progress(),
  /// whichever is later.
  void await_peer(bool waiting) { timeouts_.await_peer(waiting); }
  void made_progress() { timeouts_.made_progress(); }
  /// Schedules one call of trim(), which frees unused memory, within a second.
  void schedule_trim() { timeouts_.schedule_trim(); }
  /// Call whenever is_busy() may have turned false.
  void check_drained();

 protected:
  /// `traits` outlive the connection.
  Connection(Placement placement, Role role, const TransportTraits& traits, const Address& peer);

 private:
  friend Exchange;

  /// start() calls this on the loop. It connects or accepts, and must lead to established() or
  /// close().
  virtual void begin() = 0;
  /// Must lead to stopped(), but only after this function has returned.
  virtual void shut_down() = 0;
  virtual void reserved(Exchange& exchange) = 0;
  /// Must lead to release(). The connection may be closed by now. Outcome::close sends nothing.
  virtual void send_reply(Exchange& exchange) = 0;
  /// There is something in unsent().
  virtual void send_requests() = 0;
  /// As cancel(), for a request that the transport has taken.
  virtual bool withdraw(Request& request) = 0;
  /// Whether a drain must still wait although no exchange is open, for example for a reply that has
  /// not reached the peer.
  virtual bool is_busy() const = 0;
  /// A drain has begun: is_busy() must now cover all that has not reached the peer.
  virtual void begin_drain() {}
  /// Gives back the memory that its calls have not needed lately.
  virtual void trim() = 0;

  void close_unless_draining(Exchange& exchange);
  void prepare_blocks(Exchange& exchange);
  void time_out(Timeouts::Kind kind);

  ShardContext& shard_;
  Role role_;
  const TransportTraits& traits_;
  Address peer_address_;
  ConnectionCounters counters_;

  State state_ = State::connecting;
  bool was_established_ = false;
  bool draining_ = false;
  bool failed_ = false;
  std::string drain_reason_;
  std::string close_reason_;
  int close_cause_ = 0;

  size_t exchanges_ = 0;
  List<Request> unsent_;
  size_t requests_ = 0;
  size_t expected_calls_ = 0;

  std::shared_ptr<void> limit_slot_;
  Admission admission_;
  Timeouts timeouts_;
};

// Every call runs these three functions, so they are inline.

inline Exchange& Connection::open_exchange(TransportContext& context) {
  Exchange& exchange = shard_.make_exchange();
  exchange.connection = this;
  exchange.context = &context;
  exchange.read_chunks.clear();
  exchange.write_chunks.clear();
  exchange.reply_chunk = 0;
  ++exchanges_;
  return exchange;
}

inline void Connection::reply(Exchange& exchange) {
  if (exchange.outcome == Exchange::Outcome::close) {
    close_unless_draining(exchange);
  }
  if (exchange.share.counts_for_storage_domain) {
    admission_.answered(exchange);
  }
  send_reply(exchange);
}

inline void Connection::release(Exchange& exchange) {
  admission_.release(exchange);
  shard_.recycle(exchange);
  timeouts_.note_activity();
  if (--exchanges_ == 0 && state_ == State::closed) {
    shard_.finished(*this);
  }
}

}  // namespace rdmarpc::xprt
