#include "fs/exports/nested/places.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <map>

#include "fs/paths.h"
#include "fs/posix/tree/mount_table.h"
#include "fs/posix/tree/subvolumes.h"
#include "rdmarpc/error.h"

namespace rdmarpc::fs {
namespace {

constexpr std::string_view wrong_kind = "its file system cannot be read, or is not for crossmnt";

/// Whether the place is another export, or lies in a file system that is one.
bool belongs_to_another(const ExportTable& exports, Export& outer, const NestedPlace& place) {
  const std::string top = outer.base_path_for_nested();
  return std::ranges::any_of(exports.all(), [&](const std::shared_ptr<Export>& other) {
    const std::shared_ptr<Volume> volume = other->last_volume();
    const auto holds_place = [&](const std::string& path) {
      return path_below(top, path) &&
             (path == place.path ||
              (path_below(path, place.path) && (!volume || volume->tree().is_file_system())));
    };
    const Export::Paths paths = other->paths();
    return holds_place(paths.when_opened) || holds_place(paths.current);
  });
}

/// The kernel spells the path of a file system that has been unmounted as if it were "/". Within a
/// chroot, it lists the children of a mount whose own root is out of reach.
bool is_attached(const std::vector<posix::MountLine>& table, const posix::Tree& tree) {
  const uint64_t id = tree.root_stat().stx_mnt_id;
  return std::ranges::any_of(
      table, [id](const posix::MountLine& line) { return line.id == id || line.parent == id; });
}

/// This compares inodes and mounts, since a concurrent rename could defeat a comparison of paths.
bool is_root_of_an_export(const ExportTable& exports, const posix::FileStat& root) {
  return std::ranges::any_of(exports.all(), [&](const std::shared_ptr<Export>& other) {
    const std::shared_ptr<Volume> volume = other->last_volume();
    return volume && other->options().is_local_directory() &&
           posix::same_file(volume->tree().root_stat(), root) &&
           volume->tree().root_stat().stx_mnt_id == root.stx_mnt_id;
  });
}

/// Leaves out the kernel's own file systems, since /proc would show the daemon's memory, and NFS,
/// which may be mounted from this server.
Errc check_kind(const struct statfs& system) {
  const auto magic = static_cast<uint32_t>(system.f_type);
  const bool holds_data = system.f_blocks != 0 || magic == TMPFS_MAGIC || magic == RAMFS_MAGIC ||
                          magic == FUSE_SUPER_MAGIC;
  return holds_data && magic != EFIVARFS_MAGIC && magic != NFS_SUPER_MAGIC ? Errc::ok
                                                                           : Errc::not_supported;
}

Errc check_kind_of_file_system(const std::string& path) {
  struct statfs system{};
  return ::statfs(path.c_str(), &system) != 0 ? from_errno(errno) : check_kind(system);
}

Errc check_kind_of_file_system(int fd) {
  struct statfs system{};
  return ::fstatfs(fd, &system) != 0 ? from_errno(errno) : check_kind(system);
}

Errc refuse_to_cross(const NestedPlace& place, Errc status, std::string_view cause) {
  if (status == Errc::try_later || status == Errc::io) {
    return status;
  }
  static BoundedLog refusals;
  refusals(LogLevel::warning, "{} is shown as an empty directory: {}", place.path, cause);
  return Errc::stale;
}

}  // namespace

Result<std::vector<NestedPlace>> mounts_of(const std::vector<std::shared_ptr<Export>>& exports) {
  const Result<std::vector<posix::MountLine>> table = posix::read_mount_table();
  if (!table) {
    return table.error();
  }
  // A later mount on a path hides the earlier ones.
  std::map<std::string_view, const posix::MountLine*> visible;
  for (const posix::MountLine& line : *table) {
    visible[line.path] = &line;
  }
  std::vector<NestedPlace> places;
  for (const std::shared_ptr<Export>& exported : exports) {
    const std::string top = exported->base_path_for_nested();
    const bool is_mounted =
        exported->options().mountpoint
            ? visible.contains(top)
            : !top.empty() && is_attached(*table, exported->last_volume()->tree());
    for (auto next = visible.lower_bound(top);
         is_mounted && next != visible.end() && next->first.starts_with(top); ++next) {
      const posix::MountLine& line = *next->second;
      if (const std::optional<std::string_view> path = path_below(top, line.path)) {
        const uint64_t id = id_of_mount(exported->id(), *path);
        places.push_back({id, exported->id(), id, line.path, line.device, line.id});
      }
    }
  }
  return places;
}

NestedPlace place_of_subvolume(const Export& exported, const NestedVolume* mount, uint64_t number,
                               std::string path) {
  const uint64_t mount_id = mount != nullptr ? mount->place.mount_id : exported.id();
  return {id_of_subvolume(mount_id, number), exported.id(), mount_id, std::move(path),
          mount != nullptr ? mount->place.storage_domain : exported.storage_domain()};
}

std::vector<std::shared_ptr<Export>> exports_at(const ExportTable& exports, std::string_view path) {
  std::vector<std::shared_ptr<Export>> found = exports.all();
  std::erase_if(found, [&](const std::shared_ptr<Export>& exported) {
    const Export::Paths paths = exported->paths();
    return paths.when_opened != path && paths.current != path;
  });
  return found;
}

Result<std::shared_ptr<NestedVolume>> open_nested(const ExportTable& exports, Export& exported,
                                                  const NestedPlace& place) {
  NestedVolumes& volumes = exports.nested();
  const uint64_t generation = volumes.generation();
  if (exported.is_withdrawn()) {
    return Errc::try_later;
  }
  std::shared_ptr<NestedVolume> known = volumes.find(place.id);
  if (known && known->place == place && known->is_in_place()) {
    return known;
  }
  if (belongs_to_another(exports, exported, place)) {
    return Errc::stale;
  }
  if (const Errc status = check_kind_of_file_system(place.path); failed(status)) {
    return refuse_to_cross(place, status, wrong_kind);
  }
  std::unique_ptr<NestedVolume> opened;
  try {
    errno = 0;
    opened = std::make_unique<NestedVolume>(place, exported.options().force_index,
                                            exported.shared_settings());
  } catch (const Error& error) {
    return refuse_to_cross(place, errno == 0 ? Errc::stale : from_errno(errno), error.what());
  }
  // The file system was opened by its path, which a rename may have led elsewhere.
  const posix::Tree& tree = opened->volume.tree();
  if (const Errc status = check_kind_of_file_system(tree.root()); failed(status)) {
    return refuse_to_cross(place, status, wrong_kind);
  }
  if (!opened->is_in_place() || !tree.is_file_system() ||
      is_root_of_an_export(exports, tree.root_stat())) {
    return Errc::stale;
  }
  const std::optional<uint64_t> subvolume = posix::subvolume_of(tree.root_id());
  if (!place.is_mount() && (!subvolume || id_of_subvolume(place.mount_id, *subvolume) != place.id ||
                            tree.mount().device != place.storage_domain)) {
    return Errc::stale;
  }
  known = volumes.add(std::move(opened), generation);
  if (!known) {
    return Errc::try_later;
  }
  return known;
}

}  // namespace rdmarpc::fs
