// The clients that may hold state, and the grace period in which they reclaim it.
//
// A Client is owned by the Clients, by each of its locks, and by its calls in flight. It has a
// record on disk for as long as the Clients owns it, which ends when it has had no other owner for
// a while.
#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>

#include "base/log.h"
#include "fs/state/client_records.h"

namespace rdmarpc::fs {

struct StateClient {
  StateClient(ClientId given, bool from_before) : id(std::move(given)), may_reclaim(from_before) {}

  const ClientId id;
  /// It had a record when the server started.
  const bool may_reclaim;
  /// Its record has gone, so it must get no more state.
  std::atomic<bool> has_ended{false};
  /// It has called with privilege, so no unprivileged caller may act for it.
  std::atomic<bool> is_privileged{false};
};

/// Any thread may use it. The functions that change records block.
class Clients {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr size_t max_clients = 16384;
  static constexpr size_t max_for_host = 64;
  static constexpr size_t max_name = 255;
  /// A client that holds nothing keeps its record this long, so that few locks wait for the disk.
  static constexpr std::chrono::seconds linger{60};

  /// If there are records, the grace period applies from now, but counts down only after
  /// start_grace(). Throws Error.
  Clients(const std::string& state_directory, Clock::duration grace_period);

  uint32_t start_number() const { return start_number_; }

  /// Null if it has no record.
  std::shared_ptr<StateClient> find(const ClientId& id);
  /// Makes a record if need be. It gives null, and logs why, if that cannot be done.
  std::shared_ptr<StateClient> enroll(const ClientId& id);
  std::vector<std::shared_ptr<StateClient>> at(const Address& host) const;
  std::vector<ClientId> list() const;
  /// Removes the records of a host's clients, and returns how many there were. Throws Error.
  size_t end(const Address& host);

  bool in_grace() const { return in_grace_; }
  /// Starts the grace period's countdown, once clients can reclaim. Only the first call counts.
  void start_grace(Clock::time_point now);
  /// Zero only if it is over.
  Clock::duration grace_left(Clock::time_point now) const;
  /// Ends the grace period if it is due, and removes the records that are no longer needed.
  void expire(Clock::time_point now);

 private:
  struct Entry {
    std::shared_ptr<StateClient> client;
    Clock::time_point used_at;
  };

  /// The keys of one host start alike.
  static std::string key_of(const ClientId& id);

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
