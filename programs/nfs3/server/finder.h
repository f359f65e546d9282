#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "programs/nfs3/server/name_index.h"
#include "programs/nfs3/server/tree.h"
#include "programs/nfs3/server/walk.h"

namespace rdmarpc::nfs3 {

/// Opens files by a name that they have in the tree: through the index, and failing that by a
/// search. One thread, which the first search starts, looks for all the wanted files at once.
class Finder {
 public:
  Finder(const Tree& tree, size_t capacity);
  ~Finder();

  NameIndex& index() { return index_; }

  /// `id` is numbered. STALE if the file is gone, or has no name in the tree. JUKEBOX if the search
  /// takes more than a moment, and goes on.
  NfsStat open(const FileId& id, Opened& file);

  /// Saves the search for a file that is known to be deleted.
  void deleted(const FileId& id);

 private:
  using Time = std::chrono::steady_clock::time_point;

  struct Wanted {
    Time since;
    bool in_this_walk = false;  ///< From its start, so that a miss counts.
    unsigned misses = 0;
    std::optional<NfsStat> outcome{};
    Opened file{};
  };

  /// NOENT if no hint leads to the file, and STALE if another now has its inode number.
  NfsStat follow_hints(const FileId& id, Opened& file);
  NfsStat await_search(const FileId& id, Opened& file);

  void search();
  bool visit(const std::vector<Walk::Level>& levels, int directory, const Walk::Entry& entry);
  void judge_misses(Walk::End end);
  // These two need the lock.
  void settle(const FileId& id, NfsStat outcome, Opened file = {});
  void mark_gone(const FileId& id, Time until);

  const Tree& tree_;
  NameIndex index_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool stopping_ = false;
  bool walked_once_ = false;
  std::map<FileId, std::shared_ptr<Wanted>> wanted_;
  std::map<FileId, Time> gone_;
  std::deque<FileId> gone_order_;
  std::thread searcher_;
};

}  // namespace rdmarpc::nfs3
