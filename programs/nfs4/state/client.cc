#include "programs/nfs4/state/client.h"

namespace rdmarpc::nfs4 {

Sender Sender::of(const Call& call) {
  const Peer& peer = call.peer();
  const AuthSys* const claim = call.auth_sys();
  return {peer.address().with_port(0), claim != nullptr ? std::optional(claim->uid) : std::nullopt,
          peer.is_privileged(), peer.local_uid(), peer.traits().is_rdma};
}

bool Sender::may_replace(const Sender& earlier) const {
  return host.host_bytes() == earlier.host.host_bytes() &&
         (is_privileged || (!earlier.is_privileged && local_uid == earlier.local_uid));
}

Client::Client(uint64_t id, uint64_t number, ClientIdentity identity,
               std::chrono::milliseconds lease)
    : id_(id),
      number_(number),
      identity_(std::move(identity)),
      lease_(std::make_shared<fs::Lease>(lease, Clock::now())),
      backchannel_(std::make_shared<Backchannel>(lease)),
      mutable_state_{Stateids(static_cast<uint32_t>(id))} {}

bool Client::has_ended() {
  if (const Locked locked = mutable_state(); locked->record && locked->record->has_ended) {
    lease_->revoke();
  }
  return lease_->is_revoked();
}

void Client::recall(uint64_t state_number) {
  CallbackArguments callback;
  {
    const Locked locked = mutable_state();
    const State* const state = locked->stateids.find(state_number);
    if (state == nullptr || state->is_revoked ||
        !locked->recalls.emplace(state_number, Clock::now()).second) {
      return;
    }
    const Bytes handle = state->file->handle.bytes();
    callback.file.assign(handle.begin(), handle.end());
    callback.delegation = state->id;
  }
  backchannel_->send(std::move(callback));
  // The delegation may have been returned before the recall was queued.
  if (mutable_state()->stateids.find(state_number) == nullptr) {
    backchannel_->cancel_recall(state_number);
  }
}

void Client::end_delegation(MutableState& locked, uint64_t state_number,
                            fs::Delegations& delegations) const {
  const State state = locked.stateids.take(state_number);
  locked.revoked_delegations -= state.is_revoked ? 1 : 0;
  if (locked.recalls.erase(state_number) != 0) {
    backchannel_->cancel_recall(state_number);
  }
  // The Keeper ends a revoked delegation itself, after removing the client's record.
  if (!state.is_revoked) {
    delegations.end(state.file->delegation_key, number_);
  }
}

}  // namespace rdmarpc::nfs4
