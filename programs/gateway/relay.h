// A Relay joins one client connection to one upstream. It lives on the client's shard, writes
// calls from the memory that they arrived in, and reads each reply into its call's reply space.
// So it never waits for memory, and the client's credits bound what it holds.
//
// A relay keeps itself alive until it is closed and the client has given back every callback.
// When the upstream fails, the client's connection is closed. When the client has gone, for that or
// any reason, the relay stays for the replies that are due, but holds only the calls whose replies
// will be kept for a retransmission. Those keep the client counted among the server's connections.
// Once there are none the relay lingers, which only a few relays of an upstream may do.
#pragma once

#include "programs/gateway/binding.h"
#include "programs/gateway/callbacks.h"
#include "programs/gateway/dial.h"
#include "programs/gateway/pending_calls.h"
#include "xprt/tcp/record_stream.h"

namespace rdmarpc::gateway {

class Relay final : private ShutdownHook, private xprt::tcp::RecordStream::Owner {
 public:
  /// Returns null if the client's connection has closed. The relay connects at the end of the pass.
  static std::shared_ptr<Relay> open(std::shared_ptr<Upstream> upstream, const Peer& peer);
  Relay(std::shared_ptr<Upstream> upstream, xprt::Connection& client, const Peer& peer);

  const Upstream* upstream() const { return upstream_.get(); }

  // These two may be called from within the relay's own work, so they defer to advance().
  void forward(Call call);
  void client_left();

 private:
  enum class State { fresh, connecting, open, closed };
  enum class Reading { nothing, reply, callback };

  void shut_down() override;

  void connect();
  void dialled(Fd socket, const std::string& error);
  void advance();

  void start_record(const rpc::MessageHead& head) override;
  void end_record() override;
  void input_ended() override { stream_failed(0); }
  void stream_failed(int error) override;
  void peer_violated(xprt::tcp::RecordStream::Violation violation) override;

  void take_reply(PendingCall& first);
  bool answer(PendingCall& pending, std::optional<Bytes> reply);
  void return_callback(xprt::tcp::Record& record, std::span<const xdr::Piece> reply, bool genuine);

  void remove(PendingCall& pending);
  void give_up(PendingCall& pending);
  void drop_unwanted_calls();
  void linger();
  Duration time_left(const PendingCall& pending) const;
  void check_deadline();
  void report_fault(const std::string& why);
  void fail(const std::string& why);
  void close();

  std::shared_ptr<Upstream> upstream_;
  Loop& loop_;
  const TransportOptions& options_;
  /// The pointer is null once the client's connection has begun to close.
  xprt::Connection* client_;
  std::shared_ptr<Relay> self_;

  State state_ = State::fresh;
  bool lingering_ = false;
  Dial dial_;
  Deferred advance_;
  Timer deadline_;
  xprt::tcp::RecordStream stream_;

  Reading reading_ = Reading::nothing;
  /// With Reading::reply, the record that is being read answers this call.
  PendingCall* answered_ = nullptr;
  ReplyCutter cutter_;
  PendingCalls pending_;
  Callbacks callbacks_;
};

}  // namespace rdmarpc::gateway
