// How a call gets into a nested file system, by a name or by a handle. It touches one only from a
// worker of that file system's own storage domain, so that one which hangs holds up no other.
#include <algorithm>

#include "fs/exports/export_call.h"
#include "fs/exports/nested/places.h"
#include "fs/paths.h"
#include "fs/posix/tree/mount_table.h"
#include "fs/posix/tree/subvolumes.h"
#include "svc/calls/own_domains.h"

namespace rdmarpc::fs {
namespace {

/// The exports in which `client` has, or may turn out to have, `crossmnt`.
std::vector<std::shared_ptr<Export>> exports_with_crossmnt(const ExportTable& exports,
                                                           const Address& client) {
  std::vector<std::shared_ptr<Export>> found = exports.all();
  std::erase_if(found, [&](const std::shared_ptr<Export>& exported) {
    const Verdict verdict = exported->clients().judge(client);
    return verdict.undecided == nullptr && (verdict.rule == nullptr || !verdict.rule->cross_mounts);
  });
  return found;
}

}  // namespace

ExportCall ExportCall::sibling(std::shared_ptr<Export> exported) const {
  ExportCall other(call_);
  other.exports_ = exports_;
  other.export_ = std::move(exported);
  other.has_full_handle_ = has_full_handle_;
  other.gives_restricted_handles_ = gives_restricted_handles_;
  other.protocol_lacks_mount_ = protocol_lacks_mount_;
  other.has_changed_ = has_changed_;
  return other;
}

Task<Errc> ExportCall::move_to(const NestedPlace& place) {
  if (place.needs_crossmnt() && !rule_->cross_mounts) {
    co_return Errc::stale;
  }
  co_await call_.resume_on_shard();
  nested_domain_ = place.storage_domain;
  co_await allow_blocking();
  const Result<std::shared_ptr<NestedVolume>> opened = open_nested(*exports_, *export_, place);
  if (opened) {
    nested_ = *opened;
    volume_ = {nested_, &nested_->volume};
  }
  co_return opened.error();
}

Task<Errc> ExportCall::admit_unopened(uint64_t id, const FileId& claimed, Intent intent) {
  // The id is a mount's, or else that of a subvolume in a mount or in an export.
  const std::optional<uint64_t> subvolume = posix::subvolume_of(claimed);
  const uint64_t outer_id = subvolume ? id_of_subvolume(id, *subvolume) : id;
  std::optional<NestedPlace> mount;
  export_ = exports_->find(outer_id);
  if (!export_) {
    const auto candidates = exports_with_crossmnt(*exports_, call_.peer().address());
    if (candidates.empty()) {
      co_return Errc::stale;
    }
    co_await call_.resume_on_worker(svc::mount_table_domain, IfAbandoned::cancel);
    const Result<std::vector<NestedPlace>> mounts = mounts_of(candidates);
    const auto found = std::ranges::find_if(
        *mounts, [&](const NestedPlace& place) { return place.id == id || place.id == outer_id; });
    if (found == mounts->end()) {
      co_return mounts ? Errc::stale : mounts.error();
    }
    mount = *found;
    export_ = exports_->find(mount->export_id);
    co_await call_.resume_on_shard();
  }
  Errc status = co_await admit(intent);
  if (!failed(status) && mount) {
    status = co_await move_to(*mount);
  }
  if (failed(status) || volume_->id() == id) {
    co_return status;
  }
  if (!export_->options().is_local_directory()) {
    co_return Errc::stale;
  }
  co_await allow_blocking();
  const Result<std::string> path = posix::find_subvolume(volume_->tree(), *subvolume);
  if (!path) {
    co_return path.error();
  }
  const NestedPlace place = place_of_subvolume(*export_, nested_.get(), *subvolume,
                                               joined_path(volume_->tree().known_path(), *path));
  co_return co_await move_to(place);
}

Task<Result<LookupResult>> ExportCall::reach_root() {
  FileRef top{root()};
  const Errc status = co_await get_attributes(top);
  if (failed(status)) {
    co_return status;
  }
  co_return reached({top.id, *top.attributes});
}

Task<Result<LookupResult>> ExportCall::cross_to_export(std::shared_ptr<Export> target,
                                                       bool is_mount) {
  const Verdict verdict = co_await await_verdict(call_, *target, lookup_patience);
  if (verdict.undecided != nullptr) {
    co_return Errc::try_later;
  }
  if (verdict.rule == nullptr || (is_mount && verdict.rule->hidden && !rule_->cross_mounts)) {
    co_return Errc::stale;
  }
  co_await call_.resume_on_shard();
  ExportCall inner = sibling(std::move(target));
  const Errc status = co_await inner.admit(Intent::read);
  if (failed(status)) {
    co_return inner.refusal_.empty() ? status : Errc::stale;
  }
  co_return co_await inner.reach_root();
}

Task<Result<LookupResult>> ExportCall::cross(const posix::Border& border) {
  const std::vector<std::shared_ptr<Export>> targets = exports_at(*exports_, border.path);
  for (const std::shared_ptr<Export>& each : targets) {
    const Result<LookupResult> top = co_await cross_to_export(each, border.is_mount);
    if (top.error() != Errc::stale) {
      co_return top;
    }
  }
  NestedPlace place;
  if (targets.empty() && border.subvolume) {
    place = place_of_subvolume(*export_, nested_.get(), *border.subvolume, border.path);
  } else if (targets.empty() && border.is_mount && rule_->cross_mounts) {
    const Result<std::vector<NestedPlace>> mounts = mounts_of({export_});
    const auto found = std::ranges::find(*mounts, border.path, &NestedPlace::path);
    if (found == mounts->end()) {
      co_return mounts ? Errc::stale : mounts.error();
    }
    place = *found;
  } else {
    co_return Errc::stale;
  }
  ExportCall inner = sibling(export_);
  inner.rule_ = rule_;
  inner.caller_ = caller_;
  const Errc status = co_await inner.move_to(place);
  if (failed(status)) {
    co_return status;
  }
  co_return co_await inner.reach_root();
}

Task<Result<LookupResult>> ExportCall::lookup_nested(FileRef& directory, const std::string& name) {
  const Result<posix::Border> border = co_await volume_->local().border_at(*this, directory, name);
  if (!border) {
    co_return border.error();
  }
  const Result<LookupResult> top = co_await cross(*border);
  if (top.error() != Errc::stale) {
    co_return top;
  }
  const std::string root_path = volume_->tree().known_path();
  const std::optional<std::string_view> path = path_below(root_path, border->path);
  if (!path) {
    co_return Errc::try_later;
  }
  const FileId id = EmptyDirectory::id_for(fsid(), *path);
  exports_->nested().remember_empty_directory_path(id.inode, std::string(*path));
  co_return reached(EmptyDirectory::describe(id, directory.attributes.value_or(Attributes{})));
}

Task<Errc> ExportCall::follow(const LookupResult& file) {
  if (is_empty_directory(file.id) && file.numbering.fsid == fsid()) {
    co_return Errc::access_denied;
  }
  if (file.numbering.fsid == fsid()) {
    co_return Errc::ok;
  }
  co_await call_.resume_on_shard();
  co_return co_await admit_handle(file.handle, Intent::read);
}

Task<Result<LookupResult>> ExportCall::reach_parent_of(std::string_view path) {
  std::vector<std::string> names = names_in_path(path);
  names.pop_back();
  caller_ = posix::own_credentials();
  Result<LookupResult> directory = co_await reach_root();
  for (auto name = names.begin(); directory && name != names.end(); ++name) {
    FileRef above{directory->id};
    directory = co_await lookup(above, *name);
    if (directory) {
      const Errc status = co_await follow(*directory);
      directory = failed(status) ? status : directory;
      caller_ = posix::own_credentials();
    }
  }
  const bool has_moved =
      directory.error() == Errc::not_found || directory.error() == Errc::not_directory;
  co_return has_moved ? Errc::stale : directory;
}

Task<Result<LookupResult>> ExportCall::leave_nested() {
  const std::string top = export_->base_path_for_nested();
  const std::optional<std::string_view> path = path_below(top, nested_->place.path);
  if (!path) {
    co_return Errc::stale;
  }
  co_await call_.resume_on_shard();
  ExportCall outer = sibling(export_);
  const Errc status = co_await outer.admit(Intent::read);
  if (failed(status)) {
    co_return status;
  }
  co_return co_await outer.reach_parent_of(*path);
}

Result<std::string> ExportCall::path_of_empty_directory(const FileId& id) const {
  if (std::optional<std::string> path = exports_->nested().find_empty_directory_path(id.inode)) {
    return std::move(*path);
  }
  const Result<std::vector<posix::MountLine>> table = posix::read_mount_table();
  const std::string top = volume_->tree().known_path();
  for (const posix::MountLine& line : *table) {
    const std::optional<std::string_view> path = path_below(top, line.path);
    if (path && EmptyDirectory::id_for(fsid(), *path) == id) {
      return std::string(*path);
    }
  }
  return table ? Errc::stale : table.error();
}

// The handle is valid only while its name leads to the empty directory, so that a client notices
// when the name leads elsewhere.
Task<Errc> ExportCall::enter_empty_directory(const Handle& handle) {
  const std::optional<FileId> id = volume_->id_of_any(handle);
  if (!id) {
    co_return Errc::stale;
  }
  co_await allow_blocking();
  const Result<std::string> path = path_of_empty_directory(*id);
  if (!path) {
    co_return path.error();
  }
  ExportCall walker = sibling(export_);
  walker.rule_ = rule_;
  walker.nested_ = nested_;
  walker.nested_domain_ = nested_domain_;
  walker.volume_ = volume_;
  const Result<LookupResult> parent = co_await walker.reach_parent_of(*path);
  if (!parent || parent->numbering.fsid != fsid()) {
    co_return parent.error() == Errc::try_later ? Errc::try_later : Errc::stale;
  }
  FileRef above{parent->id};
  const std::string name = names_in_path(*path).back();
  const Result<LookupResult> self = co_await walker.lookup(above, name);
  if (!self || self->id != *id) {
    co_return self.error() == Errc::try_later ? Errc::try_later : Errc::stale;
  }
  empty_ = std::make_unique<EmptyDirectory>(*self, *parent);
  co_return Errc::ok;
}

}  // namespace rdmarpc::fs
