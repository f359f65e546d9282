// An upstream's calls on their way to the client (RFC 8167), and their replies on the way back.
//
// They use no pool memory, since the calls that hold the pool may be waiting for one. A callback
// is the client connection's from send() until it completes, and is then in the upstream's output
// until it has been written.
#pragma once

#include <functional>
#include <list>

#include "xprt/connection.h"
#include "xprt/tcp/output.h"

namespace rdmarpc::gateway {

class Callbacks {
 public:
  /// Gets the reply for the upstream, to push on its output, or no pieces if the client has gone.
  /// `genuine` is false for the error that stands in for a callback that could not be delivered.
  using Return =
      std::function<void(xprt::tcp::Record&, std::span<const xdr::Piece> reply, bool genuine)>;

  explicit Callbacks(Return give_back) : give_back_(std::move(give_back)) {}

  /// Then the upstream has to wait. The client's credits hold back those that are taken.
  bool full();
  /// Space for the next one, or none if there is no memory.
  std::span<std::byte> begin(size_t size);
  /// `message` lies in that space. The client must be open.
  void send(xprt::Connection& client, Bytes message);
  /// While there are some, this must not be destroyed.
  size_t with_client() const { return with_client_; }

 private:
  struct Callback final : xprt::Request {
    explicit Callback(Callbacks& all) : owner(all) {}
    void complete(Status status) override;

    Callbacks& owner;
    xprt::GrowingBuffer message;
    std::array<std::byte, rpc::max_error_reply_size> error{};
    xprt::tcp::Record record;
    bool ended = false;
  };

  Return give_back_;
  xprt::GrowingBuffer arriving_;
  std::list<Callback> callbacks_;
  size_t with_client_ = 0;
};

}  // namespace rdmarpc::gateway
