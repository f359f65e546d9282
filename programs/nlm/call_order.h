// Has one host's calls on one file run in the order of their arrival, on whichever connections they
// come. Otherwise an UNLOCK or a CANCEL could overtake its LOCK, and leave a lock that nobody knows
// of. Calls on other files do not wait, so a file system that hangs holds up no other.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <tuple>

#include "fs/exports/handle.h"
#include "rdmarpc/call.h"

namespace rdmarpc::nlm {

/// Any thread may use it.
class CallQueues {
  /// The host, the file system and the inode.
  using Key = std::tuple<std::array<uint8_t, 16>, uint64_t, uint64_t>;
  /// Each call has an entry, which is empty unless the call waits.
  using Queues = std::map<Key, std::list<Waker>>;

 public:
  /// A call's place in its queue. The next call's turn comes when all places before it are gone.
  class Place {
   public:
    Place(CallQueues& queues, const Address& host, const fs::Handle& file);
    ~Place();
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;

    /// Waits without a thread, and resumes on the shard. It throws Cancelled if the caller goes.
    Task<> await_turn(Call& call, uint64_t storage_domain);

   private:
    /// The caller holds the mutex.
    bool is_first() const { return entry_ == queue_->second.begin(); }

    CallQueues& queues_;
    Queues::iterator queue_;
    std::list<Waker>::iterator entry_;
    bool arrived_first_ = false;
  };

 private:
  std::mutex mutex_;
  Queues by_key_;
};

}  // namespace rdmarpc::nlm
