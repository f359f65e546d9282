// Makes the lock manager one that clients can find: by the host's rpcbind, or by a portmapper of
// its own. What that needs beside the server's own listeners is on a second, small Server, so that
// NFS itself is never served on UDP.
#pragma once

#include "programs/nlm/core.h"
#include "programs/nlm/portmapper.h"
#include "programs/nlm/registration.h"
#include "rdmarpc/server.h"

namespace rdmarpc::nlm {

/// How clients find the lock manager.
struct Availability {
  /// Why they cannot, or nothing.
  std::string obstacle{};
  /// The server's TCP listeners to which the portmapper sends them.
  std::vector<Address> listeners{};
  bool has_own_portmapper = false;
  /// As in RegistrationPlan.
  std::string host_monitor{};
};

/// Only one thread uses it at a time. Its functions may block for a few seconds.
class Advertiser {
 public:
  /// With another port than the usual one, the host's rpcbind is left alone.
  Advertiser(std::shared_ptr<Core> core, uint16_t portmapper_port, bool lists_version_4)
      : core_(std::move(core)),
        portmapper_port_(portmapper_port),
        lists_version_4_(lists_version_4) {}

  /// It is cheap while nothing changes. `listeners` are the server's.
  Availability update(const std::vector<Url>& listeners);
  void withdraw();
  /// Lets the next update() try at once what has failed.
  void forget_failure() { failure_.clear(); }

 private:
  /// What the second server is made from.
  struct Layout {
    std::vector<Url> listeners;
    bool has_portmapper = false;

    bool operator==(const Layout& other) const = default;
  };

  /// Returns why it could not, or nothing.
  std::string open(const Layout& layout);
  void start_server(const Layout& layout);
  Availability through_rpcbind(const std::vector<Url>& listeners);

  const std::shared_ptr<Core> core_;
  const uint16_t portmapper_port_;
  const bool lists_version_4_;
  /// Once this is set, port 111 is left alone, even while rpcbind restarts.
  bool has_seen_rpcbind_ = false;
  bool has_warned_of_rpcbind_ = false;
  std::optional<Server> server_;
  Layout layout_;
  std::string failure_;
  std::chrono::steady_clock::time_point retry_at_;
  Registration registration_;
};

}  // namespace rdmarpc::nlm
