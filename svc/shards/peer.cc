#include <future>

#include "svc/shards/peer_state.h"
#include "svc/shards/shard.h"

namespace rdmarpc {

void svc::PeerState::disconnect() {
  if (stream) {
    stream->state = open_connection->peer_read_all() ? StreamStatus::State::finished
                                                     : StreamStatus::State::lost;
  }
  open_connection = nullptr;
  closed.request_stop();
  values.release();
}

void svc::PeerState::hang_up(const Peer& peer, const char* reason) {
  const std::shared_ptr<PeerState>& state = of(peer);
  if (const std::shared_ptr<Shard> home = state->shard.lock()) {
    home->loop().post([state, reason] {
      if (state->open_connection != nullptr) {
        state->open_connection->drain(reason);
      }
    });
  }
  // The flag is set last, so that the drain begins before any call is dropped because of the flag.
  state->hung_up = true;
}

void svc::PeerState::set_session(std::shared_ptr<SessionIdentity> identity) {
  const std::lock_guard lock(mutex);
  session = std::move(identity);
}

uint64_t PeerSession::id() const { return identity_->id; }

const std::string& PeerSession::host_name() const { return identity_->host_name; }

std::shared_ptr<void> PeerSession::find_state(std::type_index type,
                                              std::shared_ptr<void> (*make)()) const {
  return identity_->values.find(type, make);
}

uint64_t Peer::id() const { return state_->id(); }

const Address& Peer::address() const { return state_->address; }

const Address& Peer::local_address() const { return state_->local_address; }

std::string_view Peer::scheme() const { return state_->traits->scheme; }

const TransportTraits& Peer::traits() const { return *state_->traits; }

bool Peer::is_privileged() const { return state_->origin.privileged; }

std::optional<uint32_t> Peer::local_uid() const { return state_->origin.local_uid; }

void Peer::close(std::string reason) const {
  if (const std::shared_ptr<svc::Shard> shard = state_->shard.lock()) {
    shard->loop().post([state = state_, reason = std::move(reason)] {
      if (state->open_connection != nullptr) {
        state->open_connection->close(reason, false);
      }
    });
  }
}

std::shared_ptr<void> Peer::find_state(std::type_index type,
                                       std::shared_ptr<void> (*make)()) const {
  return state_->values.find(type, make);
}

std::optional<PeerSession> Peer::session() const {
  const std::lock_guard lock(state_->mutex);
  return state_->session ? std::optional(svc::SessionIdentity::handle(state_->session))
                         : std::nullopt;
}

void Peer::start(const detail::CallSpec& spec, const CallOptions& options, Completion done) const {
  const std::shared_ptr<svc::Shard> shard = state_->shard.lock();
  svc::OutgoingCall::start(svc::OutgoingCall::make(*state_, state_->max_payload, spec, options, {}),
                           shard ? &shard->loop() : nullptr, *state_, std::move(done), state_);
}

detail::CallPointer Peer::run(const detail::CallSpec& spec, const CallOptions& options) const {
  // No shard may block here, not even another connection's, or two could wait for each other.
  if (Loop::any_is_current()) {
    auto call = svc::OutgoingCall::make(*state_, state_->max_payload, spec, options, {});
    call->fail(svc::would_deadlock());
    return call;
  }
  const auto ended = std::make_shared<std::promise<detail::CallPointer>>();
  std::future<detail::CallPointer> result = ended->get_future();
  start(spec, options, [ended](detail::CallPointer call) { ended->set_value(std::move(call)); });
  return result.get();
}

}  // namespace rdmarpc
