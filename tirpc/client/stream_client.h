#pragma once

#include <mutex>

#include "clnt/client_state.h"

namespace rdmarpc::tirpc {

/// A StreamClient is a Client on a stream, where a batched call needs no reply. As with libtirpc's
/// own, the stream keeps such calls in order, and the reply to a later call confirms them. If the
/// connection is lost before that, the next call fails rather than connect again as though nothing
/// were missing. It takes one blocking call at a time.
class StreamClient final : public Caller, private svc::Route {
 public:
  /// The constructor connects, and throws Error if it cannot.
  StreamClient(const svc::Resolved& server, ClientOptions options);

  /// Waits for the server to read the calls that nothing has confirmed, and returns why it may not
  /// have. It does not wait if another thread is in a call, as one may be during exit().
  std::optional<Error> finish(std::chrono::milliseconds timeout);

 private:
  detail::CallPointer run(const detail::CallSpec& spec, const CallOptions& options) const override;
  void start(const detail::CallSpec& spec, const CallOptions& options,
             Completion done) const override;

  xprt::Connection* connection() override { return state_->connector.connection(); }
  bool submit(svc::OutgoingCall& call) override;
  bool intercept(svc::OutgoingCall& call, Status& status) override;

  svc::Route& route_ = *this;
  mutable std::mutex calling_;
  /// The connection has carried a one-way call since its last reply. Only the loop uses this.
  bool unconfirmed_ = false;
  Timer deadline_;
  /// Destroying the state ends calls, which use the other members, so it comes last.
  const std::unique_ptr<clnt::ClientState> state_;
};

}  // namespace rdmarpc::tirpc
