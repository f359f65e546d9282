// What the daemon prints when it starts: its listeners, and how to mount each export.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "programs/gateway/gateway.h"
#include "rdmarpc/address.h"
#include "rdmarpc/nfs.h"

namespace rdmarpc::cmd {

/// Says why a client that mounts an address of the server cannot have locks, or nothing.
using LockObstacle = std::function<std::string(const Address&)>;

struct Obstacles {
  /// Only version 3 depends on this.
  LockObstacle locks;
  /// Why the exports are not served over version 4, or nothing.
  std::string version4{};
};

/// `listeners` are as Server::listen() returned them. For one on a wildcard address, the mount
/// command names the entry of `local` that the export's clients are most likely to reach. It
/// has version 4.2 where all of those clients will be let in, and otherwise version 3. No command
/// mounts without locks, since programs could then corrupt their data.
std::string announcement(const std::vector<Url>& listeners,
                         const std::vector<fs::ExportOptions>& exports,
                         const std::vector<Address>& local, const Obstacles& obstacles);

/// Lists the routes, and says for each listener how to mount a path that the upstream exports.
std::string route_announcement(const std::vector<Url>& listeners, const gateway::Gateway& forwarder,
                               const std::vector<Network>& allow,
                               const std::vector<Address>& local);

}  // namespace rdmarpc::cmd
