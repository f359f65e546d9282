#include "runtime/memory/shares.h"

#include <algorithm>

#include "runtime/memory/pool.h"

namespace rdmarpc {
namespace {

constexpr size_t usual_factor = 3;
// A client's first call in a domain has a higher limit, since often only a part of the domain
// hangs, such as one file that this client does not need.
constexpr size_t newcomer_factor = 4;
// This holds a transfer of 64 KiB, or ten of 4 KiB.
constexpr size_t emergency_per_client = size_t{80} << 10;

std::shared_ptr<MemoryAccount> account_for(std::map<uint64_t, std::weak_ptr<MemoryAccount>>& all,
                                           uint64_t domain) {
  std::shared_ptr<MemoryAccount> account = all[domain].lock();
  if (!account) {
    all[domain] = account = std::make_shared<MemoryAccount>();
    std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
  }
  return account;
}

std::atomic<size_t>& count_of(MemoryAccount& account, const Share& share) {
  return share.is_from_emergency ? account.emergency_bytes : account.bytes;
}

}  // namespace

void Shares::enrol(Claimant& claimant, uint64_t domain) {
  const std::lock_guard lock(mutex_);
  claimant.domain = domain != 0 ? account_for(domains_, domain) : nullptr;
  claimant.client_in_domain = account_for(claimant.client->by_domain_, domain);
}

size_t Shares::emergency_size() const {
  // Nothing would wake the waiting calls when a lowered budget is restored, so the full budget
  // counts.
  const size_t budget = pool_.full_budget();
  return std::min(budget / 16, budget - pool_.least_budget());
}

Shares::Obstacle Shares::find_obstacle(Claimant& claimant, size_t bytes) {
  const size_t budget = pool_.full_budget();
  const size_t free = budget - std::min<size_t>(budget, total_.bytes);
  Obstacle obstacle;
  const auto blocks_call = [&](MemoryAccount& account, size_t free_needed) {
    obstacle = {&account, account.has_waiters ? SIZE_MAX : free_needed};
    return obstacle.free_needed > free;
  };
  const auto is_at_limit = [&](MemoryAccount& account, size_t factor, size_t least_free) {
    const size_t held = account.bytes;
    return held != 0 &&
           blocks_call(account, std::max((held + bytes + factor - 1) / factor, least_free));
  };
  const size_t own_bytes = claimant.client_in_domain->bytes;
  const bool is_newcomer = own_bytes == 0;
  // A connection's first call skips the check of `client_in_domain`, so that it can overtake the
  // calls that wait on that account. Its limit in the domain is applied through `free_for_client`,
  // in the check of the client's account.
  const size_t free_for_client = std::max(bytes + budget / 8, (own_bytes + bytes + 1) / 2);
  // The domain comes first, so that a call to a hung domain delays no call to another domain.
  const bool must_wait =
      (claimant.domain && is_at_limit(*claimant.domain, usual_factor, 0) &&
       !(is_newcomer && claimant.domain->bytes + bytes <= newcomer_factor * free)) ||
      (claimant.calls != 0 && is_at_limit(*claimant.client_in_domain, 1, 0)) ||
      (!is_newcomer && is_at_limit(*claimant.client, usual_factor, free_for_client)) ||
      blocks_call(total_, std::min(bytes + emergency_size(), budget));
  return must_wait ? obstacle : Obstacle{};
}

bool Shares::emergency_has_room(const Claimant& claimant, size_t bytes) const {
  const MemoryAccount& own = *claimant.client_in_domain;
  const size_t size = emergency_size();
  return own.bytes + own.emergency_bytes + bytes <= emergency_per_client &&
         total_.emergency_bytes + bytes <= size &&
         (!claimant.domain || claimant.domain->emergency_bytes + bytes <= size / 2);
}

std::optional<Share> Shares::try_take(Claimant& claimant, size_t bytes, Obstacle& obstacle) {
  obstacle = find_obstacle(claimant, bytes);
  const Share share{bytes, obstacle.account != nullptr, claimant.domain != nullptr};
  if (share.is_from_emergency && !emergency_has_room(claimant, bytes)) {
    return std::nullopt;
  }
  count_of(total_, share) += bytes;
  count_of(*claimant.client, share) += bytes;
  count_of(*claimant.client_in_domain, share) += bytes;
  if (share.counts_for_storage_domain) {
    count_of(*claimant.domain, share) += bytes;
  }
  ++claimant.calls;
  return share;
}

// On failure it raises `serve_below`, so that serve_waiting() runs once enough is free.
std::optional<Share> Shares::take_or_enqueue(Claimant& claimant, size_t& serve_below) {
  Obstacle obstacle;
  const std::optional<Share> share = try_take(claimant, claimant.wanted, obstacle);
  if (!share && !obstacle.account->has_waiters.exchange(true)) {
    accounts_with_waiters_.push_back(obstacle.account);
    const size_t budget = pool_.full_budget();
    serve_below = std::max(serve_below, budget + 1 - std::min(obstacle.free_needed, budget + 1));
  }
  return share;
}

std::optional<Share> Shares::take(Claimant& claimant, size_t bytes) {
  Obstacle obstacle;
  std::optional<Share> share = try_take(claimant, bytes, obstacle);
  if (share) {
    return share;
  }
  const std::lock_guard lock(mutex_);
  size_t serve_below = serve_below_.exchange(SIZE_MAX);
  has_waiting_ = true;
  claimant.wanted = bytes;
  share = take_or_enqueue(claimant, serve_below);
  if (!share) {
    claimant.client->waiting_.push_back(claimant);
    if (!claimant.client->is_linked()) {
      waiting_clients_.push_back(*claimant.client);
    }
  }
  has_waiting_ = !waiting_clients_.empty();
  serve_below_ = serve_below;
  return share;
}

std::optional<Share> Shares::collect(Claimant& claimant) {
  const std::lock_guard lock(mutex_);
  return std::exchange(claimant.granted, std::nullopt);
}

void Shares::dequeue(Claimant& claimant) {
  claimant.unlink();
  claimant.client->unlink();
  if (!claimant.client->waiting_.empty()) {
    waiting_clients_.push_back(*claimant.client);
  }
}

void Shares::leave(Claimant& claimant) {
  const std::lock_guard lock(mutex_);
  if (claimant.is_linked()) {
    dequeue(claimant);
    serve_locked();
  } else if (std::optional<Share> unused = std::exchange(claimant.granted, std::nullopt);
             unused && give_back(claimant, *unused)) {
    serve_locked();
  }
}

bool Shares::end_in_domain(Claimant& claimant, Share& share) {
  if (!std::exchange(share.counts_for_storage_domain, false)) {
    return false;
  }
  count_of(*claimant.domain, share) -= share.bytes;
  return serve_below_ == SIZE_MAX || claimant.domain->has_waiters ||
         (share.is_from_emergency && has_waiting_);
}

bool Shares::give_back(Claimant& claimant, Share& share) {
  --claimant.calls;
  const bool is_due = give_back_part(claimant, share, share.bytes);
  share = {};
  return is_due;
}

bool Shares::give_back_part(Claimant& claimant, Share& share, size_t bytes) {
  Share part{bytes, share.is_from_emergency, share.counts_for_storage_domain};
  const bool frees_domain = end_in_domain(claimant, part);
  share.bytes -= bytes;
  count_of(*claimant.client_in_domain, share) -= bytes;
  count_of(*claimant.client, share) -= bytes;
  count_of(total_, share) -= bytes;
  return total_.bytes < serve_below_ || frees_domain || claimant.client_in_domain->has_waiters ||
         claimant.client->has_waiters || (share.is_from_emergency && has_waiting_);
}

void Shares::serve_waiting() {
  const std::lock_guard lock(mutex_);
  serve_locked();
}

void Shares::serve_locked() {
  serve_below_ = SIZE_MAX;
  for (MemoryAccount* const account : accounts_with_waiters_) {
    account->has_waiters = false;
  }
  accounts_with_waiters_.clear();
  size_t serve_below = 0;
  List<ClientAccount> refused;
  while (!waiting_clients_.empty()) {
    ClientAccount& client = waiting_clients_.front();
    const auto served = std::ranges::find_if(client.waiting_, [&](Claimant& claimant) {
      claimant.granted = take_or_enqueue(claimant, serve_below);
      return claimant.granted.has_value();
    });
    if (served == client.waiting_.end()) {
      refused.push_back(take_front(waiting_clients_));
    } else {
      Claimant& claimant = *served;
      dequeue(claimant);
      claimant.notify();
    }
  }
  waiting_clients_.swap(refused);
  has_waiting_ = !waiting_clients_.empty();
  serve_below_ = serve_below;
}

}  // namespace rdmarpc
