#include "cmd/rdmarpcd/control/locks.h"

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {

nfs::LockManager* Locks::manager() const {
  const std::lock_guard lock(mutex_);
  return manager_.get();
}

void Locks::prepare(const Config& config) {
  if (manager() == nullptr && !config.exports.empty()) {
    nfs::LockOptions options = config.locks;
    options.state_directory = config.nfs.state_directory;
    options.lists_version_4 = lists_version_4_;
    auto made = std::make_unique<nfs::LockManager>(nfs_, server_, std::move(options));
    const std::lock_guard lock(mutex_);
    manager_ = std::move(made);
  }
}

void Locks::update(const Config& config, const std::vector<Url>& listeners) {
  if (manager() == nullptr) {
    return;
  }
  if (config.exports.empty()) {
    manager()->withdraw(no_exports);
  } else if (!config.rpcbind) {
    manager()->withdraw("clients find a lock manager only through rpcbind; drop --no-rpcbind");
  } else {
    manager()->offer(listeners);
  }
}

std::string Locks::obstacle(const Address& server_address) const {
  return manager() != nullptr ? manager()->obstacle(server_address) : no_exports;
}

nfs::LockReport Locks::report(const std::optional<Address>& client, size_t limit) const {
  return manager() != nullptr ? manager()->report(client, limit)
                              : nfs::LockReport{.obstacle = no_exports};
}

size_t Locks::release(const Address& client) {
  const std::optional<size_t> released =
      manager() != nullptr ? manager()->release(client) : std::nullopt;
  if (!released) {
    throw Error(fmt::format("{} has no locks; see 'rdmarpcctl locks'", client.host()));
  }
  return *released;
}

}  // namespace rdmarpc::cmd
