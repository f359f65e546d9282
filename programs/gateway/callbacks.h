// An upstream's callbacks go to the client (RFC 8167), and the client's replies go back.
//
// They use no pool memory, since the calls that hold the pool may be waiting for one. A callback
// is the Backchannel's from send() until it completes, and is then in the upstream's output
// until it has been written.
#pragma once

#include <functional>
#include <list>

#include "xprt/connection.h"
#include "xprt/tcp/output.h"

namespace rdmarpc::gateway {

/// A Backchannel sends one client connection's callbacks, from all of its upstreams. Replies are
/// matched by xid alone, so a callback waits while an earlier one has its xid. An unanswered
/// callback would hold its credit for ever, so the connection is closed once the oldest has waited
/// for the stall timeout.
class Backchannel {
 public:
  struct Entry : xprt::Request {
    /// `entries_` cannot be an intrusive list, since the connection uses the request's hook.
    std::list<Entry*>::iterator place;

   protected:
    ~Entry() = default;
  };

  /// `client` must be open, and must be the same connection in every call.
  void send(xprt::Connection& client, Entry& entry);
  /// The entry's complete() calls this.
  void ended(Entry& entry);

 private:
  Entry* oldest_with(uint32_t xid) const;
  void restart_deadline();
  void time_out();

  /// The pointer is valid while there are entries.
  xprt::Connection* client_ = nullptr;
  std::list<Entry*> entries_;
  Timer deadline_{[this] { time_out(); }};
};

/// A relay's callbacks are kept here from their arrival until their replies are written.
class Callbacks {
 public:
  /// The callback gets the reply for the upstream, to push on its output, or no pieces if the
  /// client has gone. `genuine` is false for the error that stands in for a callback that could not
  /// be delivered.
  using Return =
      std::function<void(xprt::tcp::Record&, std::span<const xdr::Piece> reply, bool genuine)>;

  Callbacks(std::shared_ptr<Backchannel> backchannel, Return give_back)
      : backchannel_(std::move(backchannel)), give_back_(std::move(give_back)) {}

  /// While this is true, the relay must not read another callback. Those that it has read wait for
  /// the client's credits.
  bool full();
  /// Returns space for the next callback, or an empty span if there is no memory.
  std::span<std::byte> begin(size_t size);
  /// `message` lies in the space from begin(). The client must be open.
  void send(xprt::Connection& client, Bytes message);
  /// Counts the callbacks that the client has yet to answer. The object must outlive them.
  size_t with_client() const { return with_client_; }

 private:
  struct Callback final : Backchannel::Entry {
    explicit Callback(Callbacks& all) : owner(all) {}
    void complete(Status status) override;

    Callbacks& owner;
    xprt::GrowingBuffer message;
    std::array<std::byte, rpc::max_error_reply_size> error{};
    xprt::tcp::Record record;
    bool ended = false;
  };

  std::shared_ptr<Backchannel> backchannel_;
  Return give_back_;
  xprt::GrowingBuffer arriving_;
  std::list<Callback> callbacks_;
  size_t with_client_ = 0;
};

}  // namespace rdmarpc::gateway
