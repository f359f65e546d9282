// A session with two paths to a server with three shards, all stepped on the memory fabric.
#pragma once

#include "tests/xprt/rdma/stepped.h"

namespace rdmarpc::sim {

/// The session goes first, and what it leaves behind is in the scheduler's violations.
struct TwoPaths {
  explicit TwoPaths(Scheduler& its_scheduler, MemoryRules rules = MemoryRules::roce)
      : scheduler(its_scheduler),
        server_fabric(network, Device::with(rules)),
        client_fabric(network, Device::with(rules)) {}

  /// Call once the options and `paths` are as the test wants them.
  void start(Program program) {
    const Address address =
        server.emplace(scheduler, server_fabric, options, std::move(program)).listen();
    session.emplace(scheduler, client_fabric, address, paths, chosen);
  }

  bool becomes_whole() {
    return scheduler.run_until([&] { return session->is_whole(); }, std::chrono::minutes(1));
  }

  std::string host_of(size_t path) const { return paths.at(path).source->host(); }

  /// The ends that a path's connections have on the client, and on the server.
  std::vector<Probe*> client_ends(size_t path) const {
    return ends(client_fabric, path, &fabric::Endpoint::local_address);
  }
  std::vector<Probe*> server_ends(size_t path) const {
    return ends(server_fabric, path, &fabric::Endpoint::peer_address);
  }

  Scheduler& scheduler;
  Switch network{scheduler};
  MemoryFabric server_fabric;
  MemoryFabric client_fabric;
  ServerOptions options{.shards = 3};
  SessionOptions chosen;
  std::vector<Path> paths{{"rdma://first", Address::parse("127.0.0.2"), 2},
                          {"rdma://second", Address::parse("127.0.0.3"), 1}};
  std::optional<SteppedServer> server;
  std::optional<SteppedSession> session;

 private:
  std::vector<Probe*> ends(const MemoryFabric& side, size_t path,
                           Address (fabric::Endpoint::*client)() const) const {
    std::vector<Probe*> found = side.probes();
    std::erase_if(found, [&](Probe* end) {
      return (dynamic_cast<fabric::Endpoint&>(*end).*client)().host() != host_of(path);
    });
    return found;
  }
};

}  // namespace rdmarpc::sim
