// The byte-range locks and share reservations of every protocol, and the requests that wait.
//
// A File is in the table while it has state or a function works on it. That function holds the
// file's mutex, also while the storage's own locks are changed, and so may read the file. To change
// it, it takes the table's mutex as well, which is never held across a wait for storage.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <set>
#include <thread>

#include "base/descriptors.h"
#include "fs/state/range_set.h"
#include "fs/state/share_table.h"

namespace rdmarpc::fs {

/// Any thread may use it. Its functions may wait for the storage unless they say otherwise. A
/// client whose lease has run out loses all of its state when a lock or a reservation conflicts
/// with it.
class LockTable {
 public:
  /// Names a request that had to wait, until its client is known to have heard of the grant.
  using Ticket = uint64_t;
  /// It runs on any thread, and must neither block nor use the table.
  using OnGrant = std::function<void(Ticket)>;

  /// The storage does not report when a lock is released, so a waiting request is tried again this
  /// often.
  static constexpr std::chrono::milliseconds poll_period{50};

  /// `clients` must outlive this.
  LockTable(Clients& clients, const LockLimits& limits);
  ~LockTable();

  // `storage` is what Backend::open_locks() has given for the kind of lock that is wanted.

  /// With `on_grant`, a request that conflicts waits. The lock is the owner's when that is called,
  /// and settle() must follow unless the owner locks, unlocks or cancels those bytes first.
  LockStatus lock(const LockedFile& name, const Claim& claim, const RangeLock& wanted,
                  std::shared_ptr<StorageLocks> storage, OnGrant on_grant = {});
  /// Gives a lock that is in the way. The answer means nothing during the grace period.
  std::optional<LockHolder> test(const LockedFile& name, const LockOwner& owner,
                                 const RangeLock& wanted, StorageLocks* storage);
  /// It also ends a wait for just these bytes. It fails only if a split would pass a limit.
  LockStatus unlock(const LockedFile& name, const LockOwner& owner, const ByteRange& range);
  /// Ends a wait, or takes back a grant that is not settled. False if there is neither.
  bool cancel(const LockedFile& name, const LockOwner& owner, const RangeLock& wanted);

  /// Ends the waits of one protocol's clients. A lock that has been granted stays.
  void forget_waiters(std::string_view protocol);
  /// It does not block.
  bool holds_any(const LockedFile& name, const LockOwner& owner) const;
  /// A lock that another client will be granted without asking again counts too. It does not block.
  bool has_other_exclusive_lock(const LockedFile& name, const StateClient& client) const;

  /// Null once the grant is settled. It does not block.
  std::shared_ptr<StateClient> grantee(Ticket ticket) const;
  /// Unless the grant is `taken`, its owner is left with what it had before.
  void settle(Ticket ticket, bool taken);

  /// Replaces the owner's reservation. Reservations conflict only with each other.
  LockStatus share(const LockedFile& name, const Claim& claim, const Share& wanted);
  /// As share(), but it does not block, and so also a client whose lease has run out denies it.
  LockStatus share_at_once(const LockedFile& name, const Claim& claim, const Share& wanted);
  void unshare(const LockedFile& name, const LockOwner& owner) { shares_.erase(name, owner); }
  /// What is set through this directly must be part of what the owner has.
  ShareTable& shares() { return shares_; }
  /// Ends the clients in the way of a reservation whose leases have run out.
  void end_expired_sharers(const LockedFile& name, const LockOwner& owner, const Share& wanted);

  /// Ends the record and then the state of each client. Returns false, and logs why, if the records
  /// cannot be removed.
  bool end_clients(const std::vector<std::shared_ptr<StateClient>>& clients);
  /// Ends all state for which `ends` returns true, and returns the number of entries.
  size_t release(const std::function<bool(const StateClient&, uint32_t incarnation)>& ends);
  /// Gives the first `limit` entries, of one host's if that is named, and counts them all. A
  /// reservation that forbids nothing is left out. It does not block.
  std::vector<LockListing> list(const std::optional<Address>& host, size_t limit,
                                size_t& total) const;

 private:
  /// What one owner has of one file.
  struct Holding {
    RangeSet locks;
    uint32_t incarnation = 0;

    size_t entries() const { return locks.size(); }
  };

  struct Waiter {
    Ticket ticket = 0;
    Claim claim;
    RangeLock wanted;
    OnGrant on_grant;
    bool is_granted = false;
    /// The owner's locks that the grant has replaced.
    std::vector<RangeLock> replaced{};

    size_t entries() const { return 1 + replaced.size(); }
  };
  using Waiters = std::list<Waiter>;

  struct File {
    LockedFile name;
    std::mutex mutex;
    /// The number of Visits. Only the table's mutex guards it.
    unsigned visits = 0;
    std::map<LockOwner, Holding> holdings;
    /// They are in the order of arrival.
    Waiters waiters;
    /// It holds the union of all holdings.
    std::shared_ptr<StorageLocks> storage;
    LockKind storage_kind = LockKind::shared;
  };

  /// Holds a file's mutex, and at its end drops the file if that is left empty.
  class Visit {
   public:
    enum class IfAbsent { skip, add };

    Visit(LockTable& table, const LockedFile& name, IfAbsent if_absent);
    ~Visit();
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

    /// Null if it is absent, or there is no room to add it.
    File* file() const { return file_; }

   private:
    LockTable& table_;
    File* file_ = nullptr;
  };

  struct Waiting {
    const File* file;
    const Waiter* waiter;
  };

  // The caller of these two has no Visit.

  bool end_if_expired(const std::shared_ptr<StateClient>& client);
  void end_expired_holders(const LockedFile& name, const LockOwner& owner, const RangeLock& wanted);

  // The caller of these has a Visit, and not the table's mutex.

  static std::optional<LockHolder> conflict(const File& file, const LockOwner& owner,
                                            const RangeLock& wanted);
  static bool holds(const File& file, const LockOwner& owner, const RangeLock& lock);
  /// Gives LockStatus::granted if the grace period lets the claim be made.
  LockStatus admit(const Claim& claim) const;
  bool has_room(const LockOwner& owner);
  Errc adopt_storage(File& file, std::shared_ptr<StorageLocks> storage, LockKind kind);
  /// Every change to a holding goes through this, which keeps the counts.
  void change(File& file, const LockOwner& owner, const std::function<void(Holding&)>& edit);
  /// Takes a lock that no holding is in the way of. It fails as StorageLocks::lock() does.
  Errc take(File& file, const Claim& claim, const RangeLock& wanted);
  void give_up(File& file, const LockOwner& owner, const ByteRange& range);

  // These are in waiters.cc.

  LockStatus wait(File& file, const Claim& claim, const RangeLock& wanted, OnGrant on_grant);
  bool would_deadlock(const File& file, const LockOwner& owner, const RangeLock& wanted) const;
  void poll_soon(const File& file);
  void end_waits(File& file, const std::function<bool(const Waiter&)>& ends);
  void grant_waiters(File& file, const ByteRange& freed);
  /// Returns whether the waiter has been told that its lock is free.
  bool notify_if_free(File& file, const Waiter& waiter);
  void take_back(File& file, Ticket ticket);
  void poll_storage();

  /// It needs the table's mutex.
  void count(const LockOwner& owner, size_t before, size_t after);

  Clients& clients_;
  const LockLimits limits_;
  const DescriptorReserve descriptors_{limits_.files};
  ShareTable shares_{limits_};
  BoundedLog log_;

  mutable std::mutex mutex_;
  std::map<std::string, std::unique_ptr<File>> files_;
  std::map<std::array<uint8_t, 16>, size_t> entries_by_host_;
  size_t entries_ = 0;
  Ticket next_ticket_;
  std::map<Ticket, Waiting> tickets_;
  std::set<std::pair<LockOwner, Ticket>> tickets_by_owner_;
  /// The keys of the files where a lock in the storage keeps a request waiting.
  std::set<std::string> polled_;
  bool stopping_ = false;
  std::condition_variable wake_;
  std::thread poller_;
};

}  // namespace rdmarpc::fs
