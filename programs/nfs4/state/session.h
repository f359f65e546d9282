// A session and its slots, which make each request run exactly once (RFC 8881 2.10.6).
//
// The ClientTable owns a Session, and so does each call in it. A Session owns its Client. A slot
// belongs to the one call that has marked it busy, so the connections of a client share no lock.
#pragma once

#include <atomic>
#include <memory>

#include "programs/nfs4/protocol/sessions.h"
#include "programs/nfs4/state/encoded_results.h"

namespace rdmarpc::nfs4 {

class Client;

struct Slot {
  std::atomic<bool> is_busy{false};
  /// `sequence`, `fingerprint` and `reply` describe the last request that has run. Before any, the
  /// sequence is 0.
  uint32_t sequence = 0;
  std::optional<uint64_t> fingerprint;
  std::optional<EncodedResults> reply;
};

struct Session {
  Session(const SessionId& given, std::shared_ptr<Client> owner, const Channel& terms)
      : id(given), client(std::move(owner)), fore(terms), slots(terms.slots) {}

  const SessionId id;
  const std::shared_ptr<Client> client;
  const Channel fore;
  std::vector<Slot> slots;
};

/// One call's use of a slot. Unless it is committed, the slot is left as if the call had never
/// come.
class SlotUse {
 public:
  enum class Verdict { fresh, replay, running, misordered, false_retry };

  /// `request.slot` must be in range. A retry whose `fingerprint` differs is a false retry.
  SlotUse(std::shared_ptr<Session> session, const SequenceArguments& request, uint64_t fingerprint);
  ~SlotUse();
  SlotUse(const SlotUse&) = delete;
  SlotUse& operator=(const SlotUse&) = delete;

  Verdict verdict() const { return verdict_; }
  Session& session() const { return *session_; }
  /// Use this for Verdict::replay. The reply is empty if the client did not ask for caching.
  const std::optional<EncodedResults>& earlier_reply() const { return slot_.reply; }
  /// Records the request and its reply in the slot. Use this only for Verdict::fresh.
  void commit(std::optional<EncodedResults> reply);

 private:
  Verdict judge() const;

  const std::shared_ptr<Session> session_;
  Slot& slot_;
  const uint32_t sequence_;
  const uint64_t fingerprint_;
  const Verdict verdict_;
};

}  // namespace rdmarpc::nfs4
