#include "fs/exports/exports.h"

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "fs/exports/restricted_handle.h"
#include "fs/memory/memory_backend.h"
#include "fs/paths.h"
#include "rdmarpc/error.h"
#include "rdmarpc/executor.h"

namespace rdmarpc::fs {
namespace {

uint64_t id_of(const ExportOptions& options) {
  return options.fsid ? *options.fsid : export_id_for(options.path);
}

bool is_mount_root(const posix::FileStat& stat) {
  return (stat.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

bool find_mount(const std::string& path, posix::FileStat& stat) {
  return ::statx(AT_FDCWD, path.c_str(), 0, STATX_INO | STATX_MNT_ID, &stat) == 0 &&
         is_mount_root(stat);
}

void check_backend(const ExportOptions& options) {
  const auto refuse_if = [&](bool wrong, std::string_view cause) {
    if (wrong) {
      throw InvalidArgument(fmt::format("cannot export {}: {}", options.path, cause));
    }
  };
  const bool in_memory = options.backend == BackendKind::memory;
  refuse_if(in_memory && options.custom_backend, "it has two back ends; leave one out");
  refuse_if(in_memory && !options.size, "backend=memory needs a bound; add one, as in size=1GiB");
  refuse_if(!in_memory && options.size,
            "size= is only for a RAM disk; add backend=memory, or leave it out");
  refuse_if(options.size && *options.size < memory::min_capacity,
            "the RAM disk is too small; make it at least size=64KiB");
  refuse_if(!options.is_local_directory() && options.mountpoint,
            "mountpoint is only for a local directory; leave it out");
  refuse_if(!options.is_local_directory() && options.force_index,
            "force_index is only for a local directory; leave it out");
}

std::vector<std::string> resolved_components_of(const ExportOptions& options) {
  std::error_code error;
  const std::string real = options.is_local_directory()
                               ? std::filesystem::weakly_canonical(options.path, error).string()
                               : options.path;
  return split_path(error ? options.path : real);
}

void close_export(Export* closing) {
  if (Executor::current().is_current()) {
    const std::shared_ptr<posix::Resources> resources = closing->settings().resources;
    if (resources->export_helpers.post(closing->storage_domain(), [closing] { delete closing; })) {
      return;
    }
    log(LogLevel::warning, "cannot start a thread to close an export");
  }
  delete closing;
}

}  // namespace

std::string export_path(std::string_view path) {
  std::error_code error;
  std::filesystem::path absolute = std::filesystem::absolute(path, error);
  // After a symbolic link, ".." leads to the parent of the link's target.
  if (!error && std::find(absolute.begin(), absolute.end(), "..") != absolute.end()) {
    absolute = std::filesystem::weakly_canonical(absolute, error);
  }
  if (error || path.empty() || path.find('\0') != std::string_view::npos) {
    throw InvalidArgument(
        fmt::format("cannot export '{}': give the absolute path of a directory", escaped(path)));
  }
  std::string result;
  for (const std::string& name : split_path(absolute.string())) {
    result += "/" + name;
  }
  return result.empty() ? "/" : result;
}

ExportOptions checked(ExportOptions options) {
  options.path = export_path(options.path);
  if (options.path.size() > max_export_path) {
    throw InvalidArgument(
        fmt::format("cannot export {}: MOUNT allows {} bytes; export it through a symbolic link",
                    options.path, max_export_path));
  }
  // This check comes first, so that size= without backend=memory is not reported as a missing
  // directory.
  check_backend(options);
  if (posix::FileStat stat{};
      options.is_local_directory() && (!options.mountpoint || find_mount(options.path, stat))) {
    // Opening the tree throws Error if the directory cannot be served.
    const posix::Tree probe(options.path);
  }
  check_rules(options);
  return options;
}

void check_rules(const ExportOptions& options) {
  check_backend(options);
  std::ranges::for_each(options.deny, HostPattern::parse);
  ExportOptions last;
  for (const ClientRule& rule : rules_in_order(options)) {
    const ExportOptions identities{.path = options.path,
                                   .squash = rule.squash,
                                   .anonymous_uid = rule.anonymous_uid,
                                   .anonymous_gid = rule.anonymous_gid};
    if (std::exchange(last, identities) != identities) {
      posix::check_identities(identities);
    }
  }
}

void DistinctExports::add(const ExportOptions& options) {
  if (!paths_.insert(options.path).second) {
    throw InvalidArgument(fmt::format("{} is exported twice: list it once", options.path));
  }
  if (const auto [other, is_new] = path_by_id_.emplace(id_of(options), options.path); !is_new) {
    throw InvalidArgument(fmt::format("{} and {} both have fsid {}: give each its own",
                                      other->second, options.path, other->first));
  }
}

Export::Export(ExportOptions options, std::shared_ptr<const VolumeSettings> settings)
    : options_(std::move(options)),
      id_(id_of(options_)),
      path_components_(split_path(options_.path)),
      resolved_path_components_(resolved_components_of(options_)),
      settings_(std::move(settings)) {
  if (!options_.mountpoint) {
    volume_ = std::make_shared<Volume>(options_, id_, settings_);
    storage_domain_ = volume_->backend().storage_domain();
  } else if (!volume()) {
    log(LogLevel::warning, "nothing is mounted on {}: its clients wait until something is",
        options_.path);
  }
}

Export::Export(ExportOptions options, Export& earlier)
    : options_(std::move(options)),
      id_(earlier.id_),
      path_components_(earlier.path_components_),
      resolved_path_components_(earlier.resolved_path_components_),
      settings_(earlier.settings_) {
  if (options_ == earlier.options_) {
    withdrawn_ = earlier.withdrawn_;
  }
  const std::lock_guard lock(earlier.pointer_mutex_);
  volume_ = earlier.volume_;
  storage_domain_ = earlier.storage_domain();
}

void Export::withdraw(const Export* successor) {
  *withdrawn_ = successor == nullptr || successor->withdrawn_ != withdrawn_;
}

std::shared_ptr<Volume> Export::volume() {
  if (!options_.mountpoint) {
    return volume_;
  }
  std::shared_ptr<Volume> old;  // It is destroyed after the lock is released.
  const std::lock_guard lock(mutex_);
  posix::FileStat stat{};
  const bool mounted = find_mount(options_.path, stat);
  if (volume_ && (!mounted || stat.stx_mnt_id != volume_->tree().root_stat().stx_mnt_id)) {
    log_(LogLevel::warning, "the file system on {} is gone", options_.path);
    const std::lock_guard changing(pointer_mutex_);
    old = std::move(volume_);
  }
  if (!volume_ && mounted) {
    try {
      // It may have been unmounted again since we looked.
      auto fresh = std::make_shared<Volume>(options_, id_, settings_);
      const std::lock_guard changing(pointer_mutex_);
      volume_ = is_mount_root(fresh->tree().root_stat()) ? fresh : nullptr;
      storage_domain_ = volume_ ? volume_->backend().storage_domain() : nonzero_id();
    } catch (const Error& error) {
      log_(LogLevel::error, "{}", error.what());
    }
  }
  return volume_;
}

std::shared_ptr<Volume> Export::last_volume() {
  const std::lock_guard lock(pointer_mutex_);
  return volume_;
}

Export::Paths Export::paths() {
  if (!options_.is_local_directory()) {
    return {};
  }
  Paths paths{std::accumulate(resolved_path_components_.begin(), resolved_path_components_.end(),
                              std::string("/"), joined_path)};
  const std::lock_guard lock(pointer_mutex_);
  paths.current = volume_ ? volume_->tree().known_path() : "";
  return paths;
}

std::string Export::base_path_for_nested() {
  // The volume of a `mountpoint` export may be of a file system that has gone.
  return options_.mountpoint ? paths().when_opened : paths().current;
}

std::string Export::display_path_of(const Handle& handle) {
  const std::lock_guard lock(pointer_mutex_);
  return volume_ ? volume_->display_path_of(handle) : "";
}

uint64_t ResolvedVolume::storage_domain() const {
  if (!exported) {
    return 0;
  }
  return nested ? nested->place.storage_domain : exported->storage_domain();
}

CallDescription ResolvedVolume::describe(const Handle& handle) const {
  if (!exported) {
    return {};
  }
  const std::string& path = exported->options().path;
  return {"the storage of " + (nested ? nested->place.path : path), path, display_path_of(handle)};
}

std::string ResolvedVolume::display_path_of(const Handle& handle) const {
  if (!exported || !nested) {
    return exported ? exported->display_path_of(handle) : "";
  }
  const std::string file = nested->volume.display_path_of(handle);
  const std::string top = exported->base_path_for_nested();
  const std::string path(path_below(top, nested->place.path).value_or(nested->place.path));
  return file.empty() ? file : joined_path(path, file == "." ? "" : file);
}

std::shared_ptr<Export> make_shared_export(std::unique_ptr<Export> owned) {
  return {owned.release(), close_export};
}

void ExportTable::swap(std::vector<std::shared_ptr<Export>>& others) {
  std::unordered_map<uint64_t, size_t> by_id;
  for (size_t index = 0; index < others.size(); ++index) {
    Export& each = *others[index];
    by_id.emplace(each.id(), index);
    if (each.options().has_delegations()) {
      (each.options().is_local_directory() ? delegations_->covers_local_files
                                           : each.volume()->has_had_delegations) = true;
    }
  }
  const std::lock_guard lock(mutex_);
  exports_.swap(others);
  by_id_.swap(by_id);
  for (const std::shared_ptr<Export>& old : others) {
    const auto found = by_id_.find(old->id());
    old->withdraw(found == by_id_.end() ? nullptr : exports_[found->second].get());
  }
  nested_->clear();
  ++generation_;
}

std::shared_ptr<Export> ExportTable::with_volume_for(const ExportOptions& options) const {
  std::shared_ptr<Export> found = find(id_of(options));
  const bool fits = found && found->options().path == options.path &&
                    found->options().backend == options.backend &&
                    found->options().custom_backend == options.custom_backend &&
                    found->options().mountpoint == options.mountpoint &&
                    found->options().force_index == options.force_index;
  return fits ? found : nullptr;
}

std::shared_ptr<Export> ExportTable::find(uint64_t id) const {
  const std::shared_lock lock(mutex_);
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : exports_[found->second];
}

ResolvedVolume ExportTable::resolve_volume(const Handle& handle) const {
  const std::optional<uint64_t> id = export_id_of_any(handle);
  return id ? resolve_volume(*id) : ResolvedVolume{};
}

ResolvedVolume ExportTable::resolve_volume(uint64_t id) const {
  const std::shared_lock lock(mutex_);
  if (const auto found = by_id_.find(id); found != by_id_.end()) {
    return {exports_[found->second]};
  }
  std::shared_ptr<NestedVolume> nested = nested_->find(id);
  if (!nested) {
    return {};
  }
  // It was opened for an export of this table, since swap() closes all nested volumes.
  return {exports_[by_id_.at(nested->place.export_id)], std::move(nested)};
}

std::vector<std::shared_ptr<Export>> ExportTable::all() const {
  const std::shared_lock lock(mutex_);
  return exports_;
}

std::vector<ExportOptions> ExportTable::list() const {
  const std::shared_lock lock(mutex_);
  std::vector<ExportOptions> result;
  result.reserve(exports_.size());
  for (const auto& one : exports_) {
    result.push_back(one->options());
  }
  return result;
}

}  // namespace rdmarpc::fs
