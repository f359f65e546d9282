// The byte-range locks and share reservations of every protocol, and the requests that wait.
//
// A File is in the table while it has state or a function works on it. Reading a File needs the
// file's mutex or the table's, and changing a File needs both. The file's mutex is held across
// waits for storage, and the table's mutex never is.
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

  /// With `on_grant`, a request that conflicts waits. The owner has the lock when `on_grant` is
  /// called, and settle() must follow unless the owner locks, unlocks or cancels those bytes first.
  LockStatus lock(const LockedFile& name, const Claim& claim, const RangeLock& wanted,
                  std::shared_ptr<StorageLocks> storage, OnGrant on_grant = {});
  /// Gives a lock that is in the way. The answer means nothing during the grace period.
  std::optional<LockHolder> test(const LockedFile& name, const LockOwner& owner,
                                 const RangeLock& wanted, StorageLocks* storage);
  /// This also ends the owner's wait for exactly this range. It fails only if splitting a lock
  /// would exceed a limit.
  LockStatus unlock(const LockedFile& name, const LockOwner& owner, const ByteRange& range);
  /// Ends a wait, or takes back a grant that is not settled. False if there is neither.
  bool cancel(const LockedFile& name, const LockOwner& owner, const RangeLock& wanted);

  /// Ends the waits of one protocol's clients. A lock that has been granted stays.
  void forget_waiters(std::string_view protocol);
  /// It does not block.
  bool holds_any(const LockedFile& name, const LockOwner& owner) const;
  /// Another client's waiting request counts too, unless the request wants only a notice. It does
  /// not block.
  bool has_other_exclusive_lock(const LockedFile& name, const StateClient& client) const;

  /// Null once the grant is settled. It does not block.
  std::shared_ptr<StateClient> grantee(Ticket ticket) const;
  /// Records the client's answer to a grant. If `taken` is false, the grant is undone.
  void settle(Ticket ticket, bool taken);

  /// Replaces the owner's reservation. Reservations conflict only with each other.
  LockStatus share(const LockedFile& name, const Claim& claim, const Share& wanted);
  /// This is share() without blocking. It ends no client, so the reservation of a client whose
  /// lease has run out still conflicts.
  LockStatus share_at_once(const LockedFile& name, const Claim& claim, const Share& wanted);
  void unshare(const LockedFile& name, const LockOwner& owner) { shares_.erase(name, owner); }
  /// ShareTable::set() ignores the grace period, so use it directly only to reduce an owner's
  /// reservation.
  ShareTable& shares() { return shares_; }
  /// Ends the clients whose reservations conflict with `wanted` and whose leases have run out.
  void end_expired_sharers(const LockedFile& name, const LockOwner& owner, const Share& wanted);

  /// Ends the record and then the state of each client. Returns false, and logs why, if the records
  /// cannot be removed.
  bool end_clients(const std::vector<std::shared_ptr<StateClient>>& clients);
  /// Ends all state for which `ends` returns true, and returns the number of entries.
  size_t release(const std::function<bool(const StateClient&, uint32_t incarnation)>& ends);
  /// Gives the first `limit` entries, only those of `host` if it is given, and counts all matches
  /// in `total`. A reservation that denies nothing is left out. It does not block.
  std::vector<LockListing> list(const std::optional<Address>& host, size_t limit,
                                size_t& total) const;

 private:
  /// A Holding is one owner's locks on one file.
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
    /// This counts the file's FileGuards. Only the table's mutex protects the count.
    unsigned guard_count = 0;
    std::map<LockOwner, Holding> holdings;
    /// They are in the order of arrival.
    Waiters waiters;
    /// The storage holds the union of all owners' locks.
    std::shared_ptr<StorageLocks> storage;
    LockKind storage_kind = LockKind::shared;
  };

  /// Holds a file's mutex, and on destruction removes the File from the table if the File is
  /// unused.
  class FileGuard {
   public:
    enum class IfAbsent { skip, add };

    FileGuard(LockTable& table, const LockedFile& name, IfAbsent if_absent);
    ~FileGuard();
    FileGuard(const FileGuard&) = delete;
    FileGuard& operator=(const FileGuard&) = delete;

    /// Returns null if the file is not in the table and was not added.
    File* file() const { return file_; }

   private:
    LockTable& table_;
    File* file_ = nullptr;
  };

  struct Waiting {
    const File* file;
    const Waiter* waiter;
  };

  // The caller of these two has no FileGuard.

  bool end_if_expired(const std::shared_ptr<StateClient>& client);
  void end_expired_holders(const LockedFile& name, const LockOwner& owner, const RangeLock& wanted);

  // The caller of these has a FileGuard, and not the table's mutex.

  static std::optional<LockHolder> conflict(const File& file, const LockOwner& owner,
                                            const RangeLock& wanted);
  static bool holds(const File& file, const LockOwner& owner, const RangeLock& lock);
  /// Gives LockStatus::granted if the rules of the grace period allow the request.
  LockStatus admit(const Claim& claim) const;
  bool has_room(const LockOwner& owner);
  Errc adopt_storage(File& file, std::shared_ptr<StorageLocks> storage, LockKind kind);
  /// Every change to a holding goes through this, which keeps the counts.
  void change(File& file, const LockOwner& owner, const std::function<void(Holding&)>& edit);
  /// Takes a lock that no holding is in the way of. It fails as StorageLocks::lock() does.
  Errc take(File& file, const Claim& claim, const RangeLock& wanted);
  void unlock_range(File& file, const LockOwner& owner, const ByteRange& range);

  // These are in waiters.cc.

  LockStatus wait(File& file, const Claim& claim, const RangeLock& wanted, OnGrant on_grant);
  bool would_deadlock(const File& file, const LockOwner& owner, const RangeLock& wanted) const;
  void poll_soon(const File& file);
  void end_waits(File& file, const std::function<bool(const Waiter&)>& ends);
  void grant_waiters(File& file, const ByteRange& freed);
  /// Returns whether the waiter has been told that its lock is free.
  bool notify_if_free(File& file, const Waiter& waiter);
  void cancel_waiter(File& file, Ticket ticket);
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
