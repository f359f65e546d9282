// The errors, attributes, credentials and ids of files. They belong to no protocol's wire format.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

namespace rdmarpc::fs {

/// How an operation ended.
enum class Errc : uint8_t {
  ok,
  not_permitted,   ///< EPERM: only the owner or root may do this.
  not_found,       ///< ENOENT: the directory has no such name.
  io,              ///< EIO
  no_address,      ///< ENXIO
  access_denied,   ///< EACCES
  exists,          ///< EEXIST
  cross_device,    ///< EXDEV
  no_device,       ///< ENODEV
  not_directory,   ///< ENOTDIR
  is_directory,    ///< EISDIR
  invalid,         ///< EINVAL
  too_large,       ///< EFBIG
  no_space,        ///< ENOSPC
  read_only,       ///< EROFS
  too_many_links,  ///< EMLINK
  name_too_long,   ///< ENAMETOOLONG
  not_empty,       ///< ENOTEMPTY
  over_quota,      ///< EDQUOT
  stale,           ///< ESTALE: no file has this id any more.
  remote,          ///< EREMOTE
  not_supported,   ///< EOPNOTSUPP
  bad_handle,      ///< The bytes are not a file handle of this server.
  bad_cookie,      ///< No listing of the directory gave this cookie.
  changed,         ///< The file's ctime is not the one that the caller expected.
  internal,        ///< The server itself is at fault.
  try_later,       ///< A shortage or a delay will pass, so the client should wait and call again.
  no_xattr,        ///< ENODATA: the file has no such extended attribute.
};

constexpr bool failed(Errc status) { return status != Errc::ok; }

/// The result is never Errc::ok.
Errc from_errno(int error);

/// A value, or the error that took its place.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}  // NOLINT(google-explicit-constructor)
  Result(Errc error) : error_(error) {}          // NOLINT(google-explicit-constructor)

  explicit operator bool() const { return error_ == Errc::ok; }
  /// Errc::ok if there is a value.
  Errc error() const { return error_; }
  /// After an error these give a default-constructed T.
  const T& operator*() const { return value_; }
  const T* operator->() const { return &value_; }

 private:
  Errc error_ = Errc::ok;
  T value_{};
};

/// Names one file of a back end for all time. It travels in file handles, which the server signs,
/// so a back end gets only ids that it has given out.
struct FileId {
  static constexpr size_t max_tag = 32;

  uint64_t inode = 0;
  // The fields below tell a file from earlier files with the same inode number, as a generation
  // number does. The back end chooses their values, and gets them back unchanged. `tag` holds
  // `tag_size` bytes, and `kind` and `tag_type` can record its format. A back end that never reuses
  // an inode number can leave them all zero.
  uint8_t kind = 0;
  uint16_t tag_type = 0;
  uint8_t tag_size = 0;
  /// The bytes past `tag_size` must be zero.
  std::array<std::byte, max_tag> tag{};

  auto operator<=>(const FileId& other) const = default;
  // The default would compare the tag byte by byte.
  bool operator==(const FileId& other) const {
    return inode == other.inode && kind == other.kind && tag_type == other.tag_type &&
           tag_size == other.tag_size && std::memcmp(tag.data(), other.tag.data(), max_tag) == 0;
  }
};

enum class FileType : uint8_t { regular, directory, block, character, symlink, socket, fifo };

/// A time since 1970.
struct Time {
  int64_t seconds = 0;
  uint32_t nanoseconds = 0;

  /// A file can carry any time at all, so this may wrap.
  uint64_t in_nanoseconds() const {
    return static_cast<uint64_t>(seconds) * 1'000'000'000 + nanoseconds;
  }
  auto operator<=>(const Time& other) const = default;
};

struct DeviceNumber {
  uint32_t major_number = 0;
  uint32_t minor_number = 0;
};

struct Attributes {
  FileType type = FileType::regular;
  /// The twelve permission bits.
  uint32_t mode = 0;
  uint32_t links = 1;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t size = 0;
  /// The bytes of storage that the file takes.
  uint64_t used = 0;
  DeviceNumber device{};
  uint64_t inode = 0;
  Time atime{};
  Time mtime{};
  /// Clients keep what they have cached for as long as this stays the same.
  Time ctime{};
  /// A back end may store the file's NFS version 4 change attribute here when it reads the other
  /// attributes. If it leaves 0, the server calls Backend::change_attribute().
  uint64_t change = 0;
};

struct SetTime {
  enum class How : uint8_t { keep, now, given };

  How how = How::keep;
  Time time{};
};

/// What is absent stays as it is.
struct NewAttributes {
  std::optional<uint32_t> mode{};
  std::optional<uint32_t> uid{};
  std::optional<uint32_t> gid{};
  std::optional<uint64_t> size{};
  SetTime atime{};
  SetTime mtime{};
};

/// Who an operation acts as, after the export's rules have been applied.
struct Credentials {
  uint32_t uid = 0;
  uint32_t gid = 0;
  std::vector<uint32_t> groups{};
  /// If the server does not run as root, every caller but the server's own uid is a guest. A guest
  /// may only read, and has neither root's nor an owner's special rights.
  bool guest = false;

  bool is_root() const { return uid == 0 && !guest; }
  /// Whether the caller has the rights of the owner of a file that belongs to `owner`.
  bool owns(uint32_t owner) const { return !guest && (uid == 0 || uid == owner); }
  bool is_in_group(uint32_t group) const;

  bool operator==(const Credentials& other) const = default;
};

/// The bits of one class of users in a mode.
struct Permission {
  static constexpr unsigned read = 4;
  static constexpr unsigned write = 2;
  static constexpr unsigned execute = 1;
};

/// Whether the file's mode gives the caller all of these Permission bits.
bool permits(const Credentials& caller, const Attributes& file, unsigned wanted);

/// Whether the caller may have a regular file's data. Its owner always may, since the client checks
/// the mode when it opens the file. So may whoever can execute it, since the client must load it.
bool may_read(const Credentials& caller, const Attributes& file);

}  // namespace rdmarpc::fs
