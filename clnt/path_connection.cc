#include "clnt/path_connection.h"

#include "base/log.h"
#include "clnt/path_state.h"

namespace rdmarpc::clnt {

namespace protocol = rpc::session;

PathConnection::PathConnection(Owner& owner, svc::Shard& shard, std::shared_ptr<PathState> path,
                               uint64_t serial)
    : owner_(owner), shard_(shard), path_(std::move(path)), serial_(serial), heartbeat_([this] {
        check_heartbeat();
      }) {}

void PathConnection::open(std::unique_ptr<xprt::Connection> connection) {
  connection_ = connection.get();
  shard_.adopt(std::move(connection), this);
}

void PathConnection::close(const std::string& reason, bool fault) {
  if (connection_ != nullptr) {
    connection_->close(reason, fault);
  }
}

void PathConnection::closing(xprt::Connection& connection) {
  connection_ = nullptr;
  heartbeat_.cancel();
  owner_.closed(*this, std::exchange(state_, State::closed) == State::ready, connection);
}

void PathConnection::established(xprt::Connection& /*connection*/) {
  state_ = State::joining;
  control_call(protocol::bind, owner_.bind_arguments(*this), shard_.options().handshake_timeout,
               [this](const Result<protocol::BindResults>& result) { joined(result); });
}

void PathConnection::joined(const Result<protocol::BindResults>& result) {
  if (state_ != State::joining) {
    return;
  }
  const Status::Code code = result.status().code;
  if (code == Status::Code::timed_out || code == Status::Code::cannot_send) {
    close("its first call failed: " + result.status().message(), true);
    return;
  }
  // A refusal means that the server lacks the session program. The connection is then used without
  // a session on the server.
  if (result) {
    incarnation_ = result->incarnation;
    max_window_ = std::max(result->window, 1U);
  }
  state_ = State::ready;
  last_reply_xid_.reset();
  heard_at_ = quiet_since_ = shard_.loop().now();
  heartbeat_.start(shard_.loop(), owner_.options().heartbeat_interval);
  owner_.ready(*this);
}

void PathConnection::control_call(const detail::CallSpec& spec, std::chrono::milliseconds timeout,
                                  svc::OutgoingCall::Completion done) {
  ++control_calls_;
  const CallOptions options{.timeout = timeout, .xid = owner_.take_xid()};
  svc::OutgoingCall::start(
      svc::OutgoingCall::make(*this, shard_.options().max_payload, spec, options, {}),
      &shard_.loop(), *this, std::move(done), shared_from_this());
}

bool PathConnection::intercept(svc::OutgoingCall& call, Status& status) {
  --control_calls_;
  if (status.ok()) {
    heard(call.xid);
  }
  return false;
}

xprt::Connection::CallWindow PathConnection::window() const {
  xprt::Connection::CallWindow window = connection_->call_window();
  window.limit = std::min(window.limit, max_window_);
  return window;
}

bool PathConnection::has_room() const {
  if (state_ != State::ready) {
    return false;
  }
  const auto [limit, used, blocked] = window();
  const uint32_t reserved = limit > 1 && control_calls_ == 0 ? 1 : 0;
  return !blocked && used + reserved < limit;
}

void PathConnection::expect_calls(size_t queued) {
  if (connection_ != nullptr) {
    connection_->expect_calls(queued + 1);
  }
}

void PathConnection::send(svc::OutgoingCall& call) {
  ++in_flight_;
  ++path_->status.in_flight;
  ++path_->status.calls;
  path_->status.resends += call.failover.sent_before ? 1 : 0;
  call.failover.sent_before = true;
  call.failover.sent_on = this;
  call.send_on(*connection_);
  if (call.batched && incarnation_ == 0 && !connection_->traits().is_rdma) {
    confirm(call);
  }
}

// A server such as libtirpc's may never answer a batched call, but it runs calls in order. So its
// answer to a heartbeat behind the call shows that the call has run.
void PathConnection::confirm(svc::OutgoingCall& call) {
  unconfirmed_.emplace(call.xid, &call);
  control_call(protocol::null, {}, std::chrono::milliseconds::max(),
               [this, xid = call.xid](const Result<xdr::Void>& /*any*/) {
                 const auto found = unconfirmed_.find(xid);
                 if (state_ == State::ready && found != unconfirmed_.end() &&
                     connection_->cancel(*found->second)) {
                   found->second->one_way = true;
                   found->second->end({});
                 }
               });
}

void PathConnection::returned(const svc::OutgoingCall& call, bool with_reply) {
  unconfirmed_.erase(call.xid);
  --in_flight_;
  --path_->status.in_flight;
  if (with_reply) {
    heard(call.xid);
  }
}

void PathConnection::heard(uint32_t xid) {
  last_reply_xid_ = xid;
  heard_at_ = quiet_since_ = shard_.loop().now();
  owner_.progressed();
}

void PathConnection::check_heartbeat() {
  const SessionOptions& options = owner_.options();
  Loop& loop = shard_.loop();
  const auto timeout = awaiting_heartbeat_ ? options.heartbeat_timeout : options.heartbeat_interval;
  const auto [limit, used, blocked] = window();
  if (in_flight_ == 0 && control_calls_ == 0 && used != 0 && !blocked && !has_room()) {
    close("every credit is held by a call that timed out", true);
  } else if (loop.now() < quiet_since_ + timeout) {
    heartbeat_.start(loop, quiet_since_ + timeout - loop.now());
  } else if (awaiting_heartbeat_) {
    owner_.silent(*this, fmt::format("a heartbeat got no answer for {} ms", timeout.count()));
  } else if (used >= limit && control_calls_ == 0) {
    // No credit is free for a heartbeat, and a slow call must not be mistaken for a dead path.
    heartbeat_.start(loop, options.heartbeat_interval);
  } else {
    awaiting_heartbeat_ = true;
    quiet_since_ = loop.now();
    ++path_->status.heartbeats;
    heartbeat_.start(loop, options.heartbeat_timeout);
    control_call(protocol::null, {}, std::chrono::milliseconds::max(),
                 [this](const Result<xdr::Void>&) {
                   awaiting_heartbeat_ = false;
                   if (state_ == State::ready) {
                     heartbeat_.start(shard_.loop(), owner_.options().heartbeat_interval);
                   }
                 });
  }
}

}  // namespace rdmarpc::clnt
