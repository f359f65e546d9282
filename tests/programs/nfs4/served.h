// A server of versions 3 and 4 in this process, with a local directory and a RAM disk.
#pragma once

#include <list>

#include "rdmarpc/nfs4.h"
#include "tests/programs/nfs3/support.h"
#include "tests/programs/nfs4/client.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs4::test {

using namespace std::chrono_literals;
using rdmarpc::test::eventually;
using rdmarpc::test::Mailbox;

inline constexpr const char* ram_disk = "/ram";

struct Served : nfs3::test::Scratch {
  /// Starts the server. No lease runs out and no grace period ends unless the test sees to that.
  Served();
  ~Served();

  /// Stops the server, and starts another with the present `exports` and `options`. The RAM disk
  /// is then empty. Each of `clients` gets a new connection, but no session.
  void restart();
  /// As restart(), but the records of clients stay as they are now, as after kill -9.
  void crash();
  void apply_exports() { service->prepare_exports(exports)(); }

  /// A client on rdma+tcp that has a session, and nothing to reclaim.
  Nfs4& client(Nfs4Options wanted = {}) { return connected(std::move(wanted)).start(); }
  /// A client without a session.
  Nfs4& connected(Nfs4Options wanted = {});
  /// Options with a backchannel, whose calls go to `callbacks`.
  Nfs4Options with_callbacks(std::string owner = "client");
  /// The one client with that name. Throws unless the server lists it.
  nfs::ClientEntry entry_of(const std::string& owner) const;
  /// The paths of the local directory and of the RAM disk.
  std::array<std::string, 2> both() const { return {exported, ram_disk}; }

  std::vector<fs::ExportOptions> exports;
  nfs::Version4Options options;
  std::optional<nfs::Service> service;
  std::optional<Server> server;
  std::optional<nfs::Version4> version4;
  std::string rdma_url;
  std::string tcp_url;
  Mailbox<CallbackArguments> callbacks;
  std::list<Nfs4> clients;

 private:
  void stop();
  void start();
};

}  // namespace rdmarpc::nfs4::test
