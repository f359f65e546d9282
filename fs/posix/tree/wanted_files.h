#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "fs/posix/system_calls.h"
#include "fs/posix/tree/name_index.h"
#include "fs/posix/waits/timers.h"
#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs::posix {

/// The files that an export's search looks for, the calls that wait for them, and the answers for
/// calls that come back later. A file stays wanted when its calls have given up. Nothing here waits
/// for a disk.
class WantedFiles : public std::enable_shared_from_this<WantedFiles> {
 public:
  struct Answer {
    Errc status = Errc::try_later;
    /// Where the file was found. It is empty if the index knows that.
    NameIndex::Path path{};
    /// A call that waited may also get a descriptor of the file, which stays valid if the file is
    /// renamed again.
    std::shared_ptr<const Fd> file{};
  };

  struct Missing {
    FileId id;
    Clock::time_point since;
    /// How many walks have missed it from their start to their end.
    unsigned misses = 0;
  };

  explicit WantedFiles(std::shared_ptr<Timers> timers) : timers_(std::move(timers)) {}

  /// The answer of a recent search, or Errc::stale for a file that is known to be deleted.
  std::optional<Answer> recent_answer(const FileId& id);
  /// Adds the file to those that the search looks for, and discards any earlier answer for it.
  /// Returns false if too many files are wanted.
  bool want(const FileId& id);
  /// Gives Errc::try_later if there is no answer within `patience`.
  Task<Answer> wait(Context& context, const FileId& id, Clock::duration patience);
  void deleted(const FileId& id);

  // The rest is for the search.

  bool empty();
  void begin_walk();
  /// Adds the wanted files that have this number to `ids`. Returns false if none at all is wanted.
  bool find_number(uint64_t number, std::vector<FileId>& ids);
  /// All that are still wanted. It counts a miss for those that were already wanted when the walk
  /// began.
  std::vector<Missing> end_walk();
  void settle(const FileId& id, Answer answer);

 private:
  struct Waiter;

  struct Wanted {
    Clock::time_point since;
    bool in_this_walk = false;
    unsigned misses = 0;
    std::map<uint64_t, Waiter*> waiters{};
  };

  struct Kept {
    Errc status;
    NameIndex::Path path;
    Clock::time_point until;
  };

  void register_waker(Waiter& waiter, Waker waker, Clock::duration patience);
  /// Takes a waiter off its list, and gives its Waker if it was there.
  Waker withdraw(const FileId& id, uint64_t ticket);
  // These need the lock.
  std::optional<Answer> kept_answer(const FileId& id) const;
  void keep(const FileId& id, const Answer& answer);
  void drop_old_answers();

  const std::shared_ptr<Timers> timers_;
  std::mutex mutex_;
  uint64_t last_ticket_ = 0;
  std::map<FileId, Wanted> wanted_;

  std::map<FileId, Kept> answers_;
  struct Expiry {
    FileId id;
    Clock::time_point at;
    size_t weight;
  };
  std::deque<Expiry> expiries_;
  /// An answer counts once, and once for each name in its path.
  size_t weight_of_answers_ = 0;
  bool has_timer_ = false;

  std::set<FileId> deleted_;
  std::deque<FileId> deleted_order_;
};

}  // namespace rdmarpc::fs::posix
