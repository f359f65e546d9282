// A PathConnection is one connection of a session, from the attempt to make it until its calls are
// settled.
//
//   connecting -> joining -> ready -> closed
//
// The session's calls go on it only while it is ready. Once it has closed, the transport releases
// their memory and then ends them, and they wait in `in_doubt` until recovery learns whether they
// ran. The session and the connection's pending control calls own the PathConnection together.
#pragma once

#include <map>

#include "rdmarpc/session.h"
#include "rpc/session_protocol.h"
#include "svc/shards/shard.h"

namespace rdmarpc::clnt {

struct PathState;

class PathConnection final : public svc::Route,
                             public std::enable_shared_from_this<PathConnection>,
                             private svc::Shard::Observer {
 public:
  enum class State { connecting, joining, ready, closed };

  class Owner {
   public:
    virtual const SessionOptions& options() const = 0;
    virtual uint32_t take_xid() = 0;
    virtual rpc::session::BindArguments bind_arguments(const PathConnection& connection) const = 0;
    virtual void ready(PathConnection& connection) = 0;
    virtual void closed(PathConnection& connection, bool was_ready,
                        const xprt::Connection& transport) = 0;
    /// The connection has missed its heartbeat, so its whole path counts as failed.
    virtual void silent(PathConnection& connection, const std::string& reason) = 0;
    /// A connection may have room for a call again.
    virtual void progressed() = 0;

   protected:
    ~Owner() = default;
  };

  PathConnection(Owner& owner, svc::Shard& shard, std::shared_ptr<PathState> path, uint64_t serial);

  void open(std::unique_ptr<xprt::Connection> connection);
  void close(const std::string& reason, bool fault);

  State state() const { return state_; }
  PathState& path() const { return *path_; }
  uint64_t serial() const { return serial_; }
  /// The incarnation is 0 for a server without the session program.
  uint64_t incarnation() const { return incarnation_; }
  std::optional<uint32_t> last_reply_xid() const { return last_reply_xid_; }
  /// Returns when the last reply arrived.
  TimePoint heard_at() const { return heard_at_; }
  size_t in_flight() const { return in_flight_; }

  /// Tells whether it can send a call now and still keep a credit for heartbeats.
  bool has_room() const;
  /// Asks the server to grant credits for calls that are queued in the session.
  void expect_calls(size_t queued);
  void send(svc::OutgoingCall& call);
  /// A call from send() has ended, or the connection has released it.
  void returned(const svc::OutgoingCall& call, bool with_reply);

  /// A control call goes to the session program, and does not count as in flight. `done(Result<R>)`
  /// runs on the loop.
  template <class A, class R, class Done>
  void control_call(const Procedure<A, R>& procedure, const A& arguments,
                    std::chrono::milliseconds timeout, Done done) {
    control_call(
        detail::erase(procedure, arguments), timeout,
        [done = std::move(done)](detail::CallPointer call) { done(Result<R>(std::move(call))); });
  }

  List<xprt::Request> in_doubt;
  /// Recovery keeps its progress here. `fenced` says that the server has closed its end.
  bool fenced = false;
  bool fence_in_flight = false;
  TimePoint fence_sent_at;
  TimePoint next_fence_at;
  Duration fence_period{};

 private:
  xprt::Connection* connection() override { return connection_; }
  bool intercept(svc::OutgoingCall& call, Status& status) override;
  void established(xprt::Connection& connection) override;
  void closing(xprt::Connection& connection) override;

  void control_call(const detail::CallSpec& spec, std::chrono::milliseconds timeout,
                    svc::OutgoingCall::Completion done);
  void joined(const Result<rpc::session::BindResults>& result);
  void heard(uint32_t xid);
  xprt::Connection::CallWindow window() const;
  void check_heartbeat();
  void confirm(svc::OutgoingCall& call);

  Owner& owner_;
  svc::Shard& shard_;
  std::shared_ptr<PathState> path_;
  const uint64_t serial_;
  State state_ = State::connecting;
  xprt::Connection* connection_ = nullptr;
  uint64_t incarnation_ = 0;
  uint32_t max_window_ = UINT32_MAX;
  size_t in_flight_ = 0;
  size_t control_calls_ = 0;
  std::optional<uint32_t> last_reply_xid_;
  TimePoint heard_at_;
  /// The heartbeat is timed from the last reply or the last heartbeat, whichever is later.
  TimePoint quiet_since_;
  bool awaiting_heartbeat_ = false;
  Timer heartbeat_;
  /// A server may never answer batched calls, so they are kept by xid until a later reply confirms
  /// them.
  std::map<uint32_t, svc::OutgoingCall*> unconfirmed_;
};

}  // namespace rdmarpc::clnt
