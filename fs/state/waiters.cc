// The requests that wait for a lock. They hold no thread and no call.
#include <algorithm>

#include "fs/state/lock_table.h"

namespace rdmarpc::fs {
namespace {

/// The search for a deadlock gives up after so many waits, since it holds the table's mutex.
constexpr size_t max_waits_followed = 64;

}  // namespace

bool LockTable::would_deadlock(const File& file, const LockOwner& owner,
                               const RangeLock& wanted) const {
  const std::lock_guard lock(mutex_);
  std::vector<LockOwner> awaited;
  if (const std::optional<LockHolder> holder = conflict(file, owner, wanted)) {
    awaited.push_back(holder->owner);
  }
  for (size_t followed = 0; !awaited.empty();) {
    const LockOwner other = std::move(awaited.back());
    awaited.pop_back();
    if (other == owner) {
      return true;
    }
    for (auto next = tickets_by_owner_.lower_bound({other, 0});
         next != tickets_by_owner_.end() && next->first == other && followed < max_waits_followed;
         ++next, ++followed) {
      const Waiting& waiting = tickets_.at(next->second);
      if (const std::optional<LockHolder> holder =
              conflict(*waiting.file, other, waiting.waiter->wanted)) {
        awaited.push_back(holder->owner);
      }
    }
  }
  return false;
}

LockStatus LockTable::wait(File& file, const Claim& claim, const RangeLock& wanted,
                           OnGrant on_grant) {
  // A client that only wants notice may have stopped waiting, so it is part of no deadlock.
  if (!claim.wants_only_notice && would_deadlock(file, claim.owner, wanted)) {
    return LockStatus::deadlock;
  }
  const std::lock_guard lock(mutex_);
  const Waiter& waiter =
      file.waiters.emplace_back(Waiter{next_ticket_++, claim, wanted, std::move(on_grant)});
  tickets_.emplace(waiter.ticket, Waiting{&file, &waiter});
  if (!claim.wants_only_notice) {
    tickets_by_owner_.emplace(claim.owner, waiter.ticket);
  }
  count(claim.owner, 0, waiter.entries());
  return LockStatus::blocked;
}

void LockTable::poll_soon(const File& file) {
  const std::lock_guard lock(mutex_);
  polled_.insert(file.name.key);
  wake_.notify_one();
}

void LockTable::end_waits(File& file, const std::function<bool(const Waiter&)>& ends) {
  for (auto next = file.waiters.begin(); next != file.waiters.end();) {
    const auto waiter = next++;
    if (ends(*waiter)) {
      const std::lock_guard lock(mutex_);
      tickets_.erase(waiter->ticket);
      tickets_by_owner_.erase({waiter->claim.owner, waiter->ticket});
      count(waiter->claim.owner, waiter->entries(), 0);
      file.waiters.erase(waiter);
    }
  }
}

bool LockTable::notify_if_free(File& file, const Waiter& waiter) {
  if (conflict(file, waiter.claim.owner, waiter.wanted)) {
    return false;
  }
  if (file.storage && file.storage->conflict(waiter.wanted)) {
    poll_soon(file);
    return false;
  }
  waiter.on_grant(waiter.ticket);
  return true;
}

void LockTable::grant_waiters(File& file, const ByteRange& freed) {
  // A grant that downgrades an exclusive lock may unblock other waiters, so its range is checked
  // too.
  for (std::vector<ByteRange> ranges{freed}; !ranges.empty();) {
    const ByteRange range = ranges.back();
    ranges.pop_back();
    for (Waiter& waiter : file.waiters) {
      const LockOwner& owner = waiter.claim.owner;
      if (waiter.is_granted || waiter.claim.wants_only_notice ||
          !waiter.wanted.range.overlaps(range) || conflict(file, owner, waiter.wanted)) {
        continue;
      }
      const auto holding = file.holdings.find(owner);
      std::vector<RangeLock> replaced;
      if (holding != file.holdings.end()) {
        replaced = holding->second.locks.overlapping(waiter.wanted.range);
      }
      if (failed(take(file, waiter.claim, waiter.wanted))) {
        poll_soon(file);
        continue;
      }
      if (!replaced.empty()) {
        // Earlier grants of these bytes become final, since undoing them would undo the new grant
        // too.
        end_waits(file, [&](const Waiter& other) {
          return other.is_granted && other.claim.owner == owner &&
                 other.wanted.range.overlaps(waiter.wanted.range);
        });
        ranges.push_back(waiter.wanted.range);
      }
      {
        const std::lock_guard lock(mutex_);
        waiter.is_granted = true;
        waiter.replaced = std::move(replaced);
        count(owner, 1, waiter.entries());
      }
      waiter.on_grant(waiter.ticket);
    }
  }
  end_waits(file, [&](const Waiter& waiter) {
    return waiter.claim.wants_only_notice && notify_if_free(file, waiter);
  });
}

// This only weakens locks, so it cannot conflict.
void LockTable::cancel_waiter(File& file, Ticket ticket) {
  const Waiter waiter = *std::ranges::find(file.waiters, ticket, &Waiter::ticket);
  end_waits(file, [&](const Waiter& other) { return other.ticket == ticket; });
  if (!waiter.is_granted) {
    return;
  }
  const ByteRange& range = waiter.wanted.range;
  RangeSet added;
  added.set(waiter.wanted);
  for (const RangeLock& old : waiter.replaced) {
    added.erase(old.range);
    if (old.kind < waiter.wanted.kind) {
      take(file, waiter.claim,
           {old.kind,
            {std::max(old.range.first, range.first), std::min(old.range.last, range.last)}});
    }
  }
  for (const RangeLock& part : added.overlapping()) {
    unlock_range(file, waiter.claim.owner, part.range);
  }
  grant_waiters(file, range);
}

bool LockTable::cancel(const LockedFile& name, const LockOwner& owner, const RangeLock& wanted) {
  const FileGuard guard(*this, name, FileGuard::IfAbsent::skip);
  if (guard.file() == nullptr) {
    return false;
  }
  for (const Waiter& waiter : guard.file()->waiters) {
    if (waiter.wanted == wanted && waiter.claim.owner == owner) {
      cancel_waiter(*guard.file(), waiter.ticket);
      return true;
    }
  }
  return false;
}

void LockTable::forget_waiters(std::string_view protocol) {
  std::set<std::string> keys;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [ticket, waiting] : tickets_) {
      keys.insert(waiting.file->name.key);
    }
  }
  for (const std::string& key : keys) {
    if (const FileGuard guard(*this, {key}, FileGuard::IfAbsent::skip); guard.file() != nullptr) {
      end_waits(*guard.file(), [&](const Waiter& waiter) {
        return waiter.claim.owner.client->id.protocol == protocol;
      });
    }
  }
}

std::shared_ptr<StateClient> LockTable::grantee(Ticket ticket) const {
  const std::lock_guard lock(mutex_);
  const auto found = tickets_.find(ticket);
  const bool is_unsettled_grant = found != tickets_.end() && found->second.waiter->is_granted;
  return is_unsettled_grant ? found->second.waiter->claim.owner.client : nullptr;
}

void LockTable::settle(Ticket ticket, bool taken) {
  LockedFile name;
  {
    const std::lock_guard lock(mutex_);
    const auto found = tickets_.find(ticket);
    if (found == tickets_.end()) {
      return;
    }
    name.key = found->second.file->name.key;
  }
  const FileGuard guard(*this, name, FileGuard::IfAbsent::skip);
  if (!grantee(ticket)) {
    return;
  }
  if (taken) {
    end_waits(*guard.file(), [&](const Waiter& waiter) { return waiter.ticket == ticket; });
  } else {
    cancel_waiter(*guard.file(), ticket);
  }
}

void LockTable::poll_storage() {
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [&] { return stopping_ || !polled_.empty(); });
    if (wake_.wait_for(lock, poll_period, [&] { return stopping_; })) {
      return;
    }
    const std::set<std::string> keys = std::exchange(polled_, {});
    lock.unlock();
    for (const std::string& key : keys) {
      const FileGuard guard(*this, {key}, FileGuard::IfAbsent::skip);
      if (guard.file() != nullptr) {
        grant_waiters(*guard.file(), {});
      }
    }
    lock.lock();
  }
}

}  // namespace rdmarpc::fs
