#pragma once

#include <memory>

#include "rdmarpc/options.h"
#include "rpc/message.h"
#include "runtime/counters.h"
#include "runtime/loop.h"
#include "runtime/memory/allowance.h"
#include "runtime/memory/heap_trimmer.h"
#include "runtime/memory/shard_pool.h"
#include "xprt/exchange.h"

namespace rdmarpc::xprt {

inline size_t max_message_size(const TransportOptions& options) {
  return options.max_payload + rpc::header_allowance;
}

/// What a connection lives on: a shard's loop and memory, and the dispatcher's upcalls.
class ShardContext {
 public:
  ShardContext(TransportOptions options, std::shared_ptr<Pool> pool, unsigned index,
               Environment* environment)
      : options_(std::move(options)),
        pool_(std::move(pool)),
        loop_({.index = index, .spin = options_.spin, .environment = environment}),
        memory_(*pool_, loop_, counters_) {}

  const TransportOptions& options() const { return options_; }
  Loop& loop() { return loop_; }
  Counters& counters() { return counters_; }
  ShardPool& memory() { return memory_; }
  HeapTrimmer& heap() { return heap_; }
  /// Returns the heap budget for TCP connections' small-message buffers, which all shards share.
  /// The first few buffers of each connection are not charged.
  virtual Allowance::Account& stream_buffers() = 0;

  /// Counts a completion. The first completion in each pass of the loop also counts as a poll.
  void count_completion() {
    counters_.add(Counter::completions);
    if (polled_at_ != loop_.now()) {
      polled_at_ = loop_.now();
      counters_.add(Counter::polls);
    }
  }

  virtual Exchange& make_exchange() = 0;
  virtual void recycle(Exchange& exchange) = 0;
  /// The largest reply to the call that starts with `head`, which may be too short to tell.
  virtual size_t reply_bound(Bytes head) = 0;
  /// The storage domain of that call, or 0.
  virtual uint64_t storage_domain(Bytes head) = 0;
  /// Whether a call that was delivered cannot be a one-way call.
  virtual bool caller_expects_reply(const Exchange& exchange) = 0;
  /// Whether a draining connection is still to answer the call that starts with `head`.
  virtual bool is_answered_during_drain(const Connection& connection, Bytes head) = 0;
  /// Leads to exactly one Connection::reply() on the loop, perhaps before it returns.
  virtual void deliver(Exchange& exchange) = 0;

  /// Connection::reserve_for_parked_reply() has found its memory. Leads to Connection::reply().
  virtual void parked_reply_has_memory(Exchange& exchange) = 0;

  virtual void established(Connection& connection) = 0;
  /// The connection has begun to close, and takes no more calls.
  virtual void closing(Connection& connection) = 0;
  /// The connection has stopped its I/O, and every request has ended.
  virtual void closed(Connection& connection) = 0;
  /// The connection's last exchange has ended too. The shard destroys the connection after this
  /// pass.
  virtual void finished(Connection& connection) = 0;

 protected:
  ~ShardContext() = default;

 private:
  const TransportOptions options_;
  std::shared_ptr<Pool> pool_;
  Counters counters_;
  Loop loop_;
  ShardPool memory_;
  HeapTrimmer heap_{loop_};
  TimePoint polled_at_;
};

}  // namespace rdmarpc::xprt
