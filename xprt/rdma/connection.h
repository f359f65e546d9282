// This is one RPC-over-RDMA connection, on any fabric: its set-up, its credits' growth and its
// teardown. It sorts what arrives between a Responder and a Requester.
#pragma once

#include "rpc/private_data.h"
#include "xprt/rdma/requester.h"
#include "xprt/rdma/responder.h"

namespace rdmarpc::xprt::rdma {

class RdmaConnection final : public Connection,
                             private fabric::Events,
                             private fabric::ManagedEndpoint::Owner {
 public:
  RdmaConnection(Placement placement, Role role, const TransportTraits& traits,
                 std::unique_ptr<fabric::Endpoint> endpoint, bool locks_memory);

  /// Returns the most locked memory that a new connection's first buffers take. Its queues are not
  /// included.
  static size_t first_buffers_size(const TransportOptions& options);
  static fabric::QueueSizes queue_sizes(const TransportOptions& options);

  /// This makes the queues and the first buffers, off the loop. It returns the reason for a
  /// failure, or an empty string. A listener calls it before start(); a client's connection calls
  /// it itself.
  std::string prepare();

  /// Tests use these counts to find leaked contexts. On an idle connection, every receive context
  /// is posted, and `spare_send_contexts` equals `send_contexts`.
  struct ContextCounts {
    size_t receive_contexts = 0;
    size_t send_contexts = 0;
    /// These are free, or wait only for a later request to be signalled.
    size_t spare_send_contexts = 0;
  };
  ContextCounts context_counts() const;

  Address local_address() const override { return local_address_; }
  void describe(TransportReport& report) const override;
  CallWindow call_window() const override { return requester_.window(); }

 private:
  void begin() override;
  void shut_down() override;
  void reserved(Exchange& exchange) override;
  void send_reply(Exchange& exchange) override;
  void send_requests() override;
  bool withdraw(Request& request) override;
  bool is_busy() const override;
  void begin_drain() override;
  void trim() override;

  void established() override;
  void received(uint32_t id, uint32_t size) override;
  void invalidated(uint32_t rkey) override { requester_.invalidated(rkey); }
  void completed(uint32_t id) override;
  void closed(std::string reason, bool fault) override;

  Job make_teardown_job() override;
  void endpoint_destroyed() override;

  void open_endpoint();
  std::unique_ptr<Contexts::Batch> make_batch(uint32_t old_credits, uint32_t new_credits);
  void add_batch(std::unique_ptr<Contexts::Batch> batch);
  void handshake();
  bool is_call(const ReceiveContext& message) const;
  void take_reply(const ReceiveContext& message);
  void flush();
  void collect_finished();
  void collect_finished_with_invalidations();
  void grow_credits();

  Channel channel_;
  Responder responder_;
  Requester requester_;

  const bool locks_memory_;
  Address local_address_;
  rpc::PrivateData offer_;
  uint32_t max_credits_ = 0;
  /// A server adds no credits until it has received this many calls.
  uint64_t grow_at_call_count_ = 0;
  /// These are the numbers of calls served at the last trim(), and at the last trim() that freed
  /// memory.
  uint64_t calls_at_trim_ = 0;
  uint64_t calls_at_shrink_ = 0;
  TimePoint growth_retry_at_;
  /// These are the buffers for new credits, which were made off the loop and are not yet added.
  std::unique_ptr<Contexts::Batch> new_batch_;
  std::string setup_error_;
  int setup_cause_ = 0;
};

}  // namespace rdmarpc::xprt::rdma
