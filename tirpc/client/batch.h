#pragma once

#include <condition_variable>
#include <mutex>

#include "rdmarpc/caller.h"

namespace rdmarpc::tirpc {

/// A Batch tracks the calls that nobody waits for, on RDMA or in a session. TCP would run them in
/// order, and lose none without breaking the connection for the next call. Here a later call could
/// overtake one that is still being pulled, or get a new connection.
class Batch {
 public:
  /// Waits until another call may be sent. A call that is itself batched need not wait for all
  /// earlier ones.
  bool await_turn(bool batched, std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    return ended_.wait_for(lock, timeout, [&] {
      return in_flight_ == 0 || (batched && !last_may_be_overtaken_ && in_flight_ < max_in_flight);
    });
  }

  /// Returns why a batched call may not have run. It reports each loss once.
  Status take_loss() {
    const std::lock_guard lock(mutex_);
    return std::exchange(loss_, {});
  }

  /// Waits for all batched calls, and returns why one may not have run.
  std::optional<Error> finish(std::chrono::milliseconds timeout) {
    const bool all_ended = await_turn(false, timeout);
    if (const Status loss = take_loss(); !loss.ok()) {
      return Error(loss.message(), loss.cause);
    }
    return all_ended ? std::nullopt : std::optional(Error("it had no answer", ETIMEDOUT));
  }

  /// `may_be_overtaken` says that the next call could overtake this one.
  void started(bool may_be_overtaken) {
    const std::lock_guard lock(mutex_);
    ++in_flight_;
    last_may_be_overtaken_ = may_be_overtaken;
  }

  /// A call may end before started(). `had_room` says that the reply had room, so that ERR_CHUNK
  /// means that the call itself was refused.
  void ended(const Status& status, bool had_room) {
    using Code = Status::Code;
    const std::lock_guard lock(mutex_);
    if (status.code == Code::cannot_connect || status.code == Code::cannot_send ||
        status.code == Code::congested || status.code == Code::connection_lost ||
        status.code == Code::timed_out || status.code == Code::outcome_unknown ||
        (status.code == Code::err_chunk && had_room)) {
      loss_ = status;
    }
    --in_flight_;
    ended_.notify_all();
  }

 private:
  static constexpr int max_in_flight = 128;

  std::mutex mutex_;
  std::condition_variable ended_;
  int in_flight_ = 0;
  bool last_may_be_overtaken_ = false;
  Status loss_;
};

}  // namespace rdmarpc::tirpc
