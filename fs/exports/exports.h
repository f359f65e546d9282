#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "fs/exports/clients/client_table.h"
#include "fs/exports/nested/nested_volumes.h"
#include "fs/exports/volume.h"
#include "fs/state/delegations.h"
#include "rdmarpc/fs/export.h"
#include "rdmarpc/program.h"

namespace rdmarpc::fs {

/// Makes the path absolute and makes every check that is possible without side effects. Throws
/// Error.
ExportOptions checked(ExportOptions options);
/// The part of checked() that touches no disk. `options` have their absolute path.
void check_rules(const ExportOptions& options);

/// Finds exports that cannot be served together.
class DistinctExports {
 public:
  /// `options` have their absolute path. Throws Error if they clash with earlier ones.
  void add(const ExportOptions& options);

 private:
  std::unordered_set<std::string> paths_;
  std::unordered_map<uint64_t, std::string> path_by_id_;
};

/// A volume and the rules for using it. The table and the calls in flight own it.
class Export {
 public:
  /// `options` have been through checked(). Throws Error.
  Export(ExportOptions options, std::shared_ptr<const VolumeSettings> settings);
  /// Serves the volume of `earlier` under other rules.
  Export(ExportOptions options, Export& earlier);

  const ExportOptions& options() const { return options_; }
  const VolumeSettings& settings() const { return *settings_; }
  uint64_t id() const { return id_; }
  /// Returns a number for this export to use as a storage domain or in Call::set_storage_part().
  /// Neither accepts 0, and id() is 0 for an export with fsid=0.
  uint64_t nonzero_id() const { return std::max<uint64_t>(~id_, 1); }
  const std::vector<std::string>& path_components() const { return path_components_; }
  /// The export's path has its symbolic links resolved as they were when the export was opened.
  const std::vector<std::string>& resolved_path_components() const {
    return resolved_path_components_;
  }
  const ClientTable& clients() const { return clients_; }

  /// Whether its rules no longer hold, because the export was removed or its rules were replaced.
  bool is_withdrawn() const { return *withdrawn_; }
  /// Withdraws this export, unless `successor`, which may be null, has taken over its rules
  /// unchanged.
  void withdraw(const Export* successor);

  /// For a `mountpoint` export it may block, and gives null while the file system is absent.
  std::shared_ptr<Volume> volume();

  // The rest never block.

  /// The volume as it was when it was last used. It may be null.
  std::shared_ptr<Volume> last_volume();
  /// Both paths have their symbolic links resolved. They are empty unless the export is a local
  /// directory.
  struct Paths {
    std::string when_opened{};  ///< What the export's path led to when it was opened.
    std::string current{};      ///< Where the open directory is now.
  };
  Paths paths();
  /// Returns the directory that the paths of the export's nested file systems start with. It is
  /// Paths::when_opened for a `mountpoint` export, and Paths::current for any other.
  std::string base_path_for_nested();
  const std::shared_ptr<const VolumeSettings>& shared_settings() const { return settings_; }
  uint64_t storage_domain() const { return storage_domain_; }
  /// Names a file for an operator. It is empty unless the handle is one of this export's.
  std::string display_path_of(const Handle& handle);

 private:
  const ExportOptions options_;
  const uint64_t id_;
  const std::vector<std::string> path_components_;
  const std::vector<std::string> resolved_path_components_;
  const ClientTable clients_{options_};
  const std::shared_ptr<const VolumeSettings> settings_;
  std::shared_ptr<std::atomic<bool>> withdrawn_ = std::make_shared<std::atomic<bool>>(false);
  BoundedLog log_;
  std::mutex mutex_;  ///< Guards volume(). Only a `mountpoint` export replaces its volume.
  /// Guards the pointer `volume_`. A thread that changes the pointer holds both mutexes. Unlike
  /// `mutex_`, it is never held across a disk wait.
  std::mutex pointer_mutex_;
  std::shared_ptr<Volume> volume_;
  /// Until there has been a volume, the export is a domain of its own.
  std::atomic<uint64_t> storage_domain_{nonzero_id()};
};

/// Closing an export may wait for its disk. So if a shard drops the last reference to the result,
/// another thread closes the export.
std::shared_ptr<Export> make_shared_export(std::unique_ptr<Export> owned);

/// This is the export, and any nested volume, that the volume id in a file handle names. `exported`
/// is null if no open volume has that id.
struct ResolvedVolume {
  std::shared_ptr<Export> exported;
  /// It is null for the export's own volume.
  std::shared_ptr<NestedVolume> nested{};

  /// It is 0 without an export.
  uint64_t storage_domain() const;
  /// As Export::display_path_of(), from the export's root. It is empty without an export.
  std::string display_path_of(const Handle& handle) const;
  CallDescription describe(const Handle& handle) const;
};

/// This holds the exports that are being served. The table's lock is never held across a disk wait.
class ExportTable {
 public:
  /// Exchanges all exports for these, which are distinct.
  void swap(std::vector<std::shared_ptr<Export>>& others);

  std::shared_ptr<Export> find(uint64_t id) const;
  ResolvedVolume resolve_volume(uint64_t id) const;
  /// The handle may be malformed, and its signature is not checked.
  ResolvedVolume resolve_volume(const Handle& handle) const;
  NestedVolumes& nested() const { return *nested_; }
  Delegations& delegations() const { return *delegations_; }
  /// It grows with each swap().
  uint64_t generation() const { return generation_; }
  /// The export whose volume can serve `options` too, if there is one.
  std::shared_ptr<Export> with_volume_for(const ExportOptions& options) const;
  std::vector<std::shared_ptr<Export>> all() const;
  std::vector<ExportOptions> list() const;

 private:
  mutable std::shared_mutex mutex_;
  std::vector<std::shared_ptr<Export>> exports_;
  /// The values are indexes of `exports_`.
  std::unordered_map<uint64_t, size_t> by_id_;
  const std::shared_ptr<NestedVolumes> nested_ = std::make_shared<NestedVolumes>();
  const std::shared_ptr<Delegations> delegations_ = std::make_shared<Delegations>();
  std::atomic<uint64_t> generation_{0};
};

}  // namespace rdmarpc::fs
