// An AcceptQueue is a fabric's listener, for any protocol. Connection requests wait in a queue. A
// few at a time are prepared off the loop, since making queues and buffers blocks, and are then
// handed on.
//
// The queue owns each PendingConnection. One that was prepared but not handed on is destroyed off
// the loop, also if the queue itself has gone meanwhile.
#pragma once

#include <deque>

#include "runtime/counters.h"
#include "xprt/fabric/fabric.h"

namespace rdmarpc::xprt::fabric {

/// A protocol keeps here its part of a connection that is being set up.
class PendingConnection {
 public:
  virtual ~PendingConnection() = default;

  /// Runs off the loop and may block. Returns the reason for a failure, or an empty string.
  virtual std::string prepare(std::unique_ptr<Endpoint> endpoint) = 0;
  /// Passes the prepared connection to whatever will run it. This is called on the listener's loop,
  /// if prepare() succeeded and the queue still exists. The PendingConnection is destroyed right
  /// afterwards.
  virtual void hand_on() = 0;
};

class AcceptQueue final : private ListenerEvents {
 public:
  /// These functions run on the listener's loop, and none of them destroys the queue.
  class Protocol {
   public:
    /// This is asked first, with only the address. On false the fabric refuses the peer, and
    /// refused() is not called.
    virtual bool allows(const Address& peer) = 0;
    /// Returns null to reject the request. refused() is not called for that.
    virtual std::unique_ptr<PendingConnection> admit(const Endpoint& request) = 0;
    /// Reports a peer that the fabric or the queue turned away, or whose prepare() failed.
    /// `counter` is the counter to raise.
    virtual void refused(const Address& peer, Counter counter, std::string_view reason) = 0;
    /// The listener is of no more use, and should be made anew.
    virtual void lost(std::string reason) = 0;

   protected:
    ~Protocol() = default;
  };

  /// The constructor listens, and throws as Fabric::listen() does.
  AcceptQueue(Fabric& fabric, Loop& loop, const Address& address, unsigned backlog,
              const TransportOptions& options, Protocol& protocol);
  ~AcceptQueue();

  const Listener& listener() const { return *listener_; }

 private:
  struct Request {
    Address peer;
    std::unique_ptr<Endpoint> endpoint;
    std::unique_ptr<PendingConnection> connection;
    TimePoint deadline;
    std::string error{};
  };

  bool allows(const Address& peer) override { return protocol_.allows(peer); }
  void requested(std::unique_ptr<Endpoint> endpoint) override;
  void refused(const Address& peer, std::string_view reason) override;
  void lost(std::string reason) override { protocol_.lost(std::move(reason)); }

  void prepare_next();
  void prepared(Request& request);

  Loop& loop_;
  Protocol& protocol_;
  const unsigned backlog_;
  const Duration handshake_timeout_;
  std::deque<Request> waiting_;
  unsigned preparing_ = 0;
  /// Jobs that prepare a connection hold a weak_ptr to this, to see whether the queue still exists.
  const std::shared_ptr<AcceptQueue*> self_ = std::make_shared<AcceptQueue*>(this);
  const std::unique_ptr<Listener> listener_;
};

}  // namespace rdmarpc::xprt::fabric
