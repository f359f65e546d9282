#include "tests/xprt/rdma/fixture.h"

#include <fmt/core.h>

#include <boost/test/unit_test.hpp>

#include "rdmarpc/log.h"

namespace rdmarpc::sim {

Message call_to(uint32_t procedure, const Data& arguments, std::optional<uint32_t> xid) {
  static uint32_t last_xid = 1000;
  const uint32_t chosen = xid.value_or(++last_xid);
  return {.xid = chosen, .payload = rpc_call(chosen, program_number, procedure) + arguments};
}

Message fetch_call(ScriptedPeer& peer, uint32_t size) {
  Message call = call_to(fetch.number, words({size}));
  call.writes = {peer.sink({size})};
  return call;
}

Message store_call(ScriptedPeer& peer, uint32_t size) {
  Message call = call_to(store.number, words({size}));
  call.add_read_chunk(call_header_size + 4, peer.source(pattern(size)));
  return call;
}

Message reply_to(const Message& call, const Data& results, uint32_t accept_stat) {
  Message reply{.xid = call.xid, .payload = rpc_reply(call.xid, accept_stat) + results};
  for (const Chunk& chunk : call.writes) {
    reply.writes.push_back(filled(chunk, {}));
  }
  if (call.reply) {
    reply.reply = filled(*call.reply, {});
  }
  return reply;
}

Message chunk_error(const Message& call) {
  return {.xid = call.xid, .type = rdma_error, .payload = words({err_chunk})};
}

World::World() {
  set_log_sink([this](LogLevel, std::string_view line) { log_lines.emplace_back(line); });
}

World::~World() {
  set_log_sink({});
  BOOST_TEST(scheduler.take_violations() == "");
}

Fixture::Fixture(MemoryRules rules)
    : server_fabric(network, Device::with(rules)), client_fabric(network, Device::with(rules)) {}

Fixture::~Fixture() {
  server_.reset();
  service.held.clear();
}

SteppedServer& Fixture::server() {
  if (!server_) {
    Program program = service.program();
    extend(program);
    address = server_.emplace(scheduler, server_fabric, options, std::move(program)).listen();
  }
  return *server_;
}

void Fixture::restart() { server_.reset(); }

ScriptedPeer& Fixture::add_peer(std::unique_ptr<fabric::Endpoint> endpoint, const Data& data,
                                uint32_t receive_size) {
  return peers_.emplace_back(scheduler, peer_loop, std::move(endpoint), data, receive_size,
                             std::min(peer_receives, (1U << 20) / receive_size));
}

ScriptedPeer& Fixture::dial(uint32_t host, const Data& data, uint32_t receive_size) {
  server();
  const auto source = Address::parse(fmt::format("127.0.{}.{}", host >> 8, host & 0xff));
  return add_peer(peer_fabric.dial(address, source, {}), data, receive_size);
}

ScriptedPeer& Fixture::connect(const Data& data, uint32_t receive_size) {
  ScriptedPeer& peer = dial(1, data, receive_size);
  scheduler.settle();
  BOOST_REQUIRE(peer.is_established);
  return peer;
}

ScriptedPeer& Fixture::connect_from(uint32_t host) {
  ScriptedPeer& peer = dial(host);
  scheduler.settle();
  return peer;
}

}  // namespace rdmarpc::sim
