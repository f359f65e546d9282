#include "fs/state/share_table.h"

#include <algorithm>

namespace rdmarpc::fs {

ShareTable::Stripe& ShareTable::stripe_of(const LockedFile& name) const {
  return stripes_[std::hash<std::string>()(name.key) % stripes_.size()];
}

void ShareTable::count(File& file, const Reservations::value_type& entry, int step) {
  const Share& share = entry.second.share;
  file.writers += (share.access & Permission::write) != 0 ? step : 0;
  file.deniers += share.deny != 0 ? step : 0;
  *entry.first.client->shares_of_host += step;
  size_ += step;
}

std::shared_ptr<StateClient> ShareTable::conflict_in(const File& file, const LockOwner& owner,
                                                     const Share& wanted) {
  if (wanted.deny == 0 && file.deniers == 0) {
    return nullptr;
  }
  for (const auto& [other, held] : file.reservations) {
    if (((held.share.deny & wanted.access) | (held.share.access & wanted.deny)) != 0 &&
        other != owner) {
      return other.client;
    }
  }
  return nullptr;
}

bool ShareTable::has_room(const StateClient& client) const {
  const bool host_is_full = *client.shares_of_host >= limits_.shares_for_host;
  if (!host_is_full && size_ < limits_.shares) {
    return true;
  }
  log_(LogLevel::warning, "refused to open a file for {}: {} {} open already",
       client.id.address.host(), host_is_full ? "it has" : "clients have",
       host_is_full ? limits_.shares_for_host : limits_.shares);
  return false;
}

LockStatus ShareTable::set(const LockedFile& name, const Claim& claim, const Share& wanted) {
  Stripe& stripe = stripe_of(name);
  const std::lock_guard lock(stripe.mutex);
  // release() may have cleared this stripe for the ended client already, so a new reservation would
  // never be removed.
  if (claim.owner.client->has_ended) {
    return LockStatus::in_grace;
  }
  const auto found = stripe.files.find(name.key);
  const bool is_known = found != stripe.files.end();
  if (is_known && conflict_in(found->second, claim.owner, wanted)) {
    return LockStatus::denied;
  }
  if (!(is_known && found->second.reservations.contains(claim.owner)) &&
      !has_room(*claim.owner.client)) {
    return LockStatus::no_resources;
  }
  File& file = is_known ? found->second : (stripe.files[name.key] = {name});
  const auto [entry, is_new] = file.reservations.try_emplace(claim.owner);
  if (!is_new) {
    count(file, *entry, -1);
  }
  entry->second = {wanted, claim.incarnation};
  count(file, *entry, 1);
  return LockStatus::granted;
}

void ShareTable::erase(const LockedFile& name, const LockOwner& owner) {
  Stripe& stripe = stripe_of(name);
  const std::lock_guard lock(stripe.mutex);
  const auto found = stripe.files.find(name.key);
  if (found == stripe.files.end()) {
    return;
  }
  Reservations& reservations = found->second.reservations;
  if (const auto entry = reservations.find(owner); entry != reservations.end()) {
    count(found->second, *entry, -1);
    reservations.erase(entry);
  }
  if (reservations.empty()) {
    stripe.files.erase(found);
  }
}

std::shared_ptr<StateClient> ShareTable::conflict(const LockedFile& name, const LockOwner& owner,
                                                  const Share& wanted) const {
  const Stripe& stripe = stripe_of(name);
  const std::lock_guard lock(stripe.mutex);
  const auto found = stripe.files.find(name.key);
  return found == stripe.files.end() ? nullptr : conflict_in(found->second, owner, wanted);
}

bool ShareTable::has_writer(const LockedFile& name) const {
  const Stripe& stripe = stripe_of(name);
  const std::lock_guard lock(stripe.mutex);
  const auto found = stripe.files.find(name.key);
  return found != stripe.files.end() && found->second.writers != 0;
}

size_t ShareTable::release(const Ends& ends) {
  size_t released = 0;
  for (Stripe& stripe : stripes_) {
    const std::lock_guard lock(stripe.mutex);
    for (auto next = stripe.files.begin(); next != stripe.files.end();) {
      File& file = next->second;
      released += std::erase_if(file.reservations, [&](const auto& entry) {
        const bool is_removed = ends(*entry.first.client, entry.second.incarnation);
        if (is_removed) {
          count(file, entry, -1);
        }
        return is_removed;
      });
      next = file.reservations.empty() ? stripe.files.erase(next) : std::next(next);
    }
  }
  return released;
}

void ShareTable::for_each(
    const std::function<void(const LockedFile&, const LockOwner&, const Share&)>& visit) const {
  for (const Stripe& stripe : stripes_) {
    const std::lock_guard lock(stripe.mutex);
    for (const auto& [key, file] : stripe.files) {
      for (const auto& [owner, held] : file.reservations) {
        visit(file.name, owner, held.share);
      }
    }
  }
}

}  // namespace rdmarpc::fs
