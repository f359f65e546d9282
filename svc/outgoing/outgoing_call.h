// An OutgoingCall holds a call that this side makes, and then the reply that its Result views.
//
// The caller's thread encodes it, the loop carries it, and the completion gets to own it. Once
// its Result is destroyed it goes back to its route's cache.
#pragma once

#include <atomic>

#include "svc/outgoing/call_cache.h"
#include "xprt/connection.h"

namespace rdmarpc::svc {

/// Where a Caller's calls go.
class Route {
 public:
  Route();
  virtual ~Route() = default;

  /// The loop calls these three. This gives the connection for the next call, or null if there will
  /// be none.
  virtual xprt::Connection* connection() = 0;
  /// Takes a call that is starting. On false it fails, with connection_lost unless
  /// fail() has said otherwise.
  virtual bool submit(OutgoingCall& call);
  /// A call that submit() took is about to end, with a reply if `status` is ok. On
  /// true the route keeps it instead, to send again or to end().
  virtual bool intercept(OutgoingCall& /*call*/, Status& /*status*/) { return false; }

  /// The id is unique within the process.
  uint64_t id() const { return id_; }
  uint32_t next_xid() { return xid_.fetch_add(1, std::memory_order_relaxed); }

 private:
  friend OutgoingCall;

  const uint64_t id_;
  const std::shared_ptr<CallCache> cache_ = std::make_shared<CallCache>();
  std::atomic<uint32_t> xid_;
};

class OutgoingCall final : public xprt::Request, private PostedWork {
 public:
  using Completion = Callback<void(detail::CallPointer)>;

  /// A session records here what it needs to decide whether the call may be sent again.
  struct Failover {
    Route* sent_on = nullptr;
    bool may_repeat = false;
    bool sent_before = false;
    /// If this is not 0, the call has run. Only the server's session with this incarnation number
    /// has the reply, so the call must be sent there again before `resend_by`.
    uint64_t incarnation = 0;
    TimePoint resend_by = TimePoint::max();
  };

  /// Encodes a call. One that cannot be sent fails when it is started.
  static detail::CallPointer make(Route& route, size_t max_payload, const detail::CallSpec& spec,
                                  const CallOptions& options, const Credential& credential);
  /// Any thread may call this. `route` must last until `done` has run, and `keep` can hold it alive
  /// until then.
  static void start(detail::CallPointer call, Loop* loop, Route& route, Completion done,
                    std::shared_ptr<void> keep = nullptr);
  /// Ends a call that was not started.
  void fail(Status status) { status_ = std::move(status); }

  // The call's route uses these.
  void send_on(xprt::Connection& connection);
  void end(Status status) { complete(std::move(status)); }

  Failover failover;
  /// This is CallOptions::batched. The route decides whether such a call awaits a reply.
  bool batched = false;

 private:
  friend CallCache;
  friend detail::RecycleCall;
  friend Status detail::take_status(OutgoingCall& call);
  friend xdr::Decoder detail::results_of(const OutgoingCall& call);

  explicit OutgoingCall(std::weak_ptr<CallCache> cache);

  void encode(const detail::CallSpec& spec, const CallHeader& header, size_t max_message);
  size_t footprint() const;
  void run() override;
  void expire();
  void complete(Status status) override;
  void finish();

  /// A Result may outlive the route.
  const std::weak_ptr<CallCache> cache_;
  Allowance allowance_{CallCache::budget};
  xprt::GrowingBuffer call_buffer_;
  std::chrono::milliseconds timeout_{};

  Loop* loop_ = nullptr;
  Route* route_ = nullptr;
  std::shared_ptr<void> keep_;
  xprt::Connection* connection_ = nullptr;
  Completion done_;
  Timer deadline_;
  bool refused_ = false;
  bool expired_ = false;

  Status status_;
  Bytes results_;
};

/// The status of a blocking call that would wait for its own thread.
Status would_deadlock();
/// The status of a call in the child of a fork(), on a handle of the parent's.
Status inherited_handle();

}  // namespace rdmarpc::svc
