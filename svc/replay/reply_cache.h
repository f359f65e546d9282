// The duplicate reply cache: a retransmitted non-idempotent call gets the first one's reply.
//
// One cache serves all shards, since a client that reconnects may land on any. An entry whose
// call is running is never evicted, and holds the duplicates that arrive meanwhile.
//
// The libtirpc handles of one process take their first xids from only 20 bits of the clock, so
// unrelated calls can have one key. On a stream, the first call's connection tells them apart.
#pragma once

#include <array>
#include <boost/intrusive/set.hpp>
#include <mutex>

#include "svc/replay/eviction_order.h"
#include "svc/replay/replay_policy.h"
#include "svc/replay/stored_reply.h"

namespace rdmarpc::svc {

struct StreamStatus;

struct CallKey {
  uint32_t xid = 0;  // It comes first, since it tells most keys apart.
  uint32_t program = 0;
  uint32_t version = 0;
  uint32_t procedure = 0;
  uint64_t checksum = 0;
  /// The address has no port, since that changes on a reconnect.
  std::array<uint8_t, 16> client{};

  auto operator<=>(const CallKey&) const = default;
};

struct CachedReply : boost::intrusive::set_base_hook<>, ListHook<>, EvictionOrder::Entry {
  CallKey key;
  /// The connection of the call, or null if a retransmission may come on any.
  std::shared_ptr<const StreamStatus> stream;
  bool running = true;
  CallQueue duplicates;

  TimePoint finished_at;
  StoredReply reply;
};

class ReplyCache final : public ReplayPolicy {
 public:
  ReplyCache(size_t max_bytes, Duration lifetime) : max_bytes_(max_bytes), lifetime_(lifetime) {}
  ~ReplyCache();

  bool covers(const CallState& call) const override;
  bool admit(CallState& call) override;
  void answered(CallState& call) override;

  /// Ends a call that has lost its connection, if it still waits for the one that it repeats.
  void drop_duplicate(CallState& call);

  struct Expiry {
    size_t freed_bytes = 0;
    /// This is absent if the cache is empty.
    std::optional<TimePoint> next;
  };
  Expiry expire(TimePoint now);

  size_t bytes() const;

 private:
  struct KeyOf {
    using type = CallKey;
    const type& operator()(const CachedReply& entry) const { return entry.key; }
  };

  CachedReply* find_original(const CallKey& key, const StreamStatus* stream);
  void evict(TimePoint now);
  void remove(CachedReply& entry);

  const size_t max_bytes_;
  const Duration lifetime_;
  mutable std::mutex mutex_;
  boost::intrusive::multiset<CachedReply, boost::intrusive::key_of_value<KeyOf>> entries_;
  List<CachedReply> finished_;  // The oldest is first.
  EvictionOrder eviction_;
  /// The last entry removed, kept so that a full cache allocates nothing.
  std::unique_ptr<CachedReply> spare_;
};

}  // namespace rdmarpc::svc
