// One client connection's own connection to one upstream. It lives on the client's shard, writes
// calls from the memory that they arrived in, and reads each reply into its call's reply space.
// So it never waits for memory, and the client's credits bound what it holds.
//
// A relay keeps itself alive until it is closed and the client has given back every callback.
// When the upstream fails, the client's connection is closed. When the client has gone, for that or
// any reason, the relay stays for the replies that are due, but holds only the calls whose replies
// will be kept for a retransmission. Those hold the client's place among the server's connections.
// Once there are none the relay lingers, in one of the upstream's few places for that.
#pragma once

#include <deque>

#include "programs/gateway/binding.h"
#include "programs/gateway/callbacks.h"
#include "programs/gateway/dial.h"
#include "rdmarpc/call.h"
#include "xprt/tcp/input.h"
#include "xprt/xid_table.h"

namespace rdmarpc::gateway {

class Relay final : private ShutdownHook {
 public:
  /// It returns null if the client's connection has closed. It connects at the end of the pass.
  static std::shared_ptr<Relay> open(std::shared_ptr<Upstream> upstream, const Peer& peer);
  Relay(std::shared_ptr<Upstream> upstream, xprt::Connection& client, const Peer& peer);

  const Upstream* upstream() const { return upstream_.get(); }

  // Both may come from within anything that a relay does, so they leave the work to tend().
  void forward(Call call);
  void client_left();

 private:
  enum class State { fresh, connecting, open, closed };
  enum class Reading { nothing, reply, callback };
  struct ByAge;

  struct Pending : xprt::XidEntry, ListHook<ByAge> {
    /// Empty once nobody wants the reply.
    Call call;
    TimePoint since;
    /// Another transmission has had its reply, so the upstream need not answer this one.
    bool is_spare = false;
    std::array<std::byte, rpc::call_head_size> head{};
    xprt::tcp::Record record;
  };

  void shut_down() override;

  void connect();
  void dialled(Fd socket, const std::string& error);
  bool on_events(uint32_t events);
  void tend();
  void write();
  void update_watch();

  bool read();
  void parse();
  void start_record();
  void end_record();
  void take_reply(Pending& first);
  bool answer(Pending& pending, std::optional<Bytes> reply);
  void return_callback(xprt::tcp::Record& record, std::span<const xdr::Piece> reply, bool genuine);

  void take_off_output(Pending& pending);
  void retire(Pending& pending);
  void give_up(Pending& pending);
  void drop_unwanted_calls();
  void linger();
  Pending* oldest_wanted();
  Duration time_left(const Pending& pending) const;
  void check_deadline();
  void dropped(int error);
  void blame(const std::string& why);
  void fail(const std::string& why);
  void close();

  std::shared_ptr<Upstream> upstream_;
  Loop& loop_;
  const TransportOptions& options_;
  /// Null once it has begun to close.
  xprt::Connection* client_;
  std::shared_ptr<Relay> self_;

  State state_ = State::fresh;
  bool lingering_ = false;
  Dial dial_;
  Fd socket_;
  std::optional<Watch> watch_;
  Deferred tend_;
  Timer deadline_;

  xprt::tcp::Input input_;
  Reading reading_ = Reading::nothing;
  /// With Reading::reply.
  Pending* answered_ = nullptr;
  bool paused_ = false;
  ReplyCutter cutter_;

  xprt::tcp::Output output_;
  /// The unwritten end of a call that has been given back.
  xprt::tcp::Record remainder_;
  std::vector<std::byte> remainder_bytes_;

  std::deque<Pending> entries_;
  List<Pending, ByAge> free_;
  List<Pending, ByAge> by_age_;
  xprt::XidTable<Pending> by_xid_;
  Callbacks callbacks_;
};

}  // namespace rdmarpc::gateway
