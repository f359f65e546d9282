#pragma once

#include <list>

#include "tests/xprt/rdma/scripted_peer.h"
#include "tests/xprt/rdma/service.h"
#include "tests/xprt/rdma/stepped.h"

namespace rdmarpc::sim {

using Code = Status::Code;
using Endings = std::vector<Code>;

constexpr uint32_t garbage_args = 4;

/// A Short call, with a fresh xid unless one is given.
Message call_to(uint32_t procedure, const Data& arguments = {}, std::optional<uint32_t> xid = {});
/// With `size` bytes in a Write chunk, and in a Read chunk.
Message fetch_call(ScriptedPeer& peer, uint32_t size);
Message store_call(ScriptedPeer& peer, uint32_t size);
/// A Short reply, which returns the call's chunks unused.
Message reply_to(const Message& call, const Data& results = {}, uint32_t accept_stat = 0);
Message chunk_error(const Message& call);

/// A violation or a leak fails the test.
struct World {
  World();
  ~World();

  Scheduler scheduler{1};
  Switch network{scheduler};
  std::vector<std::string> log_lines;
};

/// A server that starts at its first use, so a test may change `options` and the devices first.
struct Fixture : World {
  explicit Fixture(MemoryRules rules = MemoryRules::iwarp_device);
  ~Fixture();

  SteppedServer& server();
  /// The next use starts another server.
  void restart();

  /// A scripted requester from 127.0.0.`host`, its handshake begun.
  ScriptedPeer& dial(uint32_t host = 1, const Data& data = private_data(4, 4),
                     uint32_t receive_size = 4096);
  /// One that is established.
  ScriptedPeer& connect(const Data& data = private_data(4, 4), uint32_t receive_size = 4096);
  /// One that is established or refused.
  ScriptedPeer& connect_from(uint32_t host);
  ScriptedPeer& add_peer(std::unique_ptr<fabric::Endpoint> endpoint, const Data& data,
                         uint32_t receive_size);

  MemoryFabric server_fabric;
  MemoryFabric client_fabric;
  MemoryFabric peer_fabric{network, Device::with(MemoryRules::unregistered)};
  SteppedLoop peer_loop{scheduler};
  ServerOptions options;
  Address address;
  Service service;
  /// May add to the service's program before it is served.
  std::function<void(Program&)> extend = [](Program&) {};
  /// How many Receives each new peer posts.
  uint32_t peer_receives = 130;

 private:
  std::optional<SteppedServer> server_;
  std::list<ScriptedPeer> peers_;
};

}  // namespace rdmarpc::sim
