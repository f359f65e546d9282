// One client of version 4, from its EXCHANGE_ID until it has ended.
//
// The ClientTable owns it, and so does each of its sessions. A client ends when any thread revokes
// its lease. The Keeper then removes the client's record first, and its state afterwards.
#pragma once

#include <mutex>

#include "fs/state/lock_state.h"
#include "programs/nfs4/state/backchannel.h"
#include "programs/nfs4/state/stateids.h"

namespace rdmarpc::nfs4 {

using Clock = fs::Lease::Clock;

/// Who has sent an EXCHANGE_ID. With AUTH_SYS the uid is only a claim.
struct Sender {
  static Sender of(const Call& call);

  /// Whether this sender may end a client that `earlier` has made. The state of a host's kernel
  /// client must not be ended by an ordinary user of that host, or by another host that sends the
  /// same client owner.
  bool may_replace(const Sender& earlier) const;

  /// Whether this sender may be told the id of a client that `earlier` has made. A sender on RDMA
  /// always may. Its port cannot show that it is privileged, and a client may trunk an RDMA
  /// connection with a privileged TCP connection.
  bool may_join(const Sender& earlier) const {
    return is_privileged || is_on_rdma || !earlier.is_privileged;
  }

  /// A Group is the senders that agree in host address, `is_privileged` and `is_on_rdma`. The
  /// per-host limits on clients and slots apply to each Group separately, so that a host's ordinary
  /// users cannot use up what its kernel client needs.
  using Group = std::tuple<std::array<uint8_t, 16>, bool, bool>;
  Group group() const { return {host.host_bytes(), is_privileged, is_on_rdma}; }

  Address host;
  std::optional<uint32_t> uid{};
  bool is_privileged = false;
  std::optional<uint32_t> local_uid{};
  bool is_on_rdma = false;
};

struct ClientIdentity {
  std::string owner;
  /// The client changes it when it restarts.
  uint64_t verifier = 0;
  Sender sender;
  Address server_address;
};

/// A lock that a client is to be told about once it is free.
struct AwaitedLock {
  fs::LockedFile file;
  fs::LockOwner owner;
  fs::RangeLock lock;
  Clock::time_point asked_at;
};

class Client : public std::enable_shared_from_this<Client> {
 public:
  /// What changes while the client lives.
  struct MutableState {
    Stateids stateids;
    /// The record is null until the client opens a file or may reclaim. It becomes null again once
    /// the client has no state and its last OPEN is old.
    std::shared_ptr<fs::StateClient> record{};
    Clock::time_point last_open_at{};
    bool has_finished_reclaiming = false;
    /// The Keeper's last attempt to write the record has failed.
    bool cannot_be_recorded = false;
    /// When each delegation was recalled, by its number.
    std::map<uint64_t, Clock::time_point> recalls{};
    size_t revoked_delegations = 0;
    /// The map's key is the lock owner's id followed by the file's key.
    std::map<std::string, AwaitedLock> awaited_locks{};
  };

  /// Holds the client's mutex. It must not live across a wait of any kind.
  class Locked {
   public:
    explicit Locked(Client& client) : lock_(client.mutex_), mutable_state_(client.mutable_state_) {}
    MutableState* operator->() const { return &mutable_state_; }
    MutableState& operator*() const { return mutable_state_; }

   private:
    const std::lock_guard<std::mutex> lock_;
    MutableState& mutable_state_;
  };

  /// `id` is the client's secret. `number` names it to operators, and as the holder of delegations.
  Client(uint64_t id, uint64_t number, ClientIdentity identity, std::chrono::milliseconds lease);

  uint64_t id() const { return id_; }
  uint64_t number() const { return number_; }
  const ClientIdentity& identity() const { return identity_; }
  const std::shared_ptr<fs::Lease>& lease() const { return lease_; }
  Backchannel& backchannel() const { return *backchannel_; }
  Locked mutable_state() { return Locked(*this); }

  /// This also revokes the lease if the client's record has ended, as when an operator releases the
  /// client's address.
  bool has_ended();

  /// Asks the client to return a delegation.
  void recall(uint64_t state_number);
  /// Forgets a delegation, which may have been recalled or revoked. The caller holds the client's
  /// mutex.
  void end_delegation(MutableState& locked, uint64_t state_number,
                      fs::Delegations& delegations) const;

 private:
  const uint64_t id_;
  const uint64_t number_;
  const ClientIdentity identity_;
  const std::shared_ptr<fs::Lease> lease_;
  const std::shared_ptr<Backchannel> backchannel_;
  std::mutex mutex_;
  MutableState mutable_state_;
};

}  // namespace rdmarpc::nfs4
