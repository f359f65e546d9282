// The requests about the state of NFS clients: locks, and the clients of version 4.
#include "base/log.h"
#include "mgmt/operations.h"
#include "mgmt/text.h"

namespace rdmarpc::mgmt {
namespace {

constexpr uint32_t default_state_limit = 1000;

Address client_address(const std::string& text) {
  const std::optional<Address> address = Address::parse(text);
  if (!address) {
    throw InvalidArgument(fmt::format(
        "'{}' is not an address; give a client's as 'rdmarpcctl locks' shows it", text));
  }
  return *address;
}

std::string permission_letters(unsigned bits) {
  const std::string letters = fmt::format("{}{}", (bits & fs::Permission::read) != 0 ? "r" : "",
                                          (bits & fs::Permission::write) != 0 ? "w" : "");
  return letters.empty() ? "none" : letters;
}

std::string kind_of(const nfs::LockEntry& entry) {
  if (entry.state == nfs::LockEntry::State::share) {
    return fmt::format("share {}, deny {}", permission_letters(entry.access),
                       permission_letters(entry.deny));
  }
  return entry.lock.kind == fs::LockKind::exclusive ? "write" : "read";
}

void fill_lock(const nfs::LockEntry& entry, v1::Lock& lock) {
  const fs::ByteRange& range = entry.lock.range;
  lock.set_client(escaped(entry.client.host()));
  lock.set_client_name(escaped(entry.client_name));
  lock.set_owner(entry.owner);
  lock.set_export_path(escaped(entry.export_path));
  lock.set_inode(entry.inode);
  lock.set_path(escaped(entry.path));
  lock.set_kind(kind_of(entry));
  lock.set_waiting(entry.state == nfs::LockEntry::State::waiting);
  lock.set_offset(range.first);
  lock.set_length(range.last == UINT64_MAX ? 0 : range.last - range.first + 1);
}

void fill_client(const nfs::ClientEntry& entry, v1::Client& client) {
  client.set_id(entry.number);
  client.set_address(escaped(entry.address.host()));
  client.set_name(escaped(entry.name));
  client.set_minor_version(entry.minor_version);
  client.set_idle_seconds(in_seconds(entry.silent_for));
  client.set_lease_expired(entry.is_expired);
  client.set_backchannel(entry.has_backchannel);
  client.set_sessions(entry.sessions);
  client.set_opens(entry.opens);
  client.set_lock_owners(entry.lock_owners);
  client.set_delegations(entry.delegations);
}

void fill_state(const nfs::StateEntry& entry, v1::ClientDetails::State& state) {
  using Kind = nfs::StateEntry::Kind;
  state.set_export_path(escaped(entry.export_path));
  state.set_file(escaped(entry.file));
  if (entry.kind == Kind::open) {
    state.set_kind("open");
    state.set_access(permission_letters(entry.access));
    state.set_deny(permission_letters(entry.deny));
  } else {
    state.set_kind(entry.kind == Kind::lock ? "lock" : "delegation");
  }
}

}  // namespace

v1::LockList Operations::answer(const v1::ListLocksRequest& request) {
  const nfs::LockReport report = controller_.locks(
      request.client().empty() ? std::nullopt : std::optional(client_address(request.client())),
      request.limit() != 0 ? request.limit() : default_state_limit);
  v1::LockList list;
  for (const nfs::LockEntry& entry : report.entries) {
    fill_lock(entry, *list.add_locks());
  }
  list.set_total(report.total);
  list.set_obstacle(printable_message(report.obstacle));
  list.set_grace_seconds(in_seconds(report.grace_left));
  for (const Address& client : report.clients) {
    list.add_clients(escaped(client.host()));
  }
  return list;
}

v1::LocksReleased Operations::answer(const v1::ReleaseLocksRequest& request) {
  const Address client = client_address(request.client());
  v1::LocksReleased released;
  released.set_count(controller_.release_locks(client));
  log(LogLevel::info, "admin: released the locks of {}: {}", client.host(), released.count());
  return released;
}

v1::ClientList Operations::answer(const v1::ListClientsRequest&) {
  v1::ClientList list;
  for (const nfs::ClientEntry& entry : controller_.clients()) {
    fill_client(entry, *list.add_clients());
  }
  list.set_obstacle(printable_message(controller_.why_no_version4()));
  return list;
}

v1::ClientDetails Operations::answer(const v1::GetClientRequest& request) {
  const ClientStates found = controller_.client(
      request.id(), request.limit() != 0 ? request.limit() : default_state_limit);
  v1::ClientDetails details;
  fill_client(found.client, *details.mutable_client());
  for (const nfs::StateEntry& entry : found.states) {
    fill_state(entry, *details.add_states());
  }
  return details;
}

v1::Done Operations::answer(const v1::ExpireClientRequest& request) {
  controller_.expire_client(request.id());
  log(LogLevel::info, "admin: expired client {}", request.id());
  return {};
}

}  // namespace rdmarpc::mgmt
