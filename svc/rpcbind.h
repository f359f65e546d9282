#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rdmarpc/address.h"

namespace rdmarpc::svc {

/// Keeps a server's programs registered with this machine's rpcbind (RFC 1833) while it lives.
/// It registers all or nothing: a client must never get MOUNT from one server and NFS from another.
/// Entries that a dead server left are replaced. Those of a live one never are.
class RpcbindRegistration {
 public:
  struct ProgramVersion {
    uint32_t program;
    uint32_t version;
  };

  /// `listeners` are as Server::listen() returned them. The first one for each of the netids tcp,
  /// tcp6, rdma and rdma6 is registered. Failure is only logged. This may block for a few seconds.
  RpcbindRegistration(std::vector<ProgramVersion> programs, const std::vector<Url>& listeners);
  /// Removes the entries that are still ours.
  ~RpcbindRegistration();
  RpcbindRegistration(const RpcbindRegistration&) = delete;
  RpcbindRegistration& operator=(const RpcbindRegistration&) = delete;

  /// Registers again, for these listeners. Entries that are right already are not touched.
  void update(const std::vector<Url>& listeners);

  /// One of rpcbind's mappings.
  struct Entry {
    uint32_t program;
    uint32_t version;
    std::string netid;
    std::string address;  ///< A universal address (RFC 5665).

    bool operator==(const Entry& other) const = default;
  };

 private:
  const std::vector<ProgramVersion> programs_;
  std::vector<Entry> entries_;
};

/// This connects to rpcbind's Unix socket, which lets rpcbind learn this process's uid. rpcb_set()
/// is of no use here: it needs each netid in /etc/netconfig, where rdma is not.
class Rpcbind {
 public:
  using Entry = RpcbindRegistration::Entry;

  Rpcbind();
  ~Rpcbind();

  /// Nothing if rpcbind does not answer.
  std::optional<std::vector<Entry>> dump();
  bool set(const Entry& entry);
  bool unset(const Entry& entry);

 private:
  class Connection;
  std::unique_ptr<Connection> connection_;
};

/// Whether `entry`, one of `existing`, may be replaced: its server has gone, or it names one of
/// this server's `listeners`.
bool is_replaceable(const Rpcbind::Entry& entry, const std::vector<Rpcbind::Entry>& existing,
                    const std::vector<Url>& listeners);

}  // namespace rdmarpc::svc
