#include "fs/exports/volume.h"

#include <sodium.h>

#include "fs/memory/memory_backend.h"

namespace rdmarpc::fs {
namespace {

std::shared_ptr<Backend> open_backend(const ExportOptions& options,
                                      const std::shared_ptr<const VolumeSettings>& settings) {
  if (options.custom_backend) {
    return options.custom_backend;
  }
  if (options.backend == BackendKind::memory) {
    return std::make_shared<memory::MemoryBackend>(options.size.value_or(0),
                                                   posix::own_credentials());
  }
  return std::make_shared<posix::PosixBackend>(
      options, settings->key.file,
      std::shared_ptr<const posix::CacheLimits>(settings, &settings->limits));
}

}  // namespace

Volume::Volume(const ExportOptions& options, uint64_t export_id,
               const std::shared_ptr<const VolumeSettings>& settings)
    : settings_(settings),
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

std::optional<FileId> Volume::id_of(const Handle& handle) const {
  const std::optional<FileId> id = signer_.verify(handle);
  return id ? id : alternative_signer_.verify(handle);
}

}  // namespace rdmarpc::fs
