// The clients that may hold state, and the grace period in which they reclaim it.
//
// A StateClient is owned by the Clients table, by each of its locks, and by its calls in flight.
// The table drops the client and its record on disk once the client has no other owner and was last
// used `linger` ago.
#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include "base/log.h"
#include "fs/state/client_records.h"
#include "fs/state/lease.h"

namespace rdmarpc::fs {

class StateClient {
 public:
  StateClient(ClientId given, bool had_record_at_start,
              std::shared_ptr<std::atomic<size_t>> host_shares)
      : id(std::move(given)),
        may_reclaim(had_record_at_start),
        shares_of_host(std::move(host_shares)) {}

  /// The lease is null if the client's state never expires, as in NLM.
  std::shared_ptr<Lease> lease() const {
    const std::lock_guard lock(mutex_);
    return lease_;
  }
  void set_lease(std::shared_ptr<Lease> given) {
    const std::lock_guard lock(mutex_);
    lease_ = std::move(given);
  }

  const ClientId id;
  /// The client had a record when the server started.
  const bool may_reclaim;
  /// The ShareTable counts the reservations of all clients at one address here.
  const std::shared_ptr<std::atomic<size_t>> shares_of_host;
  /// The client has sent RECLAIM_COMPLETE or has restarted, so it will reclaim nothing more.
  std::atomic<bool> has_finished_reclaiming{false};
  /// This is false while the client has no record on disk. The client keeps its state, but could
  /// not reclaim that state after a restart.
  std::atomic<bool> is_recorded{true};
  /// The client has lost its record for good, so it must get no more state.
  std::atomic<bool> has_ended{false};
  /// The client has made a privileged call, so no unprivileged caller may act for it.
  std::atomic<bool> is_privileged{false};

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<Lease> lease_;
};

/// Any thread may use it. The functions that change records block.
class Clients {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr size_t max_clients = 16384;
  static constexpr size_t max_for_host = 256;
  static constexpr size_t max_name = 255;
  /// A client that holds nothing keeps its record this long, so that few locks wait for the disk.
  static constexpr std::chrono::seconds linger{60};

  /// If there are records, the grace period applies from now, but counts down only after
  /// start_grace(). Throws Error.
  Clients(const std::string& state_directory, Clock::duration grace_period);

  uint32_t start_number() const { return start_number_; }
  /// Returns the random id of the server that uses these records. The id is the same after a
  /// restart. Throws Error.
  std::string server_id();

  /// Returns null if the client is not in the table.
  std::shared_ptr<StateClient> find(const ClientId& id);
  /// What enroll() does if the disk refuses the record.
  enum class IfUnwritable { refuse, go_unrecorded };
  /// Makes a record if need be. It gives null, and logs why, if that cannot be done.
  std::shared_ptr<StateClient> enroll(const ClientId& id,
                                      IfUnwritable if_unwritable = IfUnwritable::refuse);
  std::vector<std::shared_ptr<StateClient>> at(const Address& host) const;
  std::vector<ClientId> list() const;
  /// Removes the records of a host's clients, and returns how many there were. Throws Error.
  size_t end(const Address& host);
  /// Throws Error.
  void end(const std::vector<std::shared_ptr<StateClient>>& clients);
  /// Writes or removes the record of a client that keeps its state. Throws Error.
  void set_recorded(StateClient& client, bool is_recorded);

  bool in_grace() const { return in_grace_; }
  /// Starts the grace period's countdown, once clients can reclaim. Only the first call counts.
  void start_grace(Clock::time_point now);
  /// Returns zero only if the grace period is over.
  Clock::duration grace_left(Clock::time_point now) const;
  /// Ends the grace period if its time is up or all clients have reclaimed, and removes the records
  /// that are no longer needed.
  void expire(Clock::time_point now);

 private:
  struct Entry {
    std::shared_ptr<StateClient> client;
    Clock::time_point used_at;
  };

  /// A key starts with the client's address, so the entries of one host are adjacent.
  static std::string key_of(const ClientId& id);
  /// It needs `mutex_`.
  std::shared_ptr<StateClient> add_entry(const ClientId& id, bool had_record_at_start);
  /// Describes the limit that a new client would exceed, or returns an empty string. The caller
  /// holds `records_mutex_`.
  std::string limit_reached_by(const ClientId& id) const;
  bool should_end_grace(Clock::time_point now) const;

  /// This is held across disk waits, and is taken before `mutex_`.
  std::mutex records_mutex_;
  ClientRecords records_;
  const uint32_t start_number_;
  const Clock::duration grace_period_;
  std::atomic<bool> in_grace_{false};
  BoundedLog log_;

  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::optional<Clock::time_point> grace_end_;
};

}  // namespace rdmarpc::fs
