// The open files of every protocol, as share reservations. Nothing here blocks, so a shard may use
// it. Files lie in separate stripes, so that threads seldom contend for a mutex.
#pragma once

#include <array>
#include <functional>
#include <unordered_map>

#include "fs/state/lock_types.h"

namespace rdmarpc::fs {

class ShareTable {
 public:
  using Ends = std::function<bool(const StateClient&, uint32_t incarnation)>;

  explicit ShareTable(const LockLimits& limits) : limits_(limits) {}

  /// Replaces the owner's reservation. The caller has applied the rules of the grace period.
  LockStatus set(const LockedFile& name, const Claim& claim, const Share& wanted);
  void erase(const LockedFile& name, const LockOwner& owner);
  /// The client of another owner whose reservation is in the way, or null.
  std::shared_ptr<StateClient> conflict(const LockedFile& name, const LockOwner& owner,
                                        const Share& wanted) const;
  bool has_writer(const LockedFile& name) const;
  bool has_room(const StateClient& client) const;

  /// Returns the number of reservations that it has ended.
  size_t release(const Ends& ends);
  /// `visit` runs under a lock, and must not use the table.
  void for_each(
      const std::function<void(const LockedFile&, const LockOwner&, const Share&)>& visit) const;

 private:
  struct Reservation {
    Share share;
    uint32_t incarnation = 0;
  };
  using Reservations = std::map<LockOwner, Reservation>;

  /// The counts save a scan of the reservations of a file that thousands of clients read.
  struct File {
    LockedFile name;
    Reservations reservations;
    size_t writers = 0;
    size_t deniers = 0;
  };

  struct Stripe {
    mutable std::mutex mutex;
    std::unordered_map<std::string, File> files;
  };

  static std::shared_ptr<StateClient> conflict_in(const File& file, const LockOwner& owner,
                                                  const Share& wanted);
  Stripe& stripe_of(const LockedFile& name) const;
  /// `step` is 1 when the reservation is added, and -1 when it is removed.
  void count(File& file, const Reservations::value_type& entry, int step);

  const LockLimits limits_;
  mutable std::array<Stripe, 64> stripes_;
  std::atomic<size_t> size_{0};
  mutable BoundedLog log_;
};

}  // namespace rdmarpc::fs
