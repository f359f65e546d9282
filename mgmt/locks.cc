// The requests about locks.
#include "base/log.h"
#include "mgmt/operations.h"
#include "mgmt/text.h"

namespace rdmarpc::mgmt {
namespace {

constexpr uint32_t default_lock_limit = 1000;

Address client_address(const std::string& text) {
  const std::optional<Address> address = Address::parse(text);
  if (!address) {
    throw InvalidArgument(fmt::format(
        "'{}' is not an address; give a client's as 'rdmarpcctl locks' shows it", text));
  }
  return *address;
}

void fill_lock(const LockEntry& entry, v1::Lock& lock) {
  lock.set_client(escaped(entry.client));
  lock.set_client_name(escaped(entry.client_name));
  lock.set_owner(entry.owner);
  lock.set_export_path(escaped(entry.export_path));
  lock.set_inode(entry.inode);
  lock.set_path(escaped(entry.path));
  lock.set_kind(entry.kind);
  lock.set_waiting(entry.is_waiting);
  lock.set_offset(entry.offset);
  lock.set_length(entry.length);
}

}  // namespace

v1::LockList Operations::answer(const v1::ListLocksRequest& request) {
  const LockListing listing = controller_.locks(
      request.client().empty() ? std::nullopt : std::optional(client_address(request.client())),
      request.limit() != 0 ? request.limit() : default_lock_limit);
  v1::LockList list;
  for (const LockEntry& entry : listing.locks) {
    fill_lock(entry, *list.add_locks());
  }
  list.set_total(listing.total);
  list.set_obstacle(printable_message(listing.obstacle));
  list.set_grace_seconds(std::chrono::duration<double>(listing.grace_left).count());
  for (const std::string& client : listing.clients) {
    list.add_clients(escaped(client));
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

}  // namespace rdmarpc::mgmt
