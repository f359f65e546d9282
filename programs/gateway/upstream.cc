#include "programs/gateway/upstream.h"

#include <netinet/tcp.h>
#include <sys/fsuid.h>

#include <future>

#include "base/address.h"
#include "base/log.h"
#include "programs/nfs3/numbers.h"
#include "svc/resolve.h"
#include "xprt/net/socket.h"

namespace rdmarpc::gateway {
namespace {

constexpr std::chrono::milliseconds backoff_after_failure{500};
constexpr unsigned max_lingering = 32;

// A machine that has crashed sends nothing, and its calls would wait for the whole reply timeout.
void keep_alive(const Fd& socket, std::chrono::milliseconds within) {
  constexpr int probes = 4;
  const int on = 1;
  const auto seconds =
      static_cast<int>(std::clamp<int64_t>(within.count() / 1000 / (probes + 1), 1, 3600));
  setsockopt(socket.get(), IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
  setsockopt(socket.get(), IPPROTO_TCP, TCP_KEEPINTVL, &seconds, sizeof seconds);
  setsockopt(socket.get(), IPPROTO_TCP, TCP_KEEPCNT, &probes, sizeof probes);
  setsockopt(socket.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

// A socket belongs to the file-system uid of the thread that makes it. That thread cannot be a
// shard, since RDMA devices refuse a thread whose ids have ever changed.
Fd connect_as(uid_t owner, const Address& address, const TransportOptions& options) try {
  const auto connect = [&] {
    ::setfsuid(owner);
    return xprt::connect_socket(address, std::nullopt, options);
  };
  return std::async(std::launch::async, connect).get();
} catch (const std::system_error& error) {
  throw Error("cannot start a thread: " + error.code().message(), error.code().value());
}

}  // namespace

ClientProof::ClientProof(const Peer& client)
    : privileged(client.is_privileged()),
      unknown(!privileged && !client.local_uid() && client.traits().is_rdma),
      uid(client.local_uid().value_or(nfs3::nobody)) {}

Upstream::Upstream(const Url& url, const Options& options)
    : reserved_port_(options.reserved_port), reply_timeout_(options.reply_timeout) {
  if (url.scheme != "tcp" || url.port == 0) {
    throw InvalidArgument(
        fmt::format("cannot forward to '{}'; give tcp://HOST:PORT, where the upstream listens",
                    escaped(url.to_string())));
  }
  addresses_ = svc::resolve(url.to_string()).addresses;
  for (Address& address : addresses_) {
    // A connection to a wildcard really goes to loopback.
    if (address.is_wildcard()) {
      address = *Address::parse(address.family() == AF_INET6 ? "::1" : "127.0.0.1", address.port());
    }
  }
  url_ = {url.scheme, url.host, addresses_.front().port(), {}};
}

Fd Upstream::connect(const Address& address, const TransportOptions& options,
                     const ClientProof& client) const {
  Fd socket;
  if (reserved_port_ && (client.privileged || client.unknown)) {
    socket = xprt::connect_from_reserved_port(address, wildcard(address.family()), options);
    if (!socket) {
      throw Error("every reserved port is in use");
    }
  } else if (!client.privileged && ::geteuid() == 0) {
    // An upstream on this machine may trust root's sockets as it does reserved ports.
    socket = connect_as(client.uid, address, options);
  } else {
    socket = xprt::connect_socket(address, std::nullopt, options);
  }
  keep_alive(socket, options.stall_timeout);
  return socket;
}

Duration Upstream::backoff(TimePoint now) const {
  const std::lock_guard lock(mutex_);
  return down_ ? std::max(last_error_at_ + backoff_after_failure - now, Duration{}) : Duration{};
}

void Upstream::connected(size_t place) {
  preferred_ = place;
  down_ = false;
}

void Upstream::answered() {
  if (down_.load(std::memory_order_relaxed)) {
    down_ = false;
  }
}

void Upstream::ended(const std::string& why, bool fault, TimePoint now) {
  const std::lock_guard lock(mutex_);
  last_error_ = why;
  last_error_at_ = now;
  if (fault) {
    down_ = true;
  }
}

bool Upstream::start_lingering() {
  if (++lingering_ <= max_lingering) {
    return true;
  }
  --lingering_;
  return false;
}

UpstreamReport Upstream::report() const {
  UpstreamReport report{.url = url_, .addresses = addresses_};
  Traffic& total = report.traffic;
  for (const Tally& tally : tallies_) {
    const std::lock_guard lock(tally.mutex);
    total.connections += tally.traffic.connections;
    total.pending_calls += tally.traffic.pending_calls;
    total.calls += tally.traffic.calls;
    total.callbacks += tally.traffic.callbacks;
    total.callback_replies += tally.traffic.callback_replies;
    total.failures += tally.traffic.failures;
    total.latency += tally.traffic.latency;
  }
  const std::lock_guard lock(mutex_);
  report.state = total.connections != 0 ? "up" : "idle";
  if (down_) {
    report.state = "down";
  }
  if (!last_error_.empty()) {
    report.last_error = last_error_;
    report.last_error_age = Clock::now() - last_error_at_;
  }
  return report;
}

}  // namespace rdmarpc::gateway
