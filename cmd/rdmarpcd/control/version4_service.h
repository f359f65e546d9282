#pragma once

#include <mutex>

#include "cmd/rdmarpcd/config/config.h"
#include "mgmt/controller.h"

namespace rdmarpc::cmd {

/// The daemon's own server of NFS version 4. There is none until there is an export, and none at
/// all if the gateway forwards that version. Any thread may query it, and one at a time may prepare
/// it.
class Version4Service {
 public:
  /// `nfs` and `server` must outlive this.
  Version4Service(const nfs::Service& nfs, Server& server, bool is_forwarded)
      : nfs_(nfs), server_(server), is_forwarded_(is_forwarded) {}

  /// Call this before the listeners open, since a client that knows the port calls at once.
  void prepare(const Config& config);

  /// A route needs a restart, so this never changes.
  bool is_forwarded() const { return is_forwarded_; }
  /// Says why the exports are not served over version 4, with the fix, or nothing.
  std::string obstacle() const;
  std::vector<nfs::ClientEntry> clients() const;
  std::vector<nfs4::OperationReport> operations() const;

  // These two throw Error if there is no such client.

  mgmt::ClientStates client(uint64_t number, size_t limit) const;
  void expire(uint64_t number);

 private:
  nfs::Version4* served() const;

  const nfs::Service& nfs_;
  Server& server_;
  const bool is_forwarded_;
  /// This guards `served_`, which is set once.
  mutable std::mutex mutex_;
  std::unique_ptr<nfs::Version4> served_;
};

}  // namespace rdmarpc::cmd
