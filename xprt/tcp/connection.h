// Record-marked RPC on a TCP socket, with calls in both directions.
//
// TCP has no credits, so a connection stops reading while it has as many calls unanswered as the
// options allow, or while a large one waits for memory. A small one waits in its own buffer, and
// the replies and heartbeats behind it flow on. A Context carries one call in either direction: an
// incoming one until its reply is written, an outgoing one until it is written and its reply read.
#pragma once

#include <functional>
#include <optional>

#include "base/fd.h"
#include "xprt/connection.h"
#include "xprt/tcp/input.h"
#include "xprt/tcp/output.h"
#include "xprt/xid_table.h"

namespace rdmarpc::xprt::tcp {

class TcpConnection final : public Connection {
 public:
  /// It returns a non-blocking socket that is connected, or connecting. It throws Error.
  using Dial = std::function<Fd()>;

  /// A server's, on an accepted socket.
  TcpConnection(Placement placement, const TransportTraits& traits, const Address& peer, Fd socket);
  /// A client's.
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
    /// For an incoming call and its reply, when they are small.
    std::unique_ptr<std::byte[]> buffers;
    /// What is still to be written of an outgoing call that has had its reply.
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
  void finish_sending() override;

  bool on_events(uint32_t events);
  void connected();
  bool read();
  void parse();
  void start_record();
  void start_call();
  bool reserve_for(Context& context, Bytes head, size_t argument_size);
  void place_call();
  void end_record();
  void end_input();
  void take_reply(Context& context, Bytes reply);
  bool copy_remainder(Context& context);
  void written(Context& context);
  void deliver(Context& context);
  void note_input(size_t size);
  void flush();
  void update_watch();
  void fail(int error);
  void tear_down();

  Context& take_context();
  void end_exchange(Context& context);
  Request& end_request(Context& context);
  void end_call_out(Context& context);

  Fd socket_;
  Dial dial_;
  Address local_address_;
  std::optional<Watch> watch_;
  Input input_;
  Output output_;
  Deferred flush_;
  Deferred tear_down_;
  mutable Timer drain_check_;

  std::vector<std::unique_ptr<Context>> contexts_;
  List<Record> free_contexts_;
  XidTable<Context> pending_;
  /// Whose record is being read. Null for one that is being discarded.
  Context* reading_ = nullptr;
  bool paused_ = false;
  bool awaiting_memory_ = false;
  /// The peer has sent all that it will, and the calls among that are still to be delivered.
  bool peer_closed_ = false;
  bool peer_read_all_ = false;
  bool sent_one_way_ = false;
  /// This side has shut its direction down, and waits for the peer to close.
  bool half_closed_ = false;
  size_t input_since_progress_ = 0;
  uint32_t calls_in_ = 0;
  uint32_t calls_out_ = 0;
};

}  // namespace rdmarpc::xprt::tcp
