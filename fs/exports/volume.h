#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <mutex>
#include <optional>

#include "fs/exports/handle.h"
#include "fs/posix/posix_backend.h"
#include "rdmarpc/fs/export.h"

namespace rdmarpc::fs {

/// What all volumes of a server are made with.
struct VolumeSettings {
  Key key;
  std::shared_ptr<posix::Resources> resources;
};

/// A back end in service, with the signer of its handles and its write verifier. It outlasts a
/// change to its export's rules.
class Volume {
 public:
  /// Opens the back end that `options` name. Throws Error.
  Volume(const ExportOptions& options, uint64_t export_id,
         const std::shared_ptr<const VolumeSettings>& settings);

  Backend& backend() const { return *backend_; }
  std::weak_ptr<Backend> weak_backend() const { return backend_; }
  /// It is in the volume's handles, and clients see it as the fsid.
  uint64_t id() const { return id_; }
  /// These two are only for a local directory.
  posix::PosixBackend& local() const { return dynamic_cast<posix::PosixBackend&>(*backend_); }
  const posix::Tree& tree() const { return local().tree(); }
  /// Gives a RAM disk the size in `options`.
  void resize(const ExportOptions& options) const;

  /// A Probe is the future result of a statx(2) of the export's path. The result is nullopt if the
  /// call fails or the path is not a directory.
  using Probe = std::shared_future<std::optional<posix::FileStat>>;
  /// Finds out in the background what the export's path leads to now, which may never finish on a
  /// hung disk. While a probe is running, it returns that probe again. Throws Error.
  Probe probe_directory(const std::string& path);

  const Key& key() const { return settings_->key; }
  Handle handle_of(const FileId& id) const { return signer_.sign(id); }
  /// Gives nullopt unless the handle is of this volume and not restricted (see
  /// restricted_handle.h).
  std::optional<FileId> id_of(const Handle& handle) const;
  /// As id_of(), but a restricted handle is accepted too.
  std::optional<FileId> id_of_any(const Handle& handle) const;
  /// Names a file for an operator, without blocking. It is empty unless the handle is this
  /// volume's.
  std::string display_path_of(const Handle& handle) const;

  /// It differs after a restart and after any loss of unflushed data. A write must read it before
  /// it starts, and a flush after it ends.
  uint64_t write_verifier() const { return first_verifier_ + backend_->write_losses(); }

  /// It stays set when the export's rules change, since clients may still hold delegations.
  std::atomic<bool> has_had_delegations{false};

 private:
  const uint64_t id_;
  const std::shared_ptr<const VolumeSettings> settings_;
  const std::shared_ptr<Backend> backend_;
  const HandleSigner signer_;
  const HandleSigner alternative_signer_;
  uint64_t first_verifier_ = 0;
  std::mutex probe_mutex_;
  Probe probe_;
};

}  // namespace rdmarpc::fs
