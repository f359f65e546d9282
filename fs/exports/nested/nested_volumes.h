// The mounts and subvolumes within exports, which are opened when they are used.
//
// NestedVolumes and the calls in flight own a NestedVolume. Closing one may wait for its disk, so
// neither a shard nor the work of another volume does that.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <shared_mutex>
#include <string>
#include <unordered_map>

#include "fs/exports/volume.h"

namespace rdmarpc::fs {

/// Where a nested file system is, and what it is called in handles.
struct NestedPlace {
  uint64_t id = 0;
  /// The export whose rules hold for it.
  uint64_t export_id = 0;
  /// The id of the export or the nested mount that it lies in. For a mount, this equals `id`.
  uint64_t mount_id = 0;
  /// It is absolute, and has no symbolic link.
  std::string path;
  uint64_t storage_domain = 0;
  /// For a mount, the kernel's number for it, which tells it from others on the same path.
  uint64_t mount_number = 0;

  bool is_mount() const { return id == mount_id; }
  bool needs_crossmnt() const { return mount_id != export_id; }
  bool operator==(const NestedPlace& other) const = default;
};

// File handles contain the results of these two functions, so their formulas must never change.

/// `path` leads from the export's root to the mount.
uint64_t id_of_mount(uint64_t export_id, std::string_view path);
/// This is its own inverse: passing its result as `mount_id` gives the mount's id back.
uint64_t id_of_subvolume(uint64_t mount_id, uint64_t subvolume);

class NestedVolume {
 public:
  /// Throws Error.
  NestedVolume(NestedPlace where, bool force_index,
               const std::shared_ptr<const VolumeSettings>& settings);

  /// False once it has been moved, unmounted or deleted. It never blocks.
  bool is_in_place() const { return volume.tree().known_path() == place.path; }

  const NestedPlace place;
  Volume volume;
  const std::shared_ptr<posix::Resources> resources;

 private:
  friend class NestedVolumes;

  /// When a call last used it and found it in its place, to within a second.
  std::atomic<posix::Clock::time_point> seen_at_{posix::Clock::now()};
};

/// No function blocks, and any thread may call them.
class NestedVolumes : public std::enable_shared_from_this<NestedVolumes> {
 public:
  /// Returns null if the volume is not open or has left its path. A move may go unnoticed for a
  /// second.
  std::shared_ptr<NestedVolume> find(uint64_t id);

  /// It grows with each clear().
  uint64_t generation() const { return generation_; }
  /// Returns the volume to use, which is not `opened` if another call added one first. It is null
  /// if there has been a clear() since `generation`.
  std::shared_ptr<NestedVolume> add(std::unique_ptr<NestedVolume> opened, uint64_t generation);
  /// Closes all volumes. After the exports have changed, a volume may belong to another export.
  void clear();

  /// These keep the paths of empty directories, by their inode numbers, for a while.
  void remember_empty_directory_path(uint64_t number, std::string path);
  std::optional<std::string> find_empty_directory_path(uint64_t number) const;

 private:
  using Map = std::unordered_map<uint64_t, std::shared_ptr<NestedVolume>>;

  // These two need the lock.
  Map::iterator close(Map::iterator entry);
  void plan_sweep();
  void sweep();

  mutable std::shared_mutex mutex_;
  Map open_;
  std::atomic<uint64_t> generation_{0};
  bool is_sweep_planned_ = false;
  std::unordered_map<uint64_t, std::string> empty_paths_;
};

}  // namespace rdmarpc::fs
