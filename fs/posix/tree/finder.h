#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "fs/posix/tree/name_index.h"
#include "fs/posix/tree/tree.h"
#include "fs/posix/tree/walk.h"

namespace rdmarpc::fs::posix {

/// Opens files by a name that they have in the tree: through the index, and failing that by a
/// search. One thread, which the first search starts, looks for all the wanted files at once.
class Finder {
 public:
  Finder(const Tree& tree, size_t capacity);
  ~Finder();

  NameIndex& index() { return index_; }

  /// `id` is numbered. Errc::stale if the file is gone, or has no name in the tree. Errc::try_later
  /// if the search takes more than a moment, and goes on.
  Errc open(const FileId& id, Opened& file);

  /// Saves the search for a file that is known to be deleted.
  void deleted(const FileId& id);

 private:
  using Instant = std::chrono::steady_clock::time_point;

  struct Wanted {
    Instant since;
    bool in_this_walk = false;  ///< From its start, so that a miss counts.
    unsigned misses = 0;
    std::optional<Errc> outcome{};
    Opened file{};
  };

  /// Errc::not_found if no hint leads to the file, and Errc::stale if another now has its inode
  /// number.
  Errc follow_hints(const FileId& id, Opened& file);
  Errc await_search(const FileId& id, Opened& file);

  void search();
  bool visit(const std::vector<Walk::Level>& levels, int directory, const Walk::Entry& entry);
  void judge_misses(Walk::End end);
  // These two need the lock.
  void settle(const FileId& id, Errc outcome, Opened file = {});
  void mark_gone(const FileId& id, Instant until);

  const Tree& tree_;
  NameIndex index_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool stopping_ = false;
  bool walked_once_ = false;
  std::map<FileId, std::shared_ptr<Wanted>> wanted_;
  std::map<FileId, Instant> gone_;
  std::deque<FileId> gone_order_;
  std::thread searcher_;
};

}  // namespace rdmarpc::fs::posix
