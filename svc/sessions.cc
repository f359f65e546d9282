#include "svc/sessions.h"

#include <random>

namespace rdmarpc::svc {
namespace {

// Bounds on one session, so that it cannot use up what all of them share.
constexpr size_t max_bindings = 2 * rpc::session::max_serials;
constexpr size_t max_replays = 32768;

uint64_t new_incarnation() {
  std::random_device random;
  return uint64_t{random()} << 32 | random() | 1;
}

}  // namespace

std::optional<bool> Sessions::bind(const rpc::session::BindArguments& arguments,
                                   const std::shared_ptr<Binding>& binding, xprt::TimePoint now) {
  const uint64_t incarnation = new_incarnation();
  const std::lock_guard lock(mutex_);
  const auto [place, is_new] = sessions_.try_emplace(arguments.id);
  BoundSession& session = place->second;
  if (!session.bindings.try_emplace(arguments.serial, binding).second) {
    return std::nullopt;
  }
  if (is_new) {
    session.id = arguments.id;
    session.incarnation = incarnation;
    session.began_at = now;
    session.identity = std::make_shared<SessionIdentity>();
    session.identity->id = ++last_id_;
    session.identity->host_name = arguments.host_name.value;
  } else if (session.live_bindings == 0) {
    lingering_.erase(session.expiry);
  }
  ++session.live_bindings;
  binding->session = &session;
  forget_unwanted(session, arguments.serials);
  return is_new;
}

void Sessions::forget_unwanted(BoundSession& session, const rpc::session::Serials& serials) {
  finished_bindings_ -= std::erase_if(session.bindings, [&](const auto& entry) {
    const auto& [serial, binding] = entry;
    return binding->finished && serial <= serials.last &&
           std::ranges::count(serials.wanted.value, serial) == 0;
  });
}

std::shared_ptr<Binding> Sessions::find(BoundSession& session, uint64_t serial,
                                        const rpc::session::Serials& serials) {
  const std::lock_guard lock(mutex_);
  forget_unwanted(session, serials);
  const auto found = session.bindings.find(serial);
  return found != session.bindings.end() ? found->second : nullptr;
}

void Sessions::say_goodbye(BoundSession& session) {
  const std::lock_guard lock(mutex_);
  session.said_goodbye = true;
}

void Sessions::unbind(Binding& binding, xprt::TimePoint now) {
  const std::lock_guard lock(mutex_);
  BoundSession& session = *binding.session;
  binding.finished = true;
  if (--session.live_bindings == 0) {
    session.expiry =
        lingering_.emplace(session.said_goodbye ? now : now + limits_.linger, &session);
  }
  if (++finished_bindings_ > limits_.max_lingering || session.bindings.size() > max_bindings) {
    finished_bindings_ -= std::erase_if(
        session.bindings, [&](const auto& entry) { return entry.second.get() == &binding; });
  }
}

bool Sessions::keep(BoundSession& session, ReplyLog::Entry& entry, xprt::TimePoint now) {
  const std::lock_guard lock(mutex_);
  if (session.replays.size() < max_replays && !std::exchange(entry.taken, true)) {
    session.replays.try_emplace(
        entry.xid, BoundSession::Replay{std::move(entry.reply), std::move(entry.allowance), {}});
    session.has_replays = true;
  }
  // The client counts from its latest question, and the answer to an earlier one may be lost.
  const auto found = session.replays.find(entry.xid);
  if (found != session.replays.end()) {
    found->second.until = now + rpc::session::replay_period;
  }
  return found != session.replays.end();
}

bool Sessions::replay(BoundSession& session, CallState& call, xprt::TimePoint now) {
  if (!session.has_replays) {
    return false;
  }
  std::unique_lock lock(mutex_);
  std::erase_if(session.replays, [&](const auto& replay) { return replay.second.until < now; });
  const auto found = session.replays.extract(call.header.xid);
  session.has_replays = !session.replays.empty();
  lock.unlock();
  if (found) {
    found.mapped().reply.load(call);
    StoredReply::answer(call);
  }
  return !found.empty();
}

Sessions::Identities Sessions::expire(xprt::TimePoint now) {
  Identities ended;
  const std::lock_guard lock(mutex_);
  while (!lingering_.empty() &&
         (lingering_.begin()->first <= now || lingering_.size() > limits_.max_lingering)) {
    BoundSession& session = *lingering_.begin()->second;
    lingering_.erase(lingering_.begin());
    finished_bindings_ -= session.bindings.size();
    ended.push_back(std::move(session.identity));
    sessions_.erase(rpc::session::Id(session.id));
  }
  return ended;
}

xprt::TimePoint Sessions::next_expiry() {
  const std::lock_guard lock(mutex_);
  return lingering_.empty() ? xprt::TimePoint::max() : lingering_.begin()->first;
}

// They stay in place, since calls that handlers still hold point to them.
Sessions::Identities Sessions::end_all() {
  Identities ended;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, session] : sessions_) {
    ended.push_back(session.identity);
  }
  return ended;
}

std::vector<SessionReport> Sessions::report(xprt::TimePoint now) {
  std::vector<SessionReport> reports;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, session] : sessions_) {
    SessionReport& report = reports.emplace_back(SessionReport{
        session.identity->id, session.identity->host_name, now - session.began_at, {}});
    for (const auto& [serial, binding] : session.bindings) {
      if (!binding->finished) {
        report.connections.push_back({binding->connection_id, binding->path});
      }
    }
  }
  std::ranges::sort(reports, {}, &SessionReport::id);
  return reports;
}

void end_sessions(const ProgramTable& programs, const Sessions::Identities& ended) {
  for (const std::shared_ptr<SessionIdentity>& identity : ended) {
    programs.announce(PeerSession(identity), SessionEvent::down);
    identity->values.release();
  }
}

}  // namespace rdmarpc::svc
