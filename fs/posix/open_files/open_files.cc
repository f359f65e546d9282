#include "fs/posix/open_files/open_files.h"

#include "fs/posix/tree/finder.h"

namespace rdmarpc::fs::posix {

OpenFiles::OpenFiles(const ExportOptions& options, const FileStat& hidden,
                     std::shared_ptr<const CacheLimits> limits)
    : limits_(std::move(limits)),
      tree_(options.path, hidden),
      residency_(tree_.root()),
      storage_(tree_.root(), options.path),
      nodes_(limits_->descriptors),
      finder_(std::make_unique<Finder>(tree_, limits_->index_entries)) {
  if (options.force_index) {
    tree_.never_open_by_id();
  }
  uses_index_ = !tree_.opens_by_id() || !tree_.mount().whole || tree_.mount().layered;
  if (const std::string_view option = tree_.ids().missing_option(); !option.empty()) {
    log(LogLevel::info,
        "the handles of {} may go stale when this daemon restarts, unless its file system is "
        "mounted with {}",
        options.path, option);
  }
}

OpenFiles::~OpenFiles() = default;

Errc OpenFiles::open_uncached(const FileId& id, Opened& file) {
  if (id == tree_.root_id() || id == tree_.ids().kernel_root()) {
    return tree_.open_root(file);
  }
  return tree_.opens_by_id() && id.kind == tag_kind::kernel_handle
             ? tree_.open_by_id(id, file)
             : finder_->open(tree_.ids().numbered(id), file);
}

Errc OpenFiles::check_border(const File& file) {
  if (!uses_index_ || tree_.is_root(file.stat)) {
    return Errc::ok;
  }
  const FileIds& ids = tree_.ids();
  const FileId id = ids.numbered(file.node->id());
  // An open FUSE node can come to stand for another file.
  Errc status = ids.are_pinned() ? ids.check(id, file.fd(), file.stat) : Errc::ok;
  if (status == Errc::not_found) {
    nodes_.erase(file.node->id());
    return Errc::stale;
  }
  bool sure = false;
  status = failed(status) ? status : tree_.contains(file.fd(), file.stat, sure);
  if (Opened found; !failed(status) && !sure) {
    status = finder_->open(id, found);
    if (status == Errc::stale) {
      ids.release(file.fd());
    }
  }
  return status;
}

Errc OpenFiles::borrow(const FileId& id, File& file) {
  file.loan = residency_.of_attributes() ? nodes_.borrow(id) : nullptr;
  file.node = std::shared_ptr<Node>(std::shared_ptr<Node>(), file.loan.get());
  const bool usable = file.node && !file.node->is_directory() && !failed(file.refresh()) &&
                      file.stat.stx_nlink != 0 &&
                      !file.node->needs_border_check(file.stat, Clock::now());
  return usable ? Errc::ok : Errc::try_later;
}

Errc OpenFiles::open(const FileId& id, File& file) {
  const Clock::time_point now = Clock::now();
  file.node = nodes_.find(id, now);
  if (file.node) {
    file.changes = file.node->changes();
    if (const Errc status = file.refresh(); failed(status)) {
      return status == Errc::not_found ? Errc::stale : status;
    }
  } else {
    Opened opened;
    if (const Errc status = open_uncached(id, opened); failed(status)) {
      return status;
    }
    file.stat = opened.stat;
    file.stat.stx_ino = id.inode;
    file.changes = File::unknown;
    file.node = nodes_.insert(std::make_shared<Node>(storage_, id, std::move(opened), false));
  }
  if (file.stat.stx_nlink == 0) {
    nodes_.erase(id);
    finder_->deleted(tree_.ids().numbered(id));
    return Errc::stale;
  }
  if (file.node->needs_border_check(file.stat, now)) {
    if (const Errc status = check_border(file); failed(status)) {
      return status;
    }
    file.node->passed_border_check(file.stat, now);
  }
  return Errc::ok;
}

Errc OpenFiles::learn(const File& directory, std::string_view name, const Opened& child,
                      FileId& id) {
  const Errc status = tree_.ids().identify(child, id);
  if (!failed(status) && uses_index_ && name != "." && name != "..") {
    finder_->index().remember(id.inode, number_of(directory), name);
  }
  return status;
}

Errc OpenFiles::adopt(const File& directory, std::string_view name, Opened child, bool read_write,
                      File& file) {
  FileId id;
  if (const Errc status = learn(directory, name, child, id); failed(status)) {
    return status;
  }
  file.stat = child.stat;
  file.stat.stx_ino = id.inode;
  file.changes = File::unknown;
  file.node = nodes_.insert(std::make_shared<Node>(storage_, id, std::move(child), read_write));
  file.node->passed_border_check(file.stat, Clock::now());
  return Errc::ok;
}

uint64_t OpenFiles::number_of(const File& directory) const {
  return tree_.is_root(directory.stat) ? tree_.root_id().inode
                                       : tree_.ids().numbered(directory.node->id()).inode;
}

void OpenFiles::renamed(const File& directory, std::string_view name, const Opened& child) {
  finder_->index().forget(child.stat.stx_ino, number_of(directory), name);
}

void OpenFiles::unlinked(const File& directory, std::string_view name, Opened child,
                         const FileId& id) {
  renamed(directory, name, child);
  // FUSE keeps a deleted file under a hidden name while it is open, so its count tells nothing, and
  // its directory cannot be removed until we close it.
  const bool gone = tree_.mount().fuse
                        ? S_ISDIR(child.stat.stx_mode) || child.stat.stx_nlink == 1
                        : !failed(stat_of(child.fd.get(), child.stat)) && child.stat.stx_nlink == 0;
  if (gone) {
    tree_.ids().release(child.fd.get());
    finder_->deleted(id);
    nodes_.erase(id);
  } else if (tree_.mount().fuse) {
    nodes_.close(id);
  }
}

}  // namespace rdmarpc::fs::posix
