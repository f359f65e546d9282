#include "fs/posix/open_files/open_files.h"

#include <climits>

#include "fs/posix/open_files/change_counts.h"
#include "fs/posix/tree/finder.h"

namespace rdmarpc::fs::posix {
namespace {

std::shared_ptr<const Tree> open_tree(const ExportOptions& options, const FileStat& hidden) {
  auto tree = std::make_shared<Tree>(options.path, hidden);
  if (options.force_index) {
    tree->never_open_by_id();
  }
  return tree;
}

}  // namespace

OpenFiles::OpenFiles(const ExportOptions& options, const FileStat& hidden,
                     const std::shared_ptr<Resources>& resources)
    : tree_(open_tree(options, hidden)),
      domain_(resources->cache_of(tree_->mount().device)),
      storage_(std::make_shared<Storage>(tree_, options.path, domain_->descriptors(),
                                         domain_->mappings())),
      nodes_(domain_, storage_),
      held_(resources->held_files, resources->limits.held),
      finder_(std::make_shared<Finder>(tree_, resources)) {
  checks_inside_export_ = !tree_->opens_by_id() || !tree_->mount().whole || tree_->mount().layered;
  if (const std::string_view option = tree_->ids().missing_option(); !option.empty()) {
    log(LogLevel::info,
        "the handles of {} may go stale when this daemon restarts, unless its file system is "
        "mounted with {}",
        options.path, option);
  }
}

OpenFiles::~OpenFiles() { finder_->stop(); }

Errc OpenFiles::check_inside_export(const File& file, bool& sure) {
  sure = true;
  if (!checks_inside_export_ || tree_->is_root(file.stat)) {
    return Errc::ok;
  }
  const FileIds& ids = tree_->ids();
  // An open FUSE node can come to stand for another file.
  const Errc status =
      ids.are_pinned() ? ids.check(ids.numbered(file.node->id()), file.fd(), file.stat) : Errc::ok;
  if (status == Errc::not_found) {
    nodes_.erase(file.node->id());
    return Errc::stale;
  }
  return failed(status) ? status : tree_->contains(file.fd(), file.stat, sure);
}

Task<Errc> OpenFiles::find_name(Context& context, const File& file) {
  const FileId id = tree_->ids().numbered(file.node->id());
  const bool may_wait = nodes_.has_room_to_wait();
  Opened found;
  const Errc status = co_await finder_->open(context, id, may_wait, found);
  if (status == Errc::stale) {
    tree_->ids().release(file.fd());
  }
  co_return status;
}

NameIndex& OpenFiles::index() { return finder_->index(); }

Errc OpenFiles::borrow(const FileId& id, File& file) {
  if (!residency().has_attributes_in_memory()) {
    return Errc::try_later;
  }
  const Clock::time_point now = Clock::now();
  if (file.borrow(nodes_.borrow(id, now))) {
    return check_borrowed(file, now);
  }
  std::array<char, PATH_MAX> space;
  const char* const path = index().write_path(id.inode, space);
  Opened opened;
  const bool is_found = path != nullptr && nodes_.has_room_at_once() &&
                        !failed(tree_->open_cached(tree_->root(), path, opened)) &&
                        !failed(keep_and_borrow(std::move(opened), now, file));
  return is_found && file.node->id() == id ? Errc::ok : Errc::try_later;
}

Errc OpenFiles::check_borrowed(File& file, Clock::time_point now) {
  if (failed(file.refresh()) || file.stat.stx_nlink == 0) {
    return Errc::try_later;
  }
  if (checks_inside_export_ && file.node->needs_inside_check(file.stat, now)) {
    if (bool sure = false; failed(tree_->contains(file.fd(), file.stat, sure)) || !sure) {
      return Errc::try_later;
    }
    file.node->passed_inside_check(file.stat, now);
  }
  return Errc::ok;
}

Errc OpenFiles::borrow_child(const File& directory, const std::string& name, File& child) {
  Opened opened;
  Errc status = nodes_.has_room_at_once() ? tree_->open_cached(directory.fd(), name.c_str(), opened)
                                          : Errc::try_later;
  status = failed(status) ? status : keep_and_borrow(std::move(opened), Clock::now(), child);
  if (!failed(status)) {
    index().remember(child.node->id().inode, number_of(directory), name);
  }
  return status;
}

// Even a file that was not the wanted one is handed over, since closing it here could block.
Errc OpenFiles::keep_and_borrow(Opened opened, Clock::time_point now, File& file) {
  FileId id;
  if (failed(tree_->ids().identify(opened, id))) {
    return Errc::try_later;
  }
  file.stat = opened.stat;
  file.borrow(nodes_.take_and_lend(id, std::move(opened), now));
  file.node->passed_inside_check(file.stat, now);
  return file.stat.stx_nlink == 0 ? Errc::try_later : Errc::ok;
}

bool OpenFiles::open_removed(const FileId& id, Opened& file) {
  Opened found{held_.duplicate(id)};
  if (!found.fd || failed(stat_of(found.fd.get(), found.stat)) || found.stat.stx_nlink != 0) {
    return false;
  }
  file = std::move(found);
  return true;
}

Task<Errc> OpenFiles::open(Context& context, const FileId& id, Use use, File& file) {
  const Clock::time_point now = Clock::now();
  file.node = nodes_.find(id, use, now);
  if (use == Use::change && !(file.node && file.node->open_writer() >= 0) &&
      !nodes_.has_room_to_wait()) {
    co_return Errc::try_later;
  }
  if (file.node) {
    file.changes = file.node->changes();
    if (const Errc status = file.refresh(); failed(status)) {
      co_return status == Errc::not_found ? Errc::stale : status;
    }
  } else {
    Opened opened;
    Errc status = Errc::ok;
    if (id == tree_->root_id() || id == tree_->ids().kernel_root()) {
      status = tree_->open_root(opened);
    } else if (open_removed(id, opened)) {
      status = Errc::ok;
    } else if (tree_->opens_by_id() && id.kind == tag_kind::kernel_handle) {
      status = tree_->open_by_id(id, opened);
      if (!failed(status) && use == Use::look && residency().has_attributes_in_memory()) {
        // A shard can open the file next time only by its path.
        finder_->learn_path(id, opened.fd.get());
      }
    } else {
      const FileId numbered = tree_->ids().numbered(id);
      status = co_await finder_->open(context, numbered, true, opened);
    }
    if (failed(status)) {
      co_return status;
    }
    file.stat = opened.stat;
    file.stat.stx_ino = id.inode;
    file.changes = File::unknown;
    file.node = nodes_.insert(id, std::move(opened), false);
    index().forget_acl(id.inode);
  }
  if (file.stat.stx_nlink == 0 && held_.has_descriptor(id)) {
    co_return Errc::ok;
  }
  if (file.stat.stx_nlink == 0) {
    nodes_.erase(id);
    finder_->deleted(tree_->ids().numbered(id));
    co_return Errc::stale;
  }
  if (file.node->needs_inside_check(file.stat, now)) {
    bool sure = false;
    Errc status = check_inside_export(file, sure);
    if (!failed(status) && !sure) {
      status = co_await find_name(context, file);
    }
    if (failed(status)) {
      co_return status;
    }
    file.node->passed_inside_check(file.stat, now);
  }
  co_return Errc::ok;
}

std::optional<std::string> OpenFiles::path_of(const FileId& id) const {
  if (id == tree_->root_id() || id == tree_->ids().kernel_root()) {
    return "";
  }
  if (const Node::Loan node = nodes_.borrow(id)) {
    if (std::optional<std::string> path = tree_->path_of(node->fd())) {
      return path;
    }
  }
  const std::vector<NameIndex::Path> paths =
      finder_->index().paths(tree_->ids().numbered(id).inode);
  if (paths.empty()) {
    return std::nullopt;
  }
  std::string joined;
  for (const std::string& name : paths.front()) {
    joined += (joined.empty() ? "" : "/") + name;
  }
  return joined;
}

Errc OpenFiles::learn(const File& directory, std::string_view name, const Opened& child,
                      FileId& id) {
  const Errc status = tree_->ids().identify(child, id);
  if (!failed(status) && name != "." && name != "..") {
    index().remember(id.inode, number_of(directory), name);
    index().forget_acl(id.inode);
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
  file.node = nodes_.insert(id, std::move(child), read_write);
  file.node->passed_inside_check(file.stat, Clock::now());
  return Errc::ok;
}

uint64_t OpenFiles::number_of(const File& directory) const {
  return tree_->is_root(directory.stat) ? tree_->root_id().inode
                                        : tree_->ids().numbered(directory.node->id()).inode;
}

void OpenFiles::renamed(const File& directory, std::string_view name, const Opened& child) {
  finder_->index().forget(child.stat.stx_ino, number_of(directory), name);
}

void OpenFiles::unlinked(const File& directory, std::string_view name, Opened child,
                         const FileId& id) {
  renamed(directory, name, child);
  // FUSE keeps a deleted file under a hidden name while it is open, so its link count tells
  // nothing, and its directory cannot be removed until we close it.
  const bool gone = tree_->mount().fuse
                        ? S_ISDIR(child.stat.stx_mode) || child.stat.stx_nlink == 1
                        : !failed(stat_of(child.fd.get(), child.stat)) && child.stat.stx_nlink == 0;
  if (!gone) {
    count_change(attributes_of(child.stat));
  } else if (!tree_->mount().fuse && held_.keep_removed(id, child.fd.get())) {
    finder_->deleted(id);
    return;
  }
  if (gone) {
    tree_->ids().release(child.fd.get());
    finder_->deleted(id);
    nodes_.erase(id);
  } else if (tree_->mount().fuse) {
    nodes_.close(id);
  }
}

}  // namespace rdmarpc::fs::posix
