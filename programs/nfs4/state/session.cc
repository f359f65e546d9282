#include "programs/nfs4/state/session.h"

#include "programs/nfs4/state/client.h"

namespace rdmarpc::nfs4 {

SlotUse::SlotUse(std::shared_ptr<Session> session, const SequenceArguments& request,
                 uint64_t fingerprint)
    : session_(std::move(session)),
      slot_(session_->slots[request.slot]),
      sequence_(request.sequence),
      fingerprint_(fingerprint),
      verdict_(slot_.is_busy.exchange(true) ? Verdict::running : judge()) {
  session_->client->lease()->begin_call();
}

SlotUse::~SlotUse() {
  session_->client->lease()->end_call(Clock::now());
  if (verdict_ != Verdict::running) {
    slot_.is_busy = false;
  }
}

SlotUse::Verdict SlotUse::judge() const {
  if (sequence_ == slot_.sequence + 1) {
    return Verdict::fresh;
  }
  if (sequence_ != slot_.sequence || !slot_.fingerprint) {
    return Verdict::misordered;
  }
  return fingerprint_ == slot_.fingerprint ? Verdict::replay : Verdict::false_retry;
}

void SlotUse::commit(std::optional<EncodedResults> reply) {
  slot_.sequence = sequence_;
  slot_.fingerprint = fingerprint_;
  slot_.reply = std::move(reply);
}

}  // namespace rdmarpc::nfs4
