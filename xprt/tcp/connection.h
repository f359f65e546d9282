// A TcpConnection carries calls in both directions on a RecordStream.
//
// TCP has no credits, so a connection stops reading while it has as many calls unanswered as the
// options allow, or while a large call waits for memory. A small call waits in its own buffer, and
// the replies and heartbeats behind it flow on. A Context carries one call in either direction: an
// incoming one until its reply is written, an outgoing one until it is written and its reply read.
#pragma once

#include <functional>

#include "xprt/connection.h"
#include "xprt/tcp/record_stream.h"
#include "xprt/xid_table.h"

namespace rdmarpc::xprt::tcp {

class TcpConnection final : public Connection, private RecordStream::Owner {
 public:
  /// A Dial returns a non-blocking socket that is connected, or connecting. It throws Error.
  using Dial = std::function<Fd()>;

  /// This makes a server's connection, on an accepted socket.
  TcpConnection(Placement placement, const TransportTraits& traits, const Address& peer, Fd socket);
  /// This makes a client's connection.
  TcpConnection(Placement placement, const TransportTraits& traits, const Address& peer, Dial dial);

  Address local_address() const override { return local_address_; }
  bool peer_read_all() const override { return peer_read_all_; }
  void describe(TransportReport& report) const override;

 private:
  static constexpr size_t small_message = 4096;

  struct Context : Record, XidEntry, TransportContext {
    Exchange* exchange = nullptr;
    bool has_memory = false;
    bool delivered = false;
    Request* request = nullptr;
    /// These hold an incoming call and its reply, when they are small.
    std::unique_ptr<std::byte[]> buffers;
    /// This holds what is unwritten of an outgoing call that has had its reply.
    GrowingBuffer remainder;
  };

  TcpConnection(Placement placement, Role role, const TransportTraits& traits, const Address& peer);

  void begin() override;
  void shut_down() override;
  void reserved(Exchange& exchange) override;
  void send_reply(Exchange& exchange) override;
  void send_requests() override;
  bool withdraw(Request& request) override;
  bool is_busy() const override;
  void begin_drain() override;
  void trim() override;

  void start_record(const rpc::MessageHead& head) override;
  void end_record() override;
  void input_ended() override;
  void stream_failed(int error) override;
  void peer_violated(RecordStream::Violation violation) override;
  void connect_ended(int error) override;
  void bytes_received(size_t size) override;
  void bytes_written() override { made_progress(); }
  void record_written(Record& record) override;
  void watch_updated() override;

  void start_call();
  bool reserve_for(Context& context, Bytes head, size_t argument_size);
  void place_call();
  void deliver(Context& context);
  void take_reply(Context& context, Bytes reply);
  static bool copy_remainder(Context& context);
  void flush();
  void tear_down();

  bool may_start_call();
  bool has_only_abandoned_calls() const;
  Context& take_context();
  void charge_contexts();
  void free_spare_memory(size_t contexts_kept);
  void end_exchange(Context& context);
  Request& end_request(Context& context);
  void end_call_out(Context& context);

  Dial dial_;
  Address local_address_;
  Deferred flush_;
  RecordStream stream_;
  Deferred tear_down_;
  mutable Timer drain_check_;

  std::vector<std::unique_ptr<Context>> contexts_;
  List<Record> free_contexts_;
  /// This charges the buffers of all but the first few contexts to ShardContext::stream_buffers().
  Allowance extra_contexts_;
  /// The most contexts that were in use at once since the last trim().
  size_t peak_contexts_ = 0;
  Timer retry_call_{[this] { flush(); }};
  XidTable<Context> pending_;
  /// This is the context whose record is being read. It is null while one is being discarded.
  Context* reading_ = nullptr;
  bool awaiting_memory_ = false;
  bool peer_read_all_ = false;
  bool sent_one_way_ = false;
  /// This side has shut its direction down, and waits for the peer to close.
  bool half_closed_ = false;
  size_t input_since_progress_ = 0;
  uint32_t calls_in_ = 0;
  uint32_t calls_out_ = 0;
};

}  // namespace rdmarpc::xprt::tcp
