// File handles. Clients keep them for ever, so the format in docs/internals/file-handles.md must
// never change.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "fs/exports/key.h"
#include "rdmarpc/fs/types.h"
#include "rdmarpc/xdr.h"

namespace rdmarpc::fs {

/// What a client names a file by: the ids of the export and the file, and a signature.
struct Handle {
  static constexpr uint32_t max_size = 64;

  std::array<std::byte, max_size> data{};
  uint32_t size = 0;

  Bytes bytes() const { return {data.data(), size}; }
};

/// The id of an export that was given no fsid.
uint64_t export_id_for(std::string_view path);

/// The export that a handle claims to be from, or nothing if it is not in our format.
std::optional<uint64_t> export_id_of(const Handle& handle);

/// The file that a handle of our format claims to be of. The signature is not checked.
FileId claimed_file_of(const Handle& handle);
/// The FileId::kind of claimed_file_of().
uint8_t claimed_kind_of(const Handle& handle);

/// Makes and checks the handles of one export. They are bound to its root directory, so that they
/// go stale if the export's id is ever given to another directory.
class HandleSigner {
 public:
  HandleSigner(const Key& key, uint64_t export_id, const FileId& root);

  Handle sign(const FileId& id) const;
  /// Nothing unless sign() made this handle.
  std::optional<FileId> verify(const Handle& handle) const;

 private:
  Handle unsigned_handle(const FileId& id) const;
  std::array<unsigned char, 16> hash(Bytes body) const;

  uint64_t export_id_;
  std::array<unsigned char, 16> key_{};
};

}  // namespace rdmarpc::fs
