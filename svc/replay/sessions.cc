#include "svc/replay/sessions.h"

#include <random>

#include "svc/shards/shard.h"

namespace rdmarpc::svc {
namespace {

uint64_t new_incarnation() {
  std::random_device random;
  return uint64_t{random()} << 32 | random() | 1;
}

}  // namespace

bool SessionConnection::covers(const CallState& call) const {
  return !call.procedure->idempotent || call.procedure->once_in_sessions;
}

bool SessionConnection::admit(CallState& call) {
  return !call.shard.engine().server->sessions.replay(*session, call);
}

// A session whose heartbeats went unanswered would give up the calls that the drain waits for.
// Once no such call is left, nothing that the session sends keeps the connection open.
bool SessionConnection::is_answered_during_drain(uint32_t program) const {
  const auto is_awaited = [&](const std::unique_ptr<CallState>& call) {
    const CallState::Stage stage = call->stage();
    return stage != CallState::Stage::free && call->connection == connection &&
           (stage == CallState::Stage::arriving || call->header.program != program);
  };
  return program == rpc::session::program &&
         std::ranges::any_of(static_cast<Shard&>(connection->shard()).calls(), is_awaited);
}

void SessionConnection::connection_finished() {
  auto& home = static_cast<Shard&>(std::exchange(connection, nullptr)->shard());
  home.engine().server->sessions.unbind(*this, home.loop().now());
  home.watch_sessions();
}

std::optional<bool> Sessions::bind(const rpc::session::BindArguments& arguments,
                                   const std::shared_ptr<SessionConnection>& member,
                                   TimePoint now) {
  const uint64_t incarnation = new_incarnation();
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = sessions_.try_emplace(arguments.id);
  BoundSession& session = place->second;
  if (!session.connections.try_emplace(arguments.serial, member).second) {
    return std::nullopt;
  }
  if (is_new) {
    session.id = arguments.id;
    session.incarnation = incarnation;
    session.began_at = now;
    session.identity = std::make_shared<SessionIdentity>();
    session.identity->id = ++last_id_;
    session.identity->host_name = arguments.host_name.value;
  } else if (session.live_connections == 0) {
    lingering_.erase(session.expiry);
  }
  ++session.live_connections;
  member->session = &session;
  forget_unwanted(session, arguments.serials);
  return is_new;
}

void Sessions::forget_unwanted(BoundSession& session, const rpc::session::Serials& serials) {
  finished_connections_ -= std::erase_if(session.connections, [&](const auto& entry) {
    const auto& [serial, member] = entry;
    return member->finished && serial <= serials.last &&
           std::ranges::count(serials.wanted.value, serial) == 0;
  });
}

std::shared_ptr<SessionConnection> Sessions::find(BoundSession& session, uint64_t serial,
                                                  const rpc::session::Serials& serials) {
  const std::lock_guard lock(mutex_);
  forget_unwanted(session, serials);
  const auto found = session.connections.find(serial);
  return found != session.connections.end() ? found->second : nullptr;
}

void Sessions::end_without_lingering(BoundSession& session) {
  const std::lock_guard lock(mutex_);
  session.has_ended = true;
}

void Sessions::unbind(SessionConnection& member, TimePoint now) {
  const std::lock_guard lock(mutex_);
  BoundSession& session = *member.session;
  member.finished = true;
  if (--session.live_connections == 0) {
    session.expiry = lingering_.emplace(session.has_ended ? now : now + limits_.linger, &session);
  }
  if (++finished_connections_ > limits_.max_lingering ||
      session.connections.size() > max_connections) {
    finished_connections_ -= std::erase_if(
        session.connections, [&](const auto& entry) { return entry.second.get() == &member; });
  }
}

bool Sessions::keep(BoundSession& session, ReplyLog::Entry& entry, TimePoint now) {
  const std::lock_guard lock(mutex_);
  if (session.replays.size() < max_replays && !std::exchange(entry.taken, true)) {
    session.replays.try_emplace(
        entry.xid, BoundSession::Replay{std::move(entry.reply), std::move(entry.allowance),
                                        replay_expiries_.end()});
    session.has_replays = true;
  }
  // Each FENCE restarts the expiry, since the client times it from the last one that it sent.
  const auto found = session.replays.find(entry.xid);
  if (found != session.replays.end()) {
    auto& expiry = found->second.expiry;
    if (expiry != replay_expiries_.end()) {
      replay_expiries_.erase(expiry);
    }
    expiry =
        replay_expiries_.emplace(now + rpc::session::replay_period, std::pair(&session, entry.xid));
  }
  return found != session.replays.end();
}

bool Sessions::replay(BoundSession& session, CallState& call) {
  if (!session.has_replays) {
    return false;
  }
  std::unique_lock lock(mutex_);
  const auto found = session.replays.extract(call.header.xid);
  if (found) {
    replay_expiries_.erase(found.mapped().expiry);
  }
  session.has_replays = !session.replays.empty();
  lock.unlock();
  if (found) {
    found.mapped().reply.load(call);
    StoredReply::answer(call);
  }
  return !found.empty();
}

Sessions::Identities Sessions::expire(TimePoint now) {
  Identities ended;
  const std::lock_guard lock(mutex_);
  while (!replay_expiries_.empty() && replay_expiries_.begin()->first <= now) {
    const auto [session, xid] = replay_expiries_.begin()->second;
    replay_expiries_.erase(replay_expiries_.begin());
    session->replays.erase(xid);
    session->has_replays = !session->replays.empty();
  }
  while (!lingering_.empty() &&
         (lingering_.begin()->first <= now || lingering_.size() > limits_.max_lingering)) {
    BoundSession& session = *lingering_.begin()->second;
    lingering_.erase(lingering_.begin());
    finished_connections_ -= session.connections.size();
    for (const auto& [xid, replay] : session.replays) {
      replay_expiries_.erase(replay.expiry);
    }
    ended.push_back(std::move(session.identity));
    sessions_.erase(rpc::session::Id(session.id));
  }
  return ended;
}

TimePoint Sessions::next_expiry() {
  const std::lock_guard lock(mutex_);
  const auto first = [](const auto& times) {
    return times.empty() ? TimePoint::max() : times.begin()->first;
  };
  return std::min(first(lingering_), first(replay_expiries_));
}

// The sessions are not erased, since calls that handlers still hold point to them.
Sessions::Identities Sessions::end_all() {
  Identities ended;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, session] : sessions_) {
    ended.push_back(session.identity);
  }
  return ended;
}

std::vector<SessionReport> Sessions::report(TimePoint now) {
  std::vector<SessionReport> reports;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, session] : sessions_) {
    SessionReport& report = reports.emplace_back(SessionReport{
        session.identity->id, session.identity->host_name, now - session.began_at, {}});
    for (const auto& [serial, member] : session.connections) {
      if (!member->finished) {
        report.connections.push_back({member->connection_id, member->path});
      }
    }
  }
  std::ranges::sort(reports, {}, &SessionReport::id);
  return reports;
}

void end_sessions(const ProgramTable& programs, const Sessions::Identities& ended) {
  for (const std::shared_ptr<SessionIdentity>& identity : ended) {
    programs.notify_session_handlers(SessionIdentity::handle(identity), SessionEvent::down);
    identity->values.release();
  }
}

}  // namespace rdmarpc::svc
