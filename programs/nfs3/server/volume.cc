#include "programs/nfs3/server/volume.h"

#include "programs/nfs3/server/finder.h"

namespace rdmarpc::nfs3 {

Volume::Volume(const ExportOptions& options, uint64_t fsid, std::shared_ptr<const Common> common)
    : common_(std::move(common)),
      fsid_(fsid),
      tree_(options.path, common_->key.file),
      residency_(tree_.root()),
      signer_(common_->key, fsid, tree_.root_id()),
      kernel_root_signer_(common_->key, fsid, tree_.ids().kernel_root()),
      storage_(tree_.root(), options.path),
      nodes_(common_->descriptors),
      finder_(std::make_unique<Finder>(tree_, common_->index_entries)) {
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

Volume::~Volume() = default;

NfsStat Volume::open_uncached(const FileId& id, Opened& file) {
  if (id == tree_.root_id() || id == tree_.ids().kernel_root()) {
    return tree_.open_root(file);
  }
  return tree_.opens_by_id() && id.kind == TagKind::kernel_handle
             ? tree_.open_by_id(id, file)
             : finder_->open(tree_.ids().numbered(id), file);
}

NfsStat Volume::check_place(const File& file) {
  if (!uses_index_ || tree_.is_root(file.stat)) {
    return NfsStat::ok;
  }
  const FileIds& ids = tree_.ids();
  const FileId id = ids.numbered(file.node->id());
  // An open FUSE node can come to stand for another file.
  NfsStat status = ids.are_pinned() ? ids.check(id, file.fd(), file.stat) : NfsStat::ok;
  if (status == NfsStat::noent) {
    nodes_.erase(file.node->id());
    return NfsStat::stale;
  }
  bool sure = false;
  status = failed(status) ? status : tree_.contains(file.fd(), file.stat, sure);
  if (Opened found; !failed(status) && !sure) {
    status = finder_->open(id, found);
    if (status == NfsStat::stale) {
      ids.release(file.fd());
    }
  }
  return status;
}

NfsStat Volume::open(const Handle& handle, File& file) {
  std::optional<FileId> id = signer_.verify(handle);
  id = id ? id : kernel_root_signer_.verify(handle);
  if (!id) {
    return NfsStat::stale;
  }
  const Clock::time_point now = Clock::now();
  file.node = nodes_.find(*id, now);
  if (file.node) {
    file.changes = file.node->changes();
    if (const NfsStat status = file.refresh(); failed(status)) {
      return status == NfsStat::noent ? NfsStat::stale : status;
    }
  } else {
    Opened opened;
    if (const NfsStat status = open_uncached(*id, opened); failed(status)) {
      return status;
    }
    file.stat = opened.stat;
    file.stat.stx_ino = id->inode;
    file.changes = File::unknown;
    file.node = nodes_.insert(std::make_shared<Node>(storage_, *id, std::move(opened), false));
  }
  if (file.stat.stx_nlink == 0) {
    nodes_.erase(*id);
    finder_->deleted(tree_.ids().numbered(*id));
    return NfsStat::stale;
  }
  if (file.node->needs_placing(file.stat, now)) {
    if (const NfsStat status = check_place(file); failed(status)) {
      return status;
    }
    file.node->placed(file.stat, now);
  }
  return NfsStat::ok;
}

NfsStat Volume::learn(const File& directory, std::string_view name, const Opened& child,
                      FileId& id) {
  const NfsStat status = tree_.ids().identify(child, id);
  if (!failed(status) && uses_index_ && name != "." && name != "..") {
    finder_->index().remember(id.inode, number_of(directory), name);
  }
  return status;
}

NfsStat Volume::adopt(const File& directory, std::string_view name, Opened child, bool read_write,
                      File& file) {
  FileId id;
  if (const NfsStat status = learn(directory, name, child, id); failed(status)) {
    return status;
  }
  file.stat = child.stat;
  file.stat.stx_ino = id.inode;
  file.changes = File::unknown;
  file.node = nodes_.insert(std::make_shared<Node>(storage_, id, std::move(child), read_write));
  file.node->placed(file.stat, Clock::now());
  return NfsStat::ok;
}

uint64_t Volume::number_of(const File& directory) const {
  return tree_.is_root(directory.stat) ? tree_.root_id().inode
                                       : tree_.ids().numbered(directory.node->id()).inode;
}

void Volume::renamed(const File& directory, std::string_view name, const Opened& child) {
  finder_->index().forget(child.stat.stx_ino, number_of(directory), name);
}

void Volume::unlinked(const File& directory, std::string_view name, Opened child,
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

}  // namespace rdmarpc::nfs3
