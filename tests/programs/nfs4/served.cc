#include "tests/programs/nfs4/served.h"

#include "rdmarpc/log.h"

namespace rdmarpc::nfs4::test {

Served::Served() : options{.state_directory = state, .grace_period = 1h} {
  set_log_level(LogLevel::off);
  const fs::Squash squash = nfs3::test::own_squash();
  exports = {{.path = exported, .squash = squash, .secure = false},
             {.path = ram_disk,
              .squash = squash,
              .secure = false,
              .backend = fs::BackendKind::memory,
              .size = 16 << 20}};
  start();
}

Served::~Served() {
  stop();
  set_log_level(LogLevel::warning);
}

void Served::stop() {
  for (Nfs4& each : clients) {
    each.connection.reset();
  }
  server.reset();
  version4.reset();
  service.reset();
}

void Served::start() {
  service.emplace(nfs::ServiceOptions{.state_directory = state});
  apply_exports();
  server.emplace(ServerOptions{.transport = {.spin = 0us},
                               .allow = {Network::parse("127.0.0.0/8")},
                               .shards = 2,
                               .workers = 4,
                               .stuck_timeout = 1h});
  service->add_to(*server);
  version4.emplace(*service, *server, options);
  BOOST_REQUIRE_EQUAL(version4->obstacle(), "");
  rdma_url = server->listen("rdma+tcp://127.0.0.1:0").to_string();
  tcp_url = server->listen("tcp://127.0.0.1:0").to_string();
  for (Nfs4& each : clients) {
    each.connect(rdma_url);
  }
}

void Served::restart() {
  stop();
  start();
}

void Served::crash() {
  const std::filesystem::path records = state / "clients";
  const std::filesystem::path kept = base / "kept";
  // A copy fails if the server removes a file meanwhile.
  BOOST_REQUIRE(eventually([&] {
    std::error_code error;
    std::filesystem::remove_all(kept);
    std::filesystem::copy(records, kept, error);
    return !error;
  }));
  stop();
  std::filesystem::remove_all(records);
  std::filesystem::rename(kept, records);
  start();
}

Nfs4& Served::connected(Nfs4Options wanted) {
  wanted.rpc.transport.spin = 0us;
  return clients.emplace_back(std::move(wanted)).connect(rdma_url);
}

Nfs4Options Served::with_callbacks(std::string owner) {
  return {.owner = std::move(owner), .on_callback = [this](const CallbackArguments& callback) {
            callbacks.put(callback);
            return Stat::ok;
          }};
}

nfs::ClientEntry Served::entry_of(const std::string& owner) const {
  const std::vector<nfs::ClientEntry> all = version4->clients();
  if (std::ranges::count(all, owner, &nfs::ClientEntry::name) != 1) {
    throw Error("the server has no single client called " + owner);
  }
  return *std::ranges::find(all, owner, &nfs::ClientEntry::name);
}

}  // namespace rdmarpc::nfs4::test
