#pragma once

#include "fs/posix/open_files/open_files.h"
#include "fs/posix/tree/subvolumes.h"
#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs::posix {

/// A local directory. An operation moves to a worker, and leaves it only to wait for a lock, a
/// flush or a search. Operations that only look at one file first try on the calling thread,
/// without blocking.
class PosixBackend final : public Backend {
 public:
  /// `hidden` is a file that cannot be looked up. Throws Error.
  PosixBackend(const ExportOptions& options, const FileStat& hidden,
               const std::shared_ptr<Resources>& resources)
      : files_(options, hidden, resources) {}

  const Tree& tree() const { return files_.tree(); }

  FileId root() const override { return tree().root_id(); }
  std::optional<FileId> alternative_root() const override { return tree().ids().kernel_root(); }
  uint64_t write_losses() const override { return files_.storage().failures(); }
  uint64_t storage_domain() const override { return tree().mount().device; }
  std::optional<std::string> path_of(const FileId& file) const override {
    return files_.path_of(file);
  }

  Task<Result<Attributes>> get_attributes(Context& context, const FileId& file) override;
  Task<Result<Found>> lookup(Context& context, FileRef& directory,
                             const std::string& name) override;
  Task<Errc> list(Context& context, FileRef& directory, const Listing& listing) override;
  Task<Result<ReadData>> read(Context& context, FileRef& file, uint64_t offset,
                              uint32_t count) override;
  Task<Result<std::string>> read_link(Context& context, FileRef& file) override;
  Task<Result<uint32_t>> access(Context& context, FileRef& file, uint32_t wanted) override;
  Task<Result<Usage>> usage(Context& context, FileRef& file) override;
  Task<Result<Limits>> limits(Context& context, FileRef& file) override;
  Task<Errc> set_attributes(Context& context, FileRef& file, const NewAttributes& wanted,
                            std::optional<Time> expected_ctime) override;
  Task<Result<size_t>> write(Context& context, FileRef& file, uint64_t offset,
                             std::span<const std::byte> data, Stability stability) override;
  Task<Result<std::optional<Found>>> create(Context& context, FileRef& directory,
                                            const std::string& name,
                                            const NewFile& wanted) override;
  Task<Errc> remove(Context& context, FileRef& directory, const std::string& name) override;
  Task<Errc> remove_directory(Context& context, FileRef& directory,
                              const std::string& name) override;
  Task<Errc> rename(Context& context, FileRef& from, const std::string& old_name, FileRef& to,
                    const std::string& new_name) override;
  Task<Errc> link(Context& context, FileRef& file, FileRef& directory,
                  const std::string& name) override;
  Task<Errc> flush(Context& context, FileRef& file) override;
  Task<Result<std::shared_ptr<StorageLocks>>> open_locks(Context& context, FileRef& file,
                                                         LockKind kind) override;
  Task<Result<Acls>> get_acls(Context& context, FileRef& file) override;
  Task<Errc> set_acls(Context& context, FileRef& file, const NewAcls& wanted) override;
  uint64_t change_attribute(const Attributes& file) const override;
  Task<Errc> hold(Context& context, FileRef& file) override;
  void release(const FileId& file) override;
  Task<Result<uint64_t>> seek(Context& context, FileRef& file, uint64_t offset,
                              Content wanted) override;
  Task<Errc> fallocate(Context& context, FileRef& file, uint64_t offset, uint64_t length,
                       Content wanted) override;
  Task<Result<size_t>> copy(Context& context, FileRef& from, FileRef& to,
                            const CopyRange& range) override;
  Task<Errc> clone(Context& context, FileRef& from, FileRef& to, const CopyRange& range) override;
  Task<Result<std::string>> get_xattr(Context& context, FileRef& file,
                                      const std::string& name) override;
  Task<Result<std::vector<std::string>>> list_xattrs(Context& context, FileRef& file) override;
  Task<Errc> set_xattr(Context& context, FileRef& file, const NewXattr& wanted) override;

  /// Tells what is at a name for which lookup() gives Errc::cross_device, without entering a mount.
  Task<Result<Border>> border_at(Context& context, FileRef& directory, const std::string& name);

 private:
  OpenFiles files_;
};

}  // namespace rdmarpc::fs::posix
