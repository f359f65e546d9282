// The clients of version 4 and their sessions. Nothing here blocks, and any thread may use it.
// Finding a session takes only the shared lock of its stripe.
#pragma once

#include <shared_mutex>

#include "programs/nfs4/state/client.h"
#include "programs/nfs4/state/session.h"

namespace rdmarpc::nfs4 {

struct ClientLimits {
  size_t clients = 16384;
  size_t clients_for_host = 1024;
  size_t sessions_for_client = 16;
  /// Past half of `slots` or of `slots_for_host`, a new session gets at most `few_slots`.
  size_t slots = 262144;
  size_t slots_for_host = 8192;
  uint32_t slots_for_session = 256;
  uint32_t few_slots = 8;
  uint32_t cached_reply_bytes = 4096;
  uint32_t operations = 64;
  size_t lock_owners = 131072;
  size_t lock_owners_for_client = 16384;
  size_t delegations = 131072;
  size_t delegations_for_client = 16384;
};

class ClientTable {
 public:
  /// A message may have `max_message` bytes.
  ClientTable(const ClientLimits& limits, std::chrono::milliseconds lease, uint32_t max_message)
      : limits_(limits), lease_(lease), max_message_(max_message) {}

  /// It fills in the id, the sequence and the flag that says whether the client is confirmed.
  Stat exchange_id(ClientIdentity identity, bool is_update, ExchangeResults& results);
  /// `on_confirm` runs under the table's lock when the client gets its first session.
  Stat create_session(const Call& call, uint32_t minor_version,
                      const CreateSessionArguments& arguments, CreateSessionResults& results,
                      const std::function<void(Client&)>& on_confirm);
  Stat destroy_session(const SessionId& id);
  Stat destroy_client(uint64_t id);
  /// Revokes the lease that ran out first. Returns false if none has run out.
  bool end_an_expired_client();

  /// Null if there is none, or its client has ended.
  std::shared_ptr<Session> find_session(const SessionId& id) const;

  struct Listed {
    std::shared_ptr<Client> client;
    size_t sessions = 0;
    /// It is 0 until the client is confirmed.
    uint32_t minor_version = 0;
  };
  /// Clients that have ended are included until remove().
  std::vector<Listed> list() const;
  void remove(const Client& client);

 private:
  struct Entry {
    std::shared_ptr<Client> client;
    /// It is 0 until the first CREATE_SESSION confirms the client.
    uint32_t minor_version = 0;
    /// The last CREATE_SESSION that succeeded, for a replay.
    std::optional<CreateSessionResults> last_created{};
    std::vector<std::shared_ptr<Session>> sessions{};

    bool is_confirmed() const { return minor_version != 0; }
    uint32_t next_sequence() const { return last_created ? last_created->sequence + 1 : 1; }
  };

  struct HostUse {
    size_t clients = 0;
    size_t slots = 0;
  };

  struct Stripe {
    mutable std::shared_mutex mutex;
    std::map<SessionId, std::shared_ptr<Session>> sessions;
  };

  Stripe& stripe_of(const SessionId& id) const {
    return stripes_[std::to_integer<size_t>(id[0]) % stripes_.size()];
  }

  // These need `mutex_`.

  /// Null if there is none, or it has ended.
  Entry* find(uint64_t id);
  std::vector<Entry*> with_owner(const std::string& owner);
  Stat resolve_owner_conflicts(const ClientIdentity& identity,
                               const std::vector<Entry*>& same_owner);
  Stat add(ClientIdentity identity, Entry*& added);
  /// Revokes the lease that ran out first, in the group of `sender` if that is given.
  bool end_longest_expired(const Sender* sender);
  uint32_t slots_for(const Entry& entry, uint32_t wanted);
  void confirm(Entry& entry, uint32_t minor_version);
  void remove_session(Entry& entry, const SessionId& id);
  void erase(Entry& entry);

  const ClientLimits limits_;
  const std::chrono::milliseconds lease_;
  const uint32_t max_message_;
  BoundedLog log_;

  /// This mutex is taken before a stripe's mutex or a client's.
  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, Entry> entries_;
  /// Each key is a view of a Client's owner string.
  std::multimap<std::string_view, uint64_t> ids_by_owner_;
  std::map<Sender::Group, HostUse> hosts_;
  size_t slots_ = 0;
  uint64_t next_number_ = 1;
  mutable std::array<Stripe, 64> stripes_;
};

}  // namespace rdmarpc::nfs4
