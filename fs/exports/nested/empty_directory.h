#pragma once

#include <string_view>

#include "fs/posix/ids/kernel_ids.h"
#include "rdmarpc/fs/backend.h"

namespace rdmarpc::fs {

/// What a client sees in place of a nested file system that it is not served. Nothing can be made
/// in it, since the nested file system would hide the new file on the server.
class EmptyDirectory final : public Backend {
 public:
  /// `path` leads to it from the root of the volume `fsid`.
  static FileId id_for(uint64_t fsid, std::string_view path) {
    return {.inode = posix::digest_of({fsid}, path), .kind = posix::tag_kind::empty_directory};
  }
  static Found describe(const FileId& id, const Attributes& parent);

  EmptyDirectory(const Found& self, const Found& parent) : self_(self), parent_(parent) {}

  FileId root() const override { return self_.id; }
  Task<Result<Attributes>> get_attributes(Context& context, const FileId& file) override;
  Task<Result<Found>> lookup(Context& context, FileRef& directory,
                             const std::string& name) override;
  Task<Errc> list(Context& context, FileRef& directory, const Listing& listing) override;
  Task<Result<ReadData>> read(Context& context, FileRef& file, uint64_t offset,
                              uint32_t count) override;

 private:
  const Found self_;
  const Found parent_;
};

}  // namespace rdmarpc::fs
