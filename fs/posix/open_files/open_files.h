#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "fs/posix/open_files/creators.h"
#include "fs/posix/open_files/held_files.h"
#include "fs/posix/open_files/node_cache.h"
#include "fs/posix/tree/name_index.h"
#include "fs/posix/tree/tree.h"
#include "rdmarpc/fs/export.h"
#include "rdmarpc/fs/types.h"

namespace rdmarpc::fs::posix {

class Finder;

/// Turns the ids of one directory tree into open files, and back. Anything here may wait for the
/// disk, and runs with the server's own ids, unless it says otherwise.
class OpenFiles {
 public:
  /// `hidden` is a file that cannot be looked up. Throws Error.
  OpenFiles(const ExportOptions& options, const FileStat& hidden,
            const std::shared_ptr<Resources>& resources);
  ~OpenFiles();

  const Tree& tree() const { return *tree_; }
  const Residency& residency() const { return storage_->residency(); }
  const Storage& storage() const { return *storage_; }
  NodeCache& nodes() { return nodes_; }
  NameIndex& index();
  Creators& creators() { return creators_; }
  HeldFiles& held() { return held_; }

  Task<Errc> open(Context& context, const FileId& id, Use use, File& file);
  /// As open(), but it never blocks, and gives Errc::try_later wherever it would have to.
  Errc borrow(const FileId& id, File& file);
  /// As borrow(), for a name other than "." and "..", with the server's rights.
  Errc borrow_child(const File& directory, const std::string& name, File& child);
  /// Where the file is known to be, relative to the root. It never blocks.
  std::optional<std::string> path_of(const FileId& id) const;

  /// Notes that `child` was found as `name` in `directory`. The thread may have the caller's
  /// credentials or the server's.
  Errc learn(const File& directory, std::string_view name, const Opened& child, FileId& id);
  /// As learn(), and keeps it open. `read_write` is as for Node.
  Errc adopt(const File& directory, std::string_view name, Opened child, bool read_write,
             File& file);
  /// Notes that `child` was renamed, and no longer has `name`.
  void renamed(const File& directory, std::string_view name, const Opened& child);
  /// Notes that `child` has lost `name`, and releases the file if that was its last name. The
  /// attributes in `child`, and `id`, are from before the removal.
  void unlinked(const File& directory, std::string_view name, Opened child, const FileId& id);

 private:
  /// Errc::stale if the file is known to have no name in the export. `sure` is false if only the
  /// Finder can tell.
  Errc check_inside_export(const File& file, bool& sure);
  Task<Errc> find_name(Context& context, const File& file);
  /// Opens a file that has no name any more, and that a client still has open.
  bool open_removed(const FileId& id, Opened& file);
  Errc check_borrowed(File& file, Clock::time_point now);
  /// Hands a file that was just opened within the export to the cache, and borrows it.
  Errc keep_and_borrow(Opened opened, Clock::time_point now, File& file);
  uint64_t number_of(const File& directory) const;

  const std::shared_ptr<const Tree> tree_;
  const std::shared_ptr<DomainCache> domain_;
  const std::shared_ptr<Storage> storage_;
  NodeCache nodes_;
  Creators creators_;
  HeldFiles held_;
  const std::shared_ptr<Finder> finder_;
  /// It is false if the kernel opens files by id, and no file can leave the export.
  bool checks_inside_export_ = true;
};

}  // namespace rdmarpc::fs::posix
