#include "clnt/multipath.h"

#include <sys/random.h>
#include <unistd.h>

#include "base/guarded.h"
#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::clnt {
namespace {

using svc::OutgoingCall;

constexpr unsigned max_path_connections = 64;
constexpr unsigned max_connections = 256;
constexpr Duration first_backoff = std::chrono::milliseconds(10);
// Room can appear without a reply: when a send queue drains, or buffers have been added.
constexpr Duration recheck_period = std::chrono::milliseconds(5);
constexpr std::chrono::milliseconds end_timeout{200};

std::string own_host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// Replies tend to come in the order of their calls, so an idle connection is seldom far from the
// one last chosen.
PathConnection* least_busy(PathState& path) {
  PathConnection* best = nullptr;
  const size_t first = path.last_chosen;
  for (size_t step = 0;
       step < path.connections.size() && (best == nullptr || best->in_flight() != 0); ++step) {
    const size_t index = (first + step) % path.connections.size();
    PathConnection* const connection = path.connections[index];
    if ((best == nullptr || connection->in_flight() < best->in_flight()) &&
        connection->has_room()) {
      best = connection;
      path.last_chosen = index;
    }
  }
  return best;
}

}  // namespace

Multipath::Multipath(svc::Shard& shard, SessionOptions options, uint64_t seed)
    : shard_(shard),
      options_(std::move(options)),
      host_name_(own_host_name()),
      jitter_(seed),
      recovery_(
          shard.loop(), connections_, [this](OutgoingCall& call) { resends_.push_back(call); },
          [this] {
            needs_settling_ = true;
            advance_.schedule(shard_.loop());
          }),
      advance_([this] { advance(); }),
      recheck_([this] { advance(); }),
      start_grace_([this] { std::exchange(on_start_, nullptr)({}); }) {
  for (const auto time :
       {options_.heartbeat_interval, options_.heartbeat_timeout, options_.max_backoff}) {
    if (time < std::chrono::milliseconds(1) || time > std::chrono::hours(24)) {
      throw InvalidArgument("heartbeat times and the longest back-off must be from 1 ms to a day");
    }
  }
  if (getentropy(id_.data(), id_.size()) != 0) {
    throw Error("cannot make a session id: " + errno_text(errno));
  }
}

uint64_t Multipath::add_path(const Path& path, svc::Resolved target) {
  unsigned connections = path.connections;
  for (const std::shared_ptr<PathState>& other : paths_) {
    connections += other->status.path.connections;
  }
  if (path.connections == 0 || path.connections > max_path_connections ||
      connections > max_connections) {
    throw InvalidArgument(fmt::format("a path has 1 to {} connections, and a session at most {}",
                                      max_path_connections, max_connections));
  }
  const uint64_t id = ++last_path_id_;
  const auto reconnect = [this, id] {
    connect(*std::ranges::find_if(paths_, [&](const auto& each) { return each->status.id == id; }));
  };
  const auto& state =
      paths_.emplace_back(std::make_shared<PathState>(std::move(target), reconnect));
  state->status = {.id = id, .path = path};
  connect(state);
  return id;
}

void Multipath::remove_path(uint64_t id) {
  const auto found =
      std::ranges::find_if(paths_, [&](const auto& path) { return path->status.id == id; });
  if (found == paths_.end()) {
    throw InvalidArgument(fmt::format("the session has no path {}", id));
  }
  if (paths_.size() == 1) {
    throw InvalidArgument("the last path cannot be removed; add another first");
  }
  (*found)->removed = true;
  (*found)->retry.cancel();
  paths_.erase(found);
  needs_settling_ = true;
  advance_.schedule(shard_.loop());
}

std::vector<PathStatus> Multipath::paths() const {
  std::vector<PathStatus> statuses;
  statuses.reserve(paths_.size());
  for (const std::shared_ptr<PathState>& path : paths_) {
    statuses.push_back(path->status);
  }
  return statuses;
}

void Multipath::connect(const std::shared_ptr<PathState>& path) {
  const Address& peer = path->target.addresses[path->next_address % path->target.addresses.size()];
  for (size_t count = path->connections.size(); count < path->status.path.connections; ++count) {
    PathConnection& connection = *connections_.emplace_back(std::make_shared<PathConnection>(
        static_cast<PathConnection::Owner&>(*this), shard_, path, recovery_.take_serial()));
    path->connections.push_back(&connection);
    connection.open(
        path->target.transport.connect({&shard_, account_}, peer, path->status.path.source));
  }
}

rpc::session::BindArguments Multipath::bind_arguments(const PathConnection& connection) const {
  return {.id = id_,
          .serial = connection.serial(),
          .window = shard_.options().credits,
          .host_name = {host_name_},
          .path = {connection.path().status.path.url.substr(0, rpc::session::Name::max_length)},
          .serials = recovery_.serials()};
}

void Multipath::ready(PathConnection& connection) {
  PathState& path = connection.path();
  path.failed_attempts = 0;
  path.up_at = shard_.loop().now();
  connection.expect_calls(queued_);
  needs_settling_ = true;
  advance_.schedule(shard_.loop());
  if (++path.status.connections_up == 1) {
    announce(path);
  }
  check_start();
}

void Multipath::closed(PathConnection& connection, bool was_ready,
                       const xprt::Connection& transport) {
  PathState& path = connection.path();
  std::erase(path.connections, &connection);
  path.status.connections_up -= was_ready ? 1 : 0;
  needs_settling_ = true;
  advance_.schedule(shard_.loop());
  if (closed_ || path.removed) {
    return;
  }
  path.status.last_error = transport.close_reason();
  path.last_cause = transport.close_cause();
  path.status.failures += was_ready ? 1 : 0;
  if (!path.retry.running()) {
    path.failed_attempts += was_ready ? 0 : 1;
    path.next_address += was_ready ? 0 : 1;
    // A path that fails as soon as it is up keeps backing off.
    const Duration longest = options_.max_backoff;
    const bool was_steady = was_ready && shard_.loop().now() - path.up_at > longest;
    path.backoff =
        std::min(was_steady ? first_backoff : std::max(path.backoff * 2, first_backoff), longest);
    path.retry.start(shard_.loop(), path.backoff / 1024 * (512 + jitter_() % 513));
  }
  if (was_ready && !path.is_up()) {
    announce(path);
  }
  check_start();
}

void Multipath::silent(PathConnection& connection, const std::string& reason) {
  for (PathConnection* each : std::vector(connection.path().connections)) {
    each->close(reason, true);
  }
}

void Multipath::announce(const PathState& path) const {
  log(LogLevel::info, "path {} is {}", path.status.path.url,
      path.is_up() ? "up" : "down: " + path.status.last_error);
  if (options_.on_path_change && !path.removed) {
    guarded(
        [&] { options_.on_path_change(path.status); },
        [](const Error& error) { log(LogLevel::error, "on_path_change threw: {}", error.what()); });
  }
}

void Multipath::await_start(std::function<void(std::optional<Error>)> done) {
  on_start_ = std::move(done);
  check_start();
}

// The start waits a little for all paths, so that the first calls do not go to a standby.
void Multipath::check_start() {
  if (!on_start_) {
    return;
  }
  bool any_up = false;
  bool all_known = true;
  std::string errors;
  for (const std::shared_ptr<PathState>& path : paths_) {
    any_up |= path->is_up();
    all_known &= path->status.connections_up == path->status.path.connections ||
                 path->failed_attempts >= path->target.addresses.size() ||
                 path->status.failures != 0;
    errors += fmt::format("{}{}: {}", errors.empty() ? "cannot connect to " : "; nor to ",
                          path->status.path.url, path->status.last_error);
  }
  if (all_known) {
    start_grace_.cancel();
    std::exchange(on_start_, nullptr)(
        any_up ? std::nullopt : std::optional(Error(errors, paths_.front()->last_cause)));
  } else if (any_up && !start_grace_.running()) {
    start_grace_.start(shard_.loop(), options_.heartbeat_timeout);
  }
}

// A standby is used only while no better path is up, however congested the better paths are.
PathConnection* Multipath::choose() {
  unsigned priority = UINT32_MAX;
  for (const std::shared_ptr<PathState>& path : paths_) {
    priority = path->is_up() ? std::min(priority, path->priority()) : priority;
  }
  PathConnection* best = nullptr;
  const size_t first = next_path_;
  for (size_t step = 0; step < paths_.size(); ++step) {
    const size_t index = (first + step) % paths_.size();
    PathState& path = *paths_[index];
    if (path.priority() != priority ||
        (best != nullptr && (options_.policy == PathPolicy::round_robin ||
                             path.status.in_flight >= best->path().status.in_flight))) {
      continue;
    }
    if (PathConnection* const connection = least_busy(path)) {
      best = connection;
      next_path_ = index + 1;
    }
  }
  return best;
}

bool Multipath::submit(OutgoingCall& call) {
  if (closed_) {
    return false;
  }
  PathConnection* const connection = queue_.empty() && resends_.empty() ? choose() : nullptr;
  if (connection == nullptr && queued_ >= options_.max_queued) {
    call.fail({.code = Status::Code::congested});
    return false;
  }
  ++calls_;
  if (connection != nullptr) {
    connection->send(call);
  } else {
    ++queued_;
    queue_.push_back(call);
    advance_.schedule(shard_.loop());
  }
  return true;
}

bool Multipath::intercept(OutgoingCall& call, Status& status) {
  auto* const connection =
      static_cast<PathConnection*>(std::exchange(call.failover.sent_on, nullptr));
  if (connection == nullptr) {
    queued_ -= call.failover.sent_before ? 0 : 1;
    call.unlink();
  } else {
    connection->returned(call, status.ok());
    needs_settling_ |=
        connection->state() == PathConnection::State::closed || connection->path().removed;
    progressed();
    if (status.code == Status::Code::connection_lost && !closed_) {
      connection->in_doubt.push_back(call);
      return true;
    }
  }
  --calls_;
  return false;
}

void Multipath::progressed() {
  if (needs_settling_ || !queue_.empty() || !resends_.empty()) {
    advance_.schedule(shard_.loop());
  }
}

void Multipath::advance() {
  if (std::exchange(needs_settling_, false)) {
    settle_connections();
  }
  PathConnection* connection = nullptr;
  while ((!resends_.empty() || !queue_.empty()) && (connection = choose()) != nullptr) {
    queued_ -= resends_.empty() ? 1 : 0;
    auto& call = static_cast<OutgoingCall&>(take_front(resends_.empty() ? queue_ : resends_));
    if (recovery_.is_safe(call, *connection)) {
      connection->send(call);
    } else {
      Recovery::give_up(call, "the server lost its reply before it could be sent again");
    }
  }
  bool any_ready = false;
  for (const std::shared_ptr<PathConnection>& each : connections_) {
    each->expect_calls(queued_);
    any_ready |= each->state() == PathConnection::State::ready;
  }
  if (any_ready && (!resends_.empty() || !queue_.empty()) && !recheck_.running()) {
    recheck_.start(shard_.loop(), recheck_period);
  }
}

void Multipath::settle_connections() {
  for (auto next = connections_.begin(); next != connections_.end() && !closed_;) {
    PathConnection& connection = **next;
    if (connection.path().removed && connection.in_flight() == 0) {
      connection.close("its path was removed", false);
    }
    const bool settled =
        connection.state() == PathConnection::State::closed && recovery_.advance(connection);
    next = settled ? connections_.erase(next) : std::next(next);
  }
}

void Multipath::close(std::function<void()> done) {
  closed_ = true;
  const auto end_calls = [](List<xprt::Request>& calls) {
    while (!calls.empty()) {
      static_cast<OutgoingCall&>(calls.front())
          .end({.code = Status::Code::connection_lost, .detail = "the session was closed"});
    }
  };
  end_calls(queue_);
  end_calls(resends_);
  for (const std::shared_ptr<PathState>& path : paths_) {
    path->retry.cancel();
  }
  PathConnection* end_on = nullptr;
  for (const std::shared_ptr<PathConnection>& connection : connections_) {
    end_calls(connection->in_doubt);
    end_on = connection->state() == PathConnection::State::ready && connection->incarnation() != 0
                 ? connection.get()
                 : end_on;
  }
  const auto finish = [this, done = std::move(done)] {
    close_connections();
    done();
  };
  if (end_on == nullptr) {
    finish();
  } else {
    end_on->control_call(rpc::session::end, {}, end_timeout,
                         [finish](const Result<xdr::Void>&) { finish(); });
  }
}

void Multipath::close_connections() {
  for (const std::shared_ptr<PathConnection>& connection : connections_) {
    connection->close("the session was closed", false);
  }
}

}  // namespace rdmarpc::clnt
