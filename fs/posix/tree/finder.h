#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "fs/posix/resources.h"
#include "fs/posix/tree/name_index.h"
#include "fs/posix/tree/tree.h"
#include "fs/posix/tree/walk.h"
#include "fs/posix/tree/wanted_files.h"

namespace rdmarpc::fs::posix {

/// Opens files by a name that they have in the tree: through the index, and failing that by a
/// search. One walk at a time, on a thread of the server's, looks for all the wanted files. The
/// export and that walk own the Finder.
class Finder : public std::enable_shared_from_this<Finder> {
 public:
  /// How many files a search holds open for calls that it has woken.
  static constexpr size_t max_handed_over = 4;
  static constexpr size_t descriptors_of_a_search = Walk::open_levels + 4 + max_handed_over;

  Finder(std::shared_ptr<const Tree> tree, std::shared_ptr<Resources> resources);

  NameIndex& index() { return index_; }

  /// `id` must come from FileIds::numbered(). Returns Errc::stale if the file is gone or has no
  /// name in the tree, and Errc::try_later if a search has not finished after a short wait, or at
  /// once without `may_wait`.
  Task<Errc> open(Context& context, const FileId& id, bool may_wait, Opened& file);

  /// Tells the index the path by which the kernel knows an open file, unless it has that one.
  void learn_path(const FileId& id, int fd);

  /// Avoids a search for a file that is known to be deleted.
  void deleted(const FileId& id) { wanted_->deleted(id); }
  /// Ends the search soon, for an export that has gone.
  void stop() { stopping_ = true; }

 private:
  using Answer = WantedFiles::Answer;

  // These three give Errc::not_found if they do not lead to the file, and Errc::stale if another
  // now has its inode number.
  Errc follow_hints(const FileId& id, Opened& file);
  /// With `learn`, it tells the index of each step.
  Errc follow(const NameIndex::Path& path, const FileId& id, bool learn, Opened& file);
  Errc take(const Answer& answer, const FileId& id, Opened& file);

  /// Returns false if no search is under way and none can be started.
  bool start_search();
  void search();
  bool visit(const std::vector<Walk::Level>& levels, int directory, const Walk::Entry& entry);
  void settle_missing_files(Walk::End end);
  std::shared_ptr<const Fd> hand_over(Fd file);

  const std::shared_ptr<const Tree> tree_;
  const std::shared_ptr<Resources> resources_;
  NameIndex index_;
  const std::shared_ptr<WantedFiles> wanted_;
  std::atomic<bool> stopping_{false};

  std::mutex mutex_;  ///< It guards `searching_`.
  bool searching_ = false;
  /// Only the search uses this.
  bool fills_index_ = true;
};

}  // namespace rdmarpc::fs::posix
