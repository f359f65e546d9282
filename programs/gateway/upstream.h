#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "base/fd.h"
#include "programs/gateway/gateway.h"
#include "runtime/loop.h"

namespace rdmarpc::gateway {

/// An upstream's connection may claim no more than its client has proved.
struct ClientProof {
  explicit ClientProof(const Peer& client);

  bool privileged;
  /// The client is on RDMA, where no privilege shows, and is not known to lack it.
  bool unknown;
  /// A client on this machine has its own uid, and any other has that of the user nobody.
  uid_t uid;
};

/// An Upstream is a server that calls are forwarded to, with its addresses and its recent failures.
/// All shards use it.
class Upstream {
 public:
  /// May block. Throws Error.
  Upstream(const Url& url, const Options& options);

  const Url& url() const { return url_; }
  const std::vector<Address>& addresses() const { return addresses_; }
  Duration reply_timeout() const { return reply_timeout_; }

  /// Starts to connect, as xprt::connect_socket() does.
  Fd connect(const Address& address, const TransportOptions& options,
             const ClientProof& client) const;
  /// Returns the index in addresses() to try first.
  size_t preferred() const { return preferred_; }
  /// Returns how long to wait before connecting. Clients come back at once when their connection
  /// closes, and would otherwise spin on an upstream that is down.
  Duration backoff(TimePoint now) const;

  void connected(size_t place);
  void answered();
  /// `fault` tells a failure from the upstream's closing an idle connection.
  void ended(const std::string& why, bool fault, TimePoint now);

  /// Returns false if too many connections linger already, with no call that is still wanted. No
  /// other limit counts such connections.
  bool start_lingering();
  void stop_lingering() { --lingering_; }

  /// Runs `change(Traffic&)` on the loop's own part of the totals.
  template <class Change>
  void count(const Loop& loop, Change change) {
    Tally& tally = tallies_[loop.index() % tallies_.size()];
    const std::lock_guard lock(tally.mutex);
    change(tally.traffic);
  }

  /// The caller fills in the routes.
  UpstreamReport report() const;

 private:
  struct alignas(64) Tally {
    mutable std::mutex mutex;
    Traffic traffic;
  };

  Url url_;
  std::vector<Address> addresses_;
  bool reserved_port_;
  Duration reply_timeout_;

  std::atomic<size_t> preferred_{0};
  std::atomic<unsigned> lingering_{0};
  std::atomic<bool> down_{false};
  mutable std::mutex mutex_;
  std::string last_error_;
  TimePoint last_error_at_;
  std::array<Tally, 16> tallies_;
};

}  // namespace rdmarpc::gateway
