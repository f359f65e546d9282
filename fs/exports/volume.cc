#include "fs/exports/volume.h"

#include <sodium.h>

#include "base/log.h"
#include "fs/exports/restricted_handle.h"
#include "fs/memory/memory_backend.h"
#include "rdmarpc/error.h"

namespace rdmarpc::fs {
namespace {

std::shared_ptr<Backend> open_backend(const ExportOptions& options,
                                      const std::shared_ptr<const VolumeSettings>& settings) {
  if (options.custom_backend) {
    return options.custom_backend;
  }
  switch (options.backend) {
    case BackendKind::memory:
      return std::make_shared<memory::MemoryBackend>(options.size.value_or(0),
                                                     posix::own_credentials());
    case BackendKind::posix:
      break;
  }
  return std::make_shared<posix::PosixBackend>(options, settings->key.file, settings->resources);
}

}  // namespace

Volume::Volume(const ExportOptions& options, uint64_t export_id,
               const std::shared_ptr<const VolumeSettings>& settings)
    : id_(export_id),
      settings_(settings),
      backend_(open_backend(options, settings)),
      signer_(key(), export_id, backend_->root()),
      alternative_signer_(key(), export_id,
                          backend_->alternative_root().value_or(backend_->root())) {
  randombytes_buf(&first_verifier_, sizeof first_verifier_);
}

void Volume::resize(const ExportOptions& options) const {
  if (options.size) {
    dynamic_cast<memory::MemoryBackend&>(*backend_).set_capacity(*options.size);
  }
}

Volume::Probe Volume::probe_directory(const std::string& path) {
  const std::lock_guard lock(probe_mutex_);
  if (probe_.valid() && probe_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    return probe_;
  }
  std::packaged_task<std::optional<posix::FileStat>()> task([path] {
    posix::FileStat stat{};
    const bool found =
        ::statx(AT_FDCWD, path.c_str(), 0, STATX_TYPE | STATX_INO | STATX_MNT_ID, &stat) == 0;
    return found && S_ISDIR(stat.stx_mode) ? std::optional(stat) : std::nullopt;
  });
  probe_ = task.get_future();
  if (!settings_->resources->export_helpers.post(backend_->storage_domain(), std::move(task))) {
    throw Error("cannot start a thread to look at the exports; raise the limit on processes");
  }
  return probe_;
}

std::optional<FileId> Volume::id_of(const Handle& handle) const {
  const std::optional<FileId> id = signer_.verify(handle);
  return id ? id : alternative_signer_.verify(handle);
}

std::optional<FileId> Volume::id_of_any(const Handle& handle) const {
  return id_of(is_restricted(handle) ? counterpart_of(handle, key()) : handle);
}

std::string Volume::display_path_of(const Handle& handle) const {
  const std::optional<FileId> id = id_of_any(handle);
  if (!id) {
    return {};
  }
  const std::optional<std::string> path = backend_->path_of(*id);
  if (!path) {
    return fmt::format("inode {}", id->inode);
  }
  return path->empty() ? "." : *path;
}

}  // namespace rdmarpc::fs
