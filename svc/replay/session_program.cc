#include "svc/replay/sessions.h"
#include "svc/shards/shard.h"

namespace rdmarpc::svc {
namespace {

namespace protocol = rpc::session;
using protocol::Fate;

SessionConnection* session_connection_of(const CallState& call) {
  return dynamic_cast<SessionConnection*>(call.connection_replay_policy);
}

void bind(Call call, const protocol::BindArguments& arguments) {
  const CallState& state = CallState::of(call);
  Shard& shard = state.shard;
  Sessions& sessions = shard.engine().server->sessions;
  PeerState& peer = Shard::state_of(*state.connection);
  const uint32_t window = std::min(arguments.window, shard.options().credits);

  const auto member = std::make_shared<SessionConnection>(window, sessions.account());
  member->shard = shard.weak_from_this();
  member->connection_id = peer.id();
  member->path = arguments.path.value;
  member->connection = state.connection;
  const std::optional<bool> is_new =
      peer.replay ? std::nullopt : sessions.bind(arguments, member, shard.loop().now());
  if (!is_new) {
    call.fail(AcceptStat::garbage_args);
    return;
  }
  peer.replay = member;
  peer.set_session(member->session->identity);
  if (*is_new) {
    shard.programs()->notify_session_handlers(SessionIdentity::handle(member->session->identity),
                                              SessionEvent::up);
  }
  call.reply(protocol::BindResults{member->session->incarnation, window});
}

bool is_running(const Shard& shard, const SessionConnection& member, uint32_t xid) {
  return std::ranges::any_of(shard.calls(), [&](const std::unique_ptr<CallState>& call) {
    return call->is_lent() && call->connection_replay_policy == &member && call->header.xid == xid;
  });
}

// This runs on the failed connection's shard, so no call can start between the close and the check.
protocol::FenceResults close_and_find_fates(Shard& shard, BoundSession& session,
                                            SessionConnection& failed,
                                            const protocol::FenceArguments& arguments) {
  if (failed.connection != nullptr) {
    failed.connection->close("its client has given it up", false);
  }
  const bool is_whole = failed.log.is_whole_since(arguments.last_reply_xid);
  protocol::FenceResults fates;
  for (const uint32_t xid : arguments.xids.value) {
    ReplyLog::Entry* const entry = failed.log.find(xid);
    Fate fate = entry == nullptr && is_whole ? Fate::never_ran : Fate::unknown;
    if (entry != nullptr && entry->kept &&
        shard.engine().server->sessions.keep(session, *entry, shard.loop().now())) {
      fate = Fate::reply_kept;
      shard.watch_sessions();
    } else if (entry == nullptr && is_running(shard, failed, xid)) {
      fate = Fate::running;
    }
    fates.value.push_back(fate);
  }
  return fates;
}

void fence(Call call, protocol::FenceArguments arguments) {
  const CallState& state = CallState::of(call);
  if (session_connection_of(state) == nullptr) {
    call.fail(AcceptStat::garbage_args);
    return;
  }
  // The session outlives this call, since the call holds one of the session's connections.
  BoundSession& session = *session_connection_of(state)->session;
  std::shared_ptr<SessionConnection> failed =
      state.shard.engine().server->sessions.find(session, arguments.serial, arguments.serials);
  const std::shared_ptr<Shard> home = failed ? failed->shard.lock() : nullptr;
  if (!home) {
    call.reply(protocol::FenceResults{std::vector(arguments.xids.value.size(), Fate::unknown)});
    return;
  }
  home->loop().post([&home = *home, &session, failed = std::move(failed), call = std::move(call),
                     arguments = std::move(arguments)]() mutable {
    call.reply(close_and_find_fates(home, session, *failed, arguments));
  });
}

xdr::Void end(Call& call, const xdr::Void& /*arguments*/) {
  const CallState& state = CallState::of(call);
  if (session_connection_of(state) != nullptr) {
    state.shard.engine().server->sessions.end_without_lingering(
        *session_connection_of(state)->session);
  }
  return {};
}

}  // namespace

Program make_session_program() {
  Program program("session", protocol::program, protocol::version);
  program.add(protocol::bind, &bind).add(protocol::fence, &fence).add(protocol::end, &end);
  return program;
}

}  // namespace rdmarpc::svc
