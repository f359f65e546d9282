#include "programs/nfs3/server/volume.h"

#include "programs/nfs3/server/finder.h"

namespace rdmarpc::nfs3 {

Volume::Volume(const ExportOptions& options, uint64_t fsid, std::shared_ptr<const Common> common)
    : common_(std::move(common)),
      fsid_(fsid),
      tree_(options.path, common_->key.file),
      residency_(tree_.root()),
      signer_(common_->key, fsid, tree_.root_id()),
      storage_(tree_.root(), options.path),
      nodes_(common_->descriptors) {
  if (options.force_index || !tree_.opens_by_id()) {
    tree_.never_open_by_id();
    finder_ = std::make_unique<Finder>(tree_, common_->index_entries);
  }
}

Volume::~Volume() = default;

NfsStat Volume::open_uncached(const FileId& id, Opened& file) {
  if (id == tree_.root_id()) {
    return tree_.open_root(file);
  }
  return finder_ ? finder_->open(id, file) : tree_.open_by_id(id, file);
}

NfsStat Volume::open(const Handle& handle, File& file) {
  const std::optional<FileId> id = signer_.verify(handle);
  if (!id) {
    return NfsStat::stale;
  }
  const Clock::time_point now = Clock::now();
  file.node = nodes_.find(*id, now);
  if (file.node) {
    file.changes = file.node->changes();
    if (const NfsStat status = stat_of(file.fd(), file.stat); failed(status)) {
      return status == NfsStat::noent ? NfsStat::stale : status;
    }
  } else {
    Opened opened;
    if (const NfsStat status = open_uncached(*id, opened); failed(status)) {
      return status;
    }
    file.stat = opened.stat;
    file.changes = File::unknown;
    file.node = nodes_.insert(std::make_shared<Node>(storage_, *id, std::move(opened), false));
  }
  if (file.stat.stx_nlink == 0) {
    nodes_.erase(*id);
    if (finder_) {
      finder_->deleted(*id);
    }
    return NfsStat::stale;
  }
  if (file.node->needs_placing(file.stat, now)) {
    if (const NfsStat status = tree_.contains(file.fd(), file.stat); failed(status)) {
      return status;
    }
    file.node->placed(file.stat, now);
  }
  return NfsStat::ok;
}

NfsStat Volume::learn(const File& directory, std::string_view name, const Opened& child,
                      FileId& id) {
  if (finder_ && name != "." && name != "..") {
    finder_->index().remember(child.stat.stx_ino, directory.stat.stx_ino, name);
  }
  return tree_.identify(child, id);
}

NfsStat Volume::adopt(const File& directory, std::string_view name, Opened child, bool read_write,
                      File& file) {
  FileId id;
  if (const NfsStat status = learn(directory, name, child, id); failed(status)) {
    return status;
  }
  file.stat = child.stat;
  file.changes = File::unknown;
  file.node = nodes_.insert(std::make_shared<Node>(storage_, id, std::move(child), read_write));
  file.node->placed(file.stat, Clock::now());
  return NfsStat::ok;
}

void Volume::unlinked(const File& directory, std::string_view name, Opened child) {
  if (finder_) {
    finder_->index().forget(child.stat.stx_ino, directory.stat.stx_ino, name);
  }
  FileId id;
  if (!failed(stat_of(child.fd.get(), child.stat)) && child.stat.stx_nlink == 0 &&
      !failed(tree_.identify(child, id))) {
    if (finder_) {
      finder_->deleted(id);
    }
    nodes_.erase(id);
  }
}

}  // namespace rdmarpc::nfs3
