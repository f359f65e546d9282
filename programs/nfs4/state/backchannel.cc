#include "programs/nfs4/state/backchannel.h"

#include <algorithm>

namespace rdmarpc::nfs4 {
namespace {

// A client that misses a notice of a free lock asks again by itself.
constexpr size_t max_queued_notices = 256;

std::optional<Credential> callback_credential(const CallbackTerms& terms) {
  const auto found = std::ranges::find_if(terms.security, [](const CallbackSecurity& security) {
    return security.flavor != AuthFlavor::rpcsec_gss;
  });
  if (found == terms.security.end()) {
    return std::nullopt;
  }
  Credential credential{found->flavor, {}};
  if (found->flavor == AuthFlavor::sys) {
    append_xdr(credential.body, [&](xdr::Encoder& encoder) { encoder(found->system); });
  }
  return credential;
}

bool is_recall(const CallbackArguments& callback) {
  return callback.operation == CallbackArguments::Operation::recall;
}

}  // namespace

void Backchannel::add_session(const SessionId& session, uint32_t minor_version,
                              const CallbackTerms& terms) {
  const std::lock_guard lock(mutex_);
  paths_[session] = {minor_version, terms.program, callback_credential(terms)};
}

void Backchannel::remove_session(const SessionId& session) {
  std::unique_lock lock(mutex_);
  paths_.erase(session);
  send_next(std::move(lock));
}

void Backchannel::set_terms(const SessionId& session, const CallbackTerms& terms) {
  const std::lock_guard lock(mutex_);
  if (const auto found = paths_.find(session); found != paths_.end()) {
    found->second.program = terms.program;
    found->second.credential = callback_credential(terms);
  }
}

// The reply that tells the client of the binding must precede any callback, so the queued callbacks
// are left for retry().
void Backchannel::bind(const SessionId& session, const Call& call) {
  const std::lock_guard lock(mutex_);
  if (const auto found = paths_.find(session); found != paths_.end()) {
    found->second.peer = call.peer();
    found->second.closed = call.stop_token();
    found->second.is_down = false;
  }
}

bool Backchannel::is_up() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(paths_, [](const auto& item) { return item.second.is_up(); });
}

uint32_t Backchannel::status_flags(const SessionId& session) const {
  const std::lock_guard lock(mutex_);
  const auto found = paths_.find(session);
  if (found == paths_.end() || !found->second.peer || !found->second.credential ||
      found->second.is_up()) {
    return 0;
  }
  if (found->second.is_faulty) {
    return SequenceResults::backchannel_fault;
  }
  const bool has_other =
      std::ranges::any_of(paths_, [](auto& item) { return item.second.is_up(); });
  return SequenceResults::session_callback_path_down |
         (has_other ? 0 : SequenceResults::callback_path_down);
}

void Backchannel::send(CallbackArguments callback) {
  std::unique_lock lock(mutex_);
  if (is_recall(callback) || queued_.size() < max_queued_notices) {
    queued_.push_back(std::move(callback));
  }
  send_next(std::move(lock));
}

void Backchannel::cancel_recall(uint64_t number) {
  const auto is_this_recall = [&](const CallbackArguments& callback) {
    return is_recall(callback) && callback.delegation.number == number;
  };
  const std::lock_guard lock(mutex_);
  std::erase_if(queued_, is_this_recall);
  std::erase_if(postponed_, is_this_recall);
  if (current_ && is_this_recall(*current_)) {
    is_current_cancelled_ = true;
  }
}

void Backchannel::retry() {
  std::unique_lock lock(mutex_);
  std::ranges::move(postponed_, std::back_inserter(queued_));
  postponed_.clear();
  send_next(std::move(lock));
}

void Backchannel::send_next(std::unique_lock<std::mutex> lock) {
  const auto found = std::ranges::find_if(paths_, [](auto& item) { return item.second.is_up(); });
  if (is_in_flight_ || found == paths_.end() || (!current_ && queued_.empty())) {
    return;
  }
  if (!current_) {
    current_ = std::move(queued_.front());
    queued_.pop_front();
    is_current_cancelled_ = false;
  }
  is_in_flight_ = true;
  const Path path = found->second;
  CallbackArguments arguments = *current_;
  arguments.minor_version = path.minor_version;
  arguments.sequence = {found->first, path.next_sequence};
  lock.unlock();
  // The bound is small, since a callback on RDMA must offer no chunk.
  const Procedure<CallbackArguments, CallbackResults> compound{
      path.program, 1, compound_procedure, "CB_COMPOUND", {256, 0}};
  path.peer->call_async(
      compound, arguments,
      [self = shared_from_this(), session = arguments.sequence.session, peer = path.peer->id()](
          const Result<CallbackResults>& reply) { self->take_reply(session, peer, reply); },
      {.timeout = timeout_, .credential = &*path.credential});
}

void Backchannel::take_reply(const SessionId& session, uint64_t peer,
                             const Result<CallbackResults>& reply) {
  std::unique_lock lock(mutex_);
  is_in_flight_ = false;
  Path gone;
  const auto found = paths_.find(session);
  Path& path = found != paths_.end() ? found->second : gone;
  if (!reply) {
    path.is_down = path.is_down || (path.peer && path.peer->id() == peer);
    send_next(std::move(lock));
    return;
  }
  const Stat sequence = reply->count != 0 ? reply->sequence_status : Stat::delay;
  // Either status means that an earlier transmission has used the sequence number.
  const bool was_seen = sequence == Stat::retry_uncached_rep || sequence == Stat::seq_false_retry;
  path.next_sequence += !failed(sequence) || was_seen ? 1 : 0;
  path.is_faulty = path.is_faulty || sequence == Stat::seq_misordered;
  // A refused recall is sent again later, since it may have arrived before the reply that grants
  // the delegation.
  if (failed(reply->status) && is_recall(*current_) && !is_current_cancelled_) {
    postponed_.push_back(std::move(*current_));
  }
  current_.reset();
  send_next(std::move(lock));
}

}  // namespace rdmarpc::nfs4
