#include "programs/nlm/call_order.h"

#include "fs/exports/restricted_handle.h"

namespace rdmarpc::nlm {

CallQueues::Place::Place(CallQueues& queues, const Address& host, const fs::Handle& file)
    : queues_(queues) {
  // A file's full handle and its restricted handle give the same key.
  const std::optional<uint64_t> fsid = fs::export_id_of_any(file);
  const Key key{host.host_bytes(), fsid.value_or(0), fsid ? fs::claimed_file_of(file).inode : 0};
  const std::lock_guard lock(queues.mutex_);
  std::tie(queue_, arrived_first_) = queues.by_key_.try_emplace(key);
  entry_ = queue_->second.emplace(queue_->second.end());
}

CallQueues::Place::~Place() {
  std::unique_lock lock(queues_.mutex_);
  std::list<Waker>& queue = queue_->second;
  const bool was_first = is_first();
  queue.erase(entry_);
  if (queue.empty()) {
    queues_.by_key_.erase(queue_);
  } else if (was_first && queue.front()) {
    Waker next = std::exchange(queue.front(), Waker());
    lock.unlock();
    // If the next call's wait was cancelled, the destructor of its Place wakes the call after it.
    next();
  }
}

Task<> CallQueues::Place::await_turn(Call& call, uint64_t storage_domain) {
  if (arrived_first_) {
    co_return;
  }
  Callback<void(Waker)> register_waker = [this](Waker waker) {
    std::unique_lock lock(queues_.mutex_);
    if (is_first()) {
      lock.unlock();
      waker();
    } else {
      *entry_ = std::move(waker);
    }
  };
  Task<> waiting = call.wait(std::move(register_waker), IfAbandoned::cancel, storage_domain);
  co_await waiting;
  // The file's real domain may be known only later, and a coroutine on a worker would stay there.
  co_await call.resume_on_shard();
}

}  // namespace rdmarpc::nlm
