// File handles. Clients keep them for ever, so the format in docs/nfs.md must never change.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>

#include "programs/nfs3/protocol.h"
#include "programs/nfs3/server/key.h"

namespace rdmarpc::nfs3 {

/// What tells a file from earlier ones with the same inode number.
enum class TagKind : uint8_t {
  kernel_handle = 1,
  digest = 2,  ///< Of a kernel handle that is too long, or that only identifies.
  birth_time = 3,
  marks = 4,  ///< See pinned_ids.h.
};

/// Names one file of a file system for all time.
struct FileId {
  static constexpr size_t max_tag = 32;

  uint64_t inode = 0;
  TagKind kind = TagKind::kernel_handle;
  uint16_t kernel_type = 0;
  uint8_t tag_size = 0;
  std::array<std::byte, max_tag> tag{};

  auto operator<=>(const FileId& other) const = default;
};

/// The id of an export that was given no fsid.
uint64_t export_id_for(std::string_view path);

/// The export that a handle claims to be from, or nothing if it is not in our format.
std::optional<uint64_t> export_id_of(const Handle& handle);

/// Makes and checks the handles of one export. They are bound to its root directory, so that they
/// die if the export's id is ever given to another.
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

}  // namespace rdmarpc::nfs3
