#include "tirpc/client/stream_client.h"

namespace rdmarpc::tirpc {

StreamClient::StreamClient(const svc::Resolved& server, ClientOptions options)
    : deadline_([this] { connection()->close("the server has not read it", true, ETIMEDOUT); }),
      state_(std::make_unique<clnt::ClientState>(server.transport, std::move(options))) {
  state_->connect(server);
}

detail::CallPointer StreamClient::run(const detail::CallSpec& spec,
                                      const CallOptions& options) const {
  const std::lock_guard lock(calling_);
  return state_->core.call(route_, spec, options);
}

void StreamClient::start(const detail::CallSpec& spec, const CallOptions& options,
                         Completion done) const {
  done(run(spec, options));
}

bool StreamClient::submit(svc::OutgoingCall& call) {
  if (unconfirmed_ && !state_->connector.is_connected()) {
    unconfirmed_ = false;
    call.fail({.code = Status::Code::cannot_send,
               .detail = "a batched call before it may not have run, since the connection was lost",
               .cause = ECONNRESET});
    return false;
  }
  call.one_way = call.batched;
  return Route::submit(call);
}

bool StreamClient::intercept(svc::OutgoingCall& call, Status& status) {
  if (status.ok()) {
    unconfirmed_ = call.one_way;
  } else if (status.code == Status::Code::connection_lost) {
    // This call's own failure reports the loss.
    unconfirmed_ = false;
  }
  return false;
}

std::optional<Error> StreamClient::finish(std::chrono::milliseconds timeout) {
  const std::unique_lock lock(calling_, std::try_to_lock);
  if (!lock) {
    return std::nullopt;
  }
  std::optional<Error> loss;
  state_->core.await([&](auto done) {
    if (!std::exchange(unconfirmed_, false)) {
      done();
    } else if (!state_->connector.is_connected()) {
      loss.emplace("the connection was lost", ECONNRESET);
      done();
    } else {
      deadline_.start(state_->core.shard().loop(), timeout);
      state_->connector.drain([this, &loss, done](std::optional<Error> why) {
        deadline_.cancel();
        loss = std::move(why);
        done();
      });
    }
  });
  return loss;
}

}  // namespace rdmarpc::tirpc
