#include "fs/state/lock_table.h"

#include <sys/resource.h>

#include <algorithm>
#include <random>

#include "base/thread.h"

namespace rdmarpc::fs {

LockLimits LockLimits::for_this_process() {
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  LockLimits limits;
  limits.files = std::min<size_t>(limits.files, descriptors.rlim_cur / 4);
  limits.entries_for_host = std::min(limits.entries_for_host, limits.files / 2);
  return limits;
}

// The first ticket is random, since a client may send back a ticket from before a restart.
LockTable::LockTable(Clients& clients, const LockLimits& limits)
    : clients_(clients),
      limits_(limits),
      next_ticket_(uint64_t{std::random_device()()} << 31),
      poller_(start_thread("lock-poller", [this] { poll_storage(); })) {}

LockTable::~LockTable() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  poller_.join();
}

LockTable::FileGuard::FileGuard(LockTable& table, const LockedFile& name, IfAbsent if_absent)
    : table_(table) {
  {
    const std::lock_guard lock(table.mutex_);
    auto found = table.files_.find(name.key);
    if (found == table.files_.end()) {
      if (if_absent == IfAbsent::skip) {
        return;
      }
      if (table.files_.size() >= table.limits_.files) {
        table.log_(LogLevel::warning,
                   "refused a lock: {} files have locks already; raise the limit on open files",
                   table.limits_.files);
        return;
      }
      found = table.files_.emplace(name.key, std::make_unique<File>()).first;
      found->second->name = name;
    }
    file_ = found->second.get();
    ++file_->guard_count;
  }
  file_->mutex.lock();
}

LockTable::FileGuard::~FileGuard() {
  if (file_ == nullptr) {
    return;
  }
  file_->mutex.unlock();
  // Closing the file's storage may block, so the File is destroyed after the table's mutex is
  // released.
  std::unique_ptr<File> unused;
  const std::lock_guard lock(table_.mutex_);
  if (--file_->guard_count == 0 && file_->holdings.empty() && file_->waiters.empty()) {
    unused = std::move(table_.files_.extract(file_->name.key).mapped());
  }
}

std::optional<LockHolder> LockTable::conflict(const File& file, const LockOwner& owner,
                                              const RangeLock& wanted) {
  for (const auto& [other, holding] : file.holdings) {
    if (const std::optional<RangeLock> found = holding.locks.conflict(wanted);
        found && other != owner) {
      return LockHolder{other, *found};
    }
  }
  return std::nullopt;
}

bool LockTable::holds(const File& file, const LockOwner& owner, const RangeLock& lock) {
  const auto found = file.holdings.find(owner);
  return found != file.holdings.end() && found->second.locks.has(lock);
}

LockStatus LockTable::admit(const Claim& claim) const {
  const StateClient& client = *claim.owner.client;
  if (claim.reclaim) {
    const bool may = clients_.in_grace() && client.may_reclaim && !client.has_finished_reclaiming &&
                     !client.has_ended;
    return may ? LockStatus::granted : LockStatus::no_grace;
  }
  // A client whose record was just removed must call again, and then gets a new record.
  return clients_.in_grace() || client.has_ended ? LockStatus::in_grace : LockStatus::granted;
}

bool LockTable::has_room(const LockOwner& owner) {
  const Address& host = owner.client->id.address;
  std::unique_lock lock(mutex_);
  const auto found = entries_by_host_.find(host.host_bytes());
  const bool host_is_full =
      found != entries_by_host_.end() && found->second >= limits_.entries_for_host;
  if (!host_is_full && entries_ < limits_.entries) {
    return true;
  }
  lock.unlock();
  log_(LogLevel::warning, "refused a lock to {}: {} {} already; see 'rdmarpcctl locks'",
       host.host(), host_is_full ? "it has" : "there are",
       host_is_full ? limits_.entries_for_host : limits_.entries);
  return false;
}

void LockTable::count(const LockOwner& owner, size_t before, size_t after) {
  const auto host = owner.client->id.address.host_bytes();
  entries_ += after - before;
  entries_by_host_[host] += after - before;
  if (entries_by_host_[host] == 0) {
    entries_by_host_.erase(host);
  }
}

void LockTable::change(File& file, const LockOwner& owner,
                       const std::function<void(Holding&)>& edit) {
  const std::lock_guard lock(mutex_);
  const auto place = file.holdings.try_emplace(owner).first;
  const size_t before = place->second.entries();
  edit(place->second);
  count(owner, before, place->second.entries());
  if (place->second.entries() == 0) {
    file.holdings.erase(place);
  }
}

// Storage that was opened for shared locks cannot take an exclusive lock. Its replacement takes the
// shared locks before they are released, so that nobody else can lock in between.
Errc LockTable::adopt_storage(File& file, std::shared_ptr<StorageLocks> storage, LockKind kind) {
  if (!storage || (file.storage && file.storage_kind >= kind)) {
    return Errc::ok;
  }
  for (const auto& [owner, holding] : file.holdings) {
    for (const RangeLock& held : holding.locks.overlapping()) {
      if (const Errc status = storage->lock(held); failed(status)) {
        return status;
      }
    }
  }
  {
    const std::lock_guard lock(mutex_);
    file.storage.swap(storage);
    file.storage_kind = kind;
  }
  // The old storage is unlocked explicitly, since its opener may still keep it alive.
  if (storage) {
    storage->unlock({});
  }
  return Errc::ok;
}

Errc LockTable::take(File& file, const Claim& claim, const RangeLock& wanted) {
  if (const Errc status = file.storage ? file.storage->lock(wanted) : Errc::ok; failed(status)) {
    return status;
  }
  change(file, claim.owner, [&](Holding& holding) {
    holding.locks.set(wanted);
    holding.incarnation = claim.incarnation;
  });
  return Errc::ok;
}

void LockTable::unlock_range(File& file, const LockOwner& owner, const ByteRange& range) {
  change(file, owner, [&](Holding& holding) { holding.locks.erase(range); });
  if (!file.storage) {
    return;
  }
  RangeSet unheld;
  unheld.set({LockKind::shared, range});
  for (auto next = file.holdings.begin(); next != file.holdings.end() && !unheld.empty(); ++next) {
    for (const RangeLock& held : next->second.locks.overlapping(range)) {
      unheld.erase(held.range);
    }
  }
  for (const RangeLock& gap : unheld.overlapping()) {
    if (failed(file.storage->unlock(gap.range))) {
      log_(LogLevel::error, "cannot unlock a part of inode {} of {} until all of it is unlocked",
           file.name.inode, file.name.export_path);
    }
  }
}

LockStatus LockTable::lock(const LockedFile& name, const Claim& claim, const RangeLock& wanted,
                           std::shared_ptr<StorageLocks> storage, OnGrant on_grant) {
  end_expired_holders(name, claim.owner, wanted);
  const FileGuard guard(*this, name, FileGuard::IfAbsent::add);
  if (guard.file() == nullptr) {
    return LockStatus::no_resources;
  }
  File& file = *guard.file();
  const LockOwner& owner = claim.owner;
  const bool is_held = holds(file, owner, wanted);
  // A client reclaims twice if it hears of the restart from the host's status monitor too.
  if (const LockStatus status = admit(claim);
      status != LockStatus::granted && !(is_held && claim.reclaim)) {
    return status;
  }
  const auto is_same = [&](const Waiter& waiter) {
    return waiter.wanted == wanted && waiter.claim.owner == owner;
  };
  const bool waits = std::ranges::any_of(file.waiters, is_same);
  if (!is_held && !waits && !has_room(owner)) {
    return LockStatus::no_resources;
  }
  if (failed(adopt_storage(file, std::move(storage), wanted.kind))) {
    return LockStatus::storage_refused;
  }
  const bool has_conflict = conflict(file, owner, wanted).has_value();
  const Errc status = has_conflict ? Errc::try_later : take(file, claim, wanted);
  if (status == Errc::try_later) {
    if (!on_grant || claim.reclaim) {
      return LockStatus::denied;
    }
    if (!has_conflict) {
      poll_soon(file);
    }
    return waits ? LockStatus::blocked : wait(file, claim, wanted, std::move(on_grant));
  }
  if (failed(status)) {
    log_(LogLevel::error, "the storage of {} refuses to lock inode {}", name.export_path,
         name.inode);
    return LockStatus::storage_refused;
  }
  end_waits(file, [&](const Waiter& waiter) {
    return is_same(waiter) || (waiter.is_granted && waiter.claim.owner == owner &&
                               waiter.wanted.range.overlaps(wanted.range));
  });
  if (wanted.kind == LockKind::shared) {
    grant_waiters(file, wanted.range);
  }
  return LockStatus::granted;
}

std::optional<LockHolder> LockTable::test(const LockedFile& name, const LockOwner& owner,
                                          const RangeLock& wanted, StorageLocks* storage) {
  end_expired_holders(name, owner, wanted);
  const FileGuard guard(*this, name, FileGuard::IfAbsent::skip);
  if (const File* file = guard.file()) {
    if (std::optional<LockHolder> holder = conflict(*file, owner, wanted)) {
      return holder;
    }
    // Any StorageLocks but the file's own would report the owner's locks as conflicts.
    storage = file->storage ? file->storage.get() : storage;
  }
  const std::optional<RangeLock> found =
      storage != nullptr ? storage->conflict(wanted) : std::nullopt;
  return found ? std::optional(LockHolder{{}, *found}) : std::nullopt;
}

LockStatus LockTable::unlock(const LockedFile& name, const LockOwner& owner,
                             const ByteRange& range) {
  const FileGuard guard(*this, name, FileGuard::IfAbsent::skip);
  if (guard.file() == nullptr) {
    return LockStatus::granted;
  }
  File& file = *guard.file();
  const auto found = file.holdings.find(owner);
  const bool has_any = found != file.holdings.end();
  if (has_any && found->second.locks.is_split_by(range) && !has_room(owner)) {
    return LockStatus::no_resources;
  }
  end_waits(file, [&](const Waiter& waiter) {
    return waiter.claim.owner == owner &&
           (waiter.is_granted ? waiter.wanted.range.overlaps(range) : waiter.wanted.range == range);
  });
  if (has_any) {
    unlock_range(file, owner, range);
    grant_waiters(file, range);
  }
  return LockStatus::granted;
}

bool LockTable::holds_any(const LockedFile& name, const LockOwner& owner) const {
  const std::lock_guard lock(mutex_);
  const auto found = files_.find(name.key);
  return found != files_.end() && found->second->holdings.contains(owner);
}

bool LockTable::has_other_exclusive_lock(const LockedFile& name, const StateClient& client) const {
  const std::lock_guard lock(mutex_);
  const auto found = files_.find(name.key);
  const auto holds_exclusive = [&](const auto& item) {
    return item.first.client.get() != &client && item.second.locks.conflict({}).has_value();
  };
  const auto will_hold_exclusive = [&](const Waiter& waiter) {
    return waiter.claim.owner.client.get() != &client && !waiter.claim.wants_only_notice &&
           waiter.wanted.kind == LockKind::exclusive;
  };
  return found != files_.end() &&
         (std::ranges::any_of(found->second->holdings, holds_exclusive) ||
          std::ranges::any_of(found->second->waiters, will_hold_exclusive));
}

size_t LockTable::release(const std::function<bool(const StateClient&, uint32_t)>& ends) {
  const auto wait_ends = [&](const Waiter& waiter) {
    return ends(*waiter.claim.owner.client, waiter.claim.incarnation);
  };
  const auto holding_ends = [&](const auto& item) {
    return ends(*item.first.client, item.second.incarnation);
  };
  std::vector<LockedFile> names;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, file] : files_) {
      // A function with a FileGuard may be about to add state.
      if (file->guard_count != 0 || std::ranges::any_of(file->holdings, holding_ends) ||
          std::ranges::any_of(file->waiters, wait_ends)) {
        names.push_back({key});
      }
    }
  }
  size_t released = shares_.release(ends);
  for (const LockedFile& name : names) {
    const FileGuard guard(*this, name, FileGuard::IfAbsent::skip);
    if (guard.file() == nullptr) {
      continue;
    }
    File& file = *guard.file();
    released += std::ranges::count_if(file.waiters, [&](const Waiter& waiter) {
      return !waiter.is_granted && wait_ends(waiter);
    });
    end_waits(file, wait_ends);
    std::vector<LockOwner> owners;
    for (const auto& item : file.holdings) {
      if (holding_ends(item)) {
        owners.push_back(item.first);
        released += item.second.entries();
      }
    }
    for (const LockOwner& owner : owners) {
      change(file, owner, [](Holding& holding) { holding = {}; });
    }
    if (!owners.empty()) {
      unlock_range(file, owners.front(), {});
      grant_waiters(file, {});
    }
  }
  return released;
}

std::vector<LockListing> LockTable::list(const std::optional<Address>& host, size_t limit,
                                         size_t& total) const {
  std::vector<LockListing> listed;
  total = 0;
  const auto add = [&](const File& file, const LockOwner& owner) -> LockListing* {
    if ((host && owner.client->id.address.host_bytes() != host->host_bytes()) || ++total > limit) {
      return nullptr;
    }
    return &listed.emplace_back(
        LockListing{file.name, file.storage ? file.storage->path() : std::string(), owner});
  };
  shares_.for_each([&](const LockedFile& name, const LockOwner& owner, const Share& share) {
    if (LockListing* entry = share.deny != 0 ? add(File{name}, owner) : nullptr) {
      entry->share = share;
    }
  });
  const std::lock_guard lock(mutex_);
  for (const auto& [key, file] : files_) {
    for (const auto& [owner, holding] : file->holdings) {
      for (const RangeLock& held : holding.locks.overlapping()) {
        if (LockListing* entry = add(*file, owner)) {
          entry->lock = held;
        }
      }
    }
    for (const Waiter& waiter : file->waiters) {
      if (LockListing* entry = waiter.is_granted ? nullptr : add(*file, waiter.claim.owner)) {
        entry->lock = waiter.wanted;
        entry->is_waiting = true;
      }
    }
  }
  return listed;
}

}  // namespace rdmarpc::fs
