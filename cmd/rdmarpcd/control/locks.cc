#include "cmd/rdmarpcd/control/locks.h"

#include "base/log.h"

namespace rdmarpc::cmd {
namespace {

constexpr const char* no_exports = "nothing is exported; add an export";

std::string permission_letters(unsigned bits) {
  const std::string letters = fmt::format("{}{}", (bits & fs::Permission::read) != 0 ? "r" : "",
                                          (bits & fs::Permission::write) != 0 ? "w" : "");
  return letters.empty() ? "none" : letters;
}

mgmt::LockEntry for_operator(const nfs::LockEntry& entry) {
  using State = nfs::LockEntry::State;
  const bool is_exclusive = entry.lock.kind == fs::LockKind::exclusive;
  const fs::ByteRange& range = entry.lock.range;
  return {.client = entry.client.host(),
          .client_name = entry.client_name,
          .owner = entry.owner,
          .export_path = entry.export_path,
          .inode = entry.inode,
          .path = entry.path,
          .kind = entry.state == State::share
                      ? fmt::format("share {}, deny {}", permission_letters(entry.access),
                                    permission_letters(entry.deny))
                  : is_exclusive ? "write"
                                 : "read",
          .is_waiting = entry.state == State::waiting,
          .offset = range.first,
          .length = range.last == UINT64_MAX ? 0 : range.last - range.first + 1};
}

}  // namespace

nfs::LockManager* Locks::manager() const {
  const std::lock_guard lock(mutex_);
  return manager_.get();
}

void Locks::prepare(const Config& config) {
  if (manager() == nullptr && !config.exports.empty()) {
    nfs::LockOptions options = config.locks;
    options.state_directory = config.nfs.state_directory;
    auto made = std::make_unique<nfs::LockManager>(nfs_, server_, std::move(options));
    std::unique_ptr<nfs::Version4> version_4;
    if (!forwards_version_4_) {
      version_4 = std::make_unique<nfs::Version4>(
          nfs_, server_,
          nfs::Version4Options{config.nfs.state_directory, config.locks.grace_period});
    }
    const std::lock_guard lock(mutex_);
    manager_ = std::move(made);
    version_4_ = std::move(version_4);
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

mgmt::LockListing Locks::list(const std::optional<Address>& client, size_t limit) const {
  if (manager() == nullptr) {
    return {.obstacle = no_exports};
  }
  const nfs::LockReport report = manager()->report(client, limit);
  mgmt::LockListing listing{
      .total = report.total, .obstacle = report.obstacle, .grace_left = report.grace_left};
  for (const nfs::LockEntry& entry : report.entries) {
    listing.locks.push_back(for_operator(entry));
  }
  for (const Address& address : report.clients) {
    listing.clients.push_back(address.host());
  }
  return listing;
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
