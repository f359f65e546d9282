// The sessions that clients have named to a server.
//
// A SessionConnection is one connection's part in a session. Its session owns it, and keeps it
// after the connection is gone for as long as the client may ask about its calls. Its log belongs
// to the connection's shard even then. A session ends some time after its last connection has
// finished, so by then none of its calls is running. Sessions may be used from any thread.
#pragma once

#include <list>
#include <map>
#include <mutex>

#include "rpc/session_protocol.h"
#include "svc/replay/replay_policy.h"
#include "svc/replay/reply_log.h"
#include "svc/shards/user_values.h"
#include "xprt/connection.h"

namespace rdmarpc::svc {

/// A PeerSession is a handle on this.
struct SessionIdentity {
  static PeerSession handle(std::shared_ptr<SessionIdentity> identity) {
    return PeerSession(std::move(identity));
  }

  uint64_t id = 0;
  std::string host_name;
  UserValues values;
};

struct BoundSession;

struct SessionConnection final : ReplayPolicy {
  SessionConnection(uint32_t window, Allowance::Account& account) : log(window, account) {}

  bool covers(const CallState& call) const override;
  bool admit(CallState& call) override;
  void sending(const CallState& call) override { log.add(call); }
  bool is_answered_during_drain(uint32_t program) const override;
  void connection_finished() override;

  BoundSession* session = nullptr;  // It is valid until the connection has finished.
  std::weak_ptr<Shard> shard;
  uint64_t connection_id = 0;
  std::string path;

  // Only the connection's shard uses these two.
  xprt::Connection* connection = nullptr;
  ReplyLog log;

  bool finished = false;  // The Sessions' lock guards this.
};

struct BoundSession {
  /// This maps a time to the session and xid whose kept reply is dropped then.
  using ReplayExpiries = std::multimap<TimePoint, std::pair<BoundSession*, uint32_t>>;

  /// A reply from a failed connection, waiting for its call to be sent again.
  struct Replay {
    StoredReply reply;
    Allowance allowance;
    ReplayExpiries::iterator expiry;
  };

  rpc::session::Id id{};
  uint64_t incarnation = 0;
  std::shared_ptr<SessionIdentity> identity;
  TimePoint began_at;

  // The Sessions' lock guards this.
  std::map<uint64_t, std::shared_ptr<SessionConnection>> connections;
  size_t live_connections = 0;
  bool has_ended = false;
  std::multimap<TimePoint, BoundSession*>::iterator expiry;
  std::map<uint32_t, Replay> replays;
  std::atomic<bool> has_replays{false};
};

struct SessionReport {
  struct Connection {
    uint64_t id = 0;
    /// This is the client's name for the path.
    std::string path;
  };

  /// This is the server's number for it, and not the client's secret id.
  uint64_t id = 0;
  std::string host_name;
  std::chrono::nanoseconds age{};
  /// This is empty while the session waits for its client to come back.
  std::vector<Connection> connections;
};

class Sessions {
 public:
  using Identities = std::vector<std::shared_ptr<SessionIdentity>>;

  // Bounds on one session, so that it cannot use up what all of them share.
  static constexpr size_t max_connections = size_t{2} * rpc::session::max_serials;
  static constexpr size_t max_replays = 32768;

  struct Limits {
    /// Bounds the sessions without a connection, and the finished connections that are remembered.
    size_t max_lingering = 0;
    Duration linger{};
    size_t reply_bytes = 0;
  };

  explicit Sessions(const Limits& limits) : limits_(limits) { account_.limit = limits.reply_bytes; }

  Allowance::Account& account() { return account_; }

  /// Adds the connection to its session, and returns whether the session is new. Returns nothing if
  /// the serial is taken.
  std::optional<bool> bind(const rpc::session::BindArguments& arguments,
                           const std::shared_ptr<SessionConnection>& member, TimePoint now);
  /// Returns the session's connection with this serial, or null. It first forgets the finished
  /// connections up to `serials.last` that are not in `serials.wanted`.
  std::shared_ptr<SessionConnection> find(BoundSession& session, uint64_t serial,
                                          const rpc::session::Serials& serials);
  void end_without_lingering(BoundSession& session);
  /// The connection of `member` has finished.
  void unbind(SessionConnection& member, TimePoint now);

  /// Takes over a kept reply, for replay(). Returns false if the session has no room for the reply,
  /// or took it earlier and has since dropped it.
  bool keep(BoundSession& session, ReplyLog::Entry& entry, TimePoint now);
  /// True if the call was sent before. In that case this function has answered it.
  bool replay(BoundSession& session, CallState& call);

  /// Drops the expired replays, and removes and returns the expired sessions.
  Identities expire(TimePoint now);
  /// Returns TimePoint::max() if nothing is due to expire.
  TimePoint next_expiry();
  /// Returns every session, once the server has stopped.
  Identities end_all();

  std::vector<SessionReport> report(TimePoint now);

 private:
  void forget_unwanted(BoundSession& session, const rpc::session::Serials& serials);

  const Limits limits_;
  Allowance::Account account_;
  std::mutex mutex_;
  std::map<rpc::session::Id, BoundSession> sessions_;
  std::multimap<TimePoint, BoundSession*> lingering_;
  BoundSession::ReplayExpiries replay_expiries_;
  size_t finished_connections_ = 0;
  uint64_t last_id_ = 0;
};

/// Tells the programs that these sessions have ended, and releases the values kept with them.
void end_sessions(const ProgramTable& programs, const Sessions::Identities& ended);

/// The server's side of rpc/session_protocol.h.
Program make_session_program();

}  // namespace rdmarpc::svc
