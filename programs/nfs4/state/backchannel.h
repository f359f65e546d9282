// The calls that the server makes to one client. They go one at a time, in any session that has a
// working connection for them, and wait while there is none.
//
// The Client owns its Backchannel, and so does the callback in flight. Any thread may use it.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "programs/nfs4/protocol/sessions.h"
#include "rdmarpc/call.h"

namespace rdmarpc::nfs4 {

class Backchannel : public std::enable_shared_from_this<Backchannel> {
 public:
  /// A client that has not answered after `timeout` counts as unreachable on that connection.
  explicit Backchannel(std::chrono::milliseconds timeout) : timeout_(timeout) {}

  void add_session(const SessionId& session, uint32_t minor_version, const CallbackTerms& terms);
  void remove_session(const SessionId& session);
  void set_terms(const SessionId& session, const CallbackTerms& terms);
  /// Callbacks in the session use the connection of `call` from now on.
  void bind(const SessionId& session, const Call& call);

  /// Whether a callback could be sent now.
  bool is_up() const;
  /// The flags of SequenceResults that ask the client to repair the session's backchannel.
  uint32_t status_flags(const SessionId& session) const;

  /// The minor version and the sequence are filled in here.
  void send(CallbackArguments callback);
  /// Drops the recall of a delegation that has gone.
  void cancel_recall(uint64_t number);
  /// Sends the callbacks again that the client was not ready for.
  void retry();

 private:
  struct Path {
    uint32_t minor_version = 1;
    uint32_t program = 0;
    /// It is absent if the client accepts no flavour that the server has.
    std::optional<Credential> credential{};
    std::optional<Peer> peer{};
    std::stop_token closed{};
    uint32_t next_sequence = 1;
    /// The connection has failed a callback.
    bool is_down = false;
    /// The two ends disagree about the sequence, so the client must make a new session.
    bool is_faulty = false;

    bool is_up() const {
      return credential && peer && !closed.stop_requested() && !is_down && !is_faulty;
    }
  };

  /// This releases `lock` before sending, since take_reply() may run before call_async() returns.
  void send_next(std::unique_lock<std::mutex> lock);
  void take_reply(const SessionId& session, uint64_t peer, const Result<CallbackResults>& reply);

  const std::chrono::milliseconds timeout_;
  mutable std::mutex mutex_;
  std::map<SessionId, Path> paths_;
  std::deque<CallbackArguments> queued_;
  std::deque<CallbackArguments> postponed_;
  /// A callback that got no answer stays here, since its slot must repeat the same request.
  std::optional<CallbackArguments> current_;
  bool is_current_cancelled_ = false;
  bool is_in_flight_ = false;
};

}  // namespace rdmarpc::nfs4
