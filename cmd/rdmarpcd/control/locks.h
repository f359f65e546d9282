#pragma once

#include <mutex>

#include "cmd/rdmarpcd/config/config.h"

namespace rdmarpc::cmd {

/// The daemon's lock manager. There is none until there is an export, so that a gateway can forward
/// NLM. Any thread may query it, and one thread at a time may change it.
class Locks {
 public:
  /// `nfs` and `server` must outlive this. `lists_version_4` is as in nfs::LockOptions.
  Locks(const nfs::Service& nfs, Server& server, bool lists_version_4)
      : nfs_(nfs), server_(server), lists_version_4_(lists_version_4) {}

  /// Call this before the listeners open, since a client that knows the port calls at once.
  void prepare(const Config& config);
  void update(const Config& config, const std::vector<Url>& listeners);

  /// Returns what nfs::LockManager::obstacle() does.
  std::string obstacle(const Address& server_address) const;
  nfs::LockReport report(const std::optional<Address>& client, size_t limit) const;
  /// Throws Error.
  size_t release(const Address& client);

 private:
  nfs::LockManager* manager() const;

  const nfs::Service& nfs_;
  Server& server_;
  const bool lists_version_4_;
  /// This guards `manager_`, which is set once.
  mutable std::mutex mutex_;
  std::unique_ptr<nfs::LockManager> manager_;
};

}  // namespace rdmarpc::cmd
