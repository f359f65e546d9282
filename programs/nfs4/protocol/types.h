// The types that several operations of NFS version 4 share (RFC 7863).
#pragma once

#include <functional>
#include <initializer_list>

#include "programs/nfs4/protocol/status.h"
#include "rdmarpc/xdr.h"

namespace rdmarpc::nfs4 {

inline constexpr uint32_t nfs_program = 100003;
inline constexpr uint32_t nfs_version = 4;
inline constexpr uint32_t compound_procedure = 1;
inline constexpr uint32_t newest_minor_version = 2;

using Filehandle = xdr::Bounded<xdr::Opaque, 128>;
using Identifier = xdr::Bounded<std::string, 1024>;
using SessionId = std::array<std::byte, 16>;

struct Time {
  int64_t seconds = 0;
  uint32_t nanoseconds = 0;
};

struct Stateid {
  uint32_t sequence = 0;
  // `client_tag` and `number` are what the RFC calls `other`. Only the server gives them a meaning.
  uint32_t client_tag = 0;
  uint64_t number = 0;

  bool operator==(const Stateid& other) const = default;
};

inline constexpr Stateid anonymous_stateid{0, 0, 0};
inline constexpr Stateid bypass_stateid{UINT32_MAX, UINT32_MAX, UINT64_MAX};
inline constexpr Stateid current_stateid{1, 0, 0};
inline constexpr Stateid invalid_stateid{UINT32_MAX, 0, 0};

struct StateOwner {
  uint64_t client_id = 0;
  Identifier name{};
};

struct ChangeInfo {
  bool is_atomic = false;
  uint64_t before = 0;
  uint64_t after = 0;
};

/// These are the attributes that the server has.
enum class Attribute : uint8_t {
  supported_attrs = 0,
  type = 1,
  fh_expire_type = 2,
  change = 3,
  size = 4,
  link_support = 5,
  symlink_support = 6,
  named_attr = 7,
  fsid = 8,
  unique_handles = 9,
  lease_time = 10,
  rdattr_error = 11,
  acl = 12,
  aclsupport = 13,
  cansettime = 15,
  case_insensitive = 16,
  case_preserving = 17,
  chown_restricted = 18,
  filehandle = 19,
  fileid = 20,
  files_avail = 21,
  files_free = 22,
  files_total = 23,
  homogeneous = 26,
  maxfilesize = 27,
  maxlink = 28,
  maxname = 29,
  maxread = 30,
  maxwrite = 31,
  mode = 33,
  no_trunc = 34,
  numlinks = 35,
  owner = 36,
  owner_group = 37,
  rawdev = 41,
  space_avail = 42,
  space_free = 43,
  space_total = 44,
  space_used = 45,
  time_access = 47,
  time_access_set = 48,
  time_delta = 51,
  time_metadata = 52,
  time_modify = 53,
  time_modify_set = 54,
  mounted_on_fileid = 55,
  suppattr_exclcreat = 75,
  change_attr_type = 79,
  mode_umask = 81,
  xattr_support = 82,
};

/// A set of attributes. Any bit past the third word is read as the last bit, which names no
/// attribute.
class Bitmap {
  // Clang can use this in a constant only if its definition comes before the operators'.
  template <class Combine>
  constexpr Bitmap combine(const Bitmap& other, Combine how) const {
    Bitmap result;
    for (size_t index = 0; index < words_.size(); ++index) {
      result.words_[index] = how(words_[index], other.words_[index]);
    }
    return result;
  }

 public:
  constexpr Bitmap() = default;
  constexpr Bitmap(std::initializer_list<Attribute> attributes) {
    for (const Attribute attribute : attributes) {
      const auto bit = static_cast<unsigned>(attribute);
      words_[bit / 32] |= 1U << bit % 32;
    }
  }

  constexpr bool empty() const { return *this == Bitmap(); }
  constexpr bool has(Attribute attribute) const { return has_any({attribute}); }
  constexpr bool has_any(const Bitmap& other) const { return !(*this & other).empty(); }
  constexpr Bitmap operator&(const Bitmap& other) const { return combine(other, std::bit_and()); }
  constexpr Bitmap operator|(const Bitmap& other) const { return combine(other, std::bit_or()); }
  constexpr Bitmap operator-(const Bitmap& other) const {
    return combine(other, [](uint32_t own, uint32_t others) { return own & ~others; });
  }
  constexpr bool operator==(const Bitmap& other) const = default;

  /// Visits the attributes in the order in which their values are encoded.
  template <class Visit>
  void for_each(Visit visit) const {
    for (size_t index = 0; index < words_.size(); ++index) {
      for (uint32_t rest = words_[index]; rest != 0; rest &= rest - 1) {
        visit(static_cast<Attribute>(index * 32 + std::countr_zero(rest)));
      }
    }
  }

  static void transcode(xdr::Encoder& stream, const Bitmap& self) {
    auto count = static_cast<uint32_t>(self.words_.size());
    while (count != 0 && self.words_[count - 1] == 0) {
      --count;
    }
    stream(count);
    for (const uint32_t word : std::span(self.words_).first(count)) {
      stream(word);
    }
  }

  static void transcode(xdr::Decoder& stream, Bitmap& self) {
    uint32_t count = 0;
    stream(count);
    self = {};
    for (uint32_t index = 0, word = 0; index < count && stream(word); ++index) {
      const bool is_known = index < self.words_.size();
      (is_known ? self.words_[index] : self.words_.back()) |=
          is_known || word == 0 ? word : 1U << 31;
    }
  }

 private:
  std::array<uint32_t, 3> words_{};
};

/// The RFC's fattr4.
struct AttributeList {
  Bitmap present{};
  std::vector<std::byte> values{};
};

enum class FileType : uint32_t { regular = 1, directory, block, character, link, socket, fifo };

struct Ace {
  enum class Type : uint32_t { allow, deny, audit, alarm };

  static constexpr uint32_t file_inherit = 0x01;
  static constexpr uint32_t directory_inherit = 0x02;
  static constexpr uint32_t no_propagate = 0x04;
  static constexpr uint32_t inherit_only = 0x08;
  static constexpr uint32_t is_group = 0x40;
  static constexpr uint32_t was_inherited = 0x80;

  static constexpr uint32_t read_data = 0x01;
  static constexpr uint32_t write_data = 0x02;
  static constexpr uint32_t append_data = 0x04;
  static constexpr uint32_t execute = 0x20;
  static constexpr uint32_t delete_child = 0x40;
  static constexpr uint32_t read_attributes = 0x80;
  static constexpr uint32_t write_attributes = 0x100;
  static constexpr uint32_t delete_self = 0x10000;
  static constexpr uint32_t read_acl = 0x20000;
  static constexpr uint32_t write_acl = 0x40000;
  static constexpr uint32_t synchronize = 0x100000;

  Type type = Type::allow;
  uint32_t flags = 0;
  uint32_t mask = 0;
  std::string who{};
};

/// Appends what `encode` writes to an Encoder.
template <class Encode>
void append_xdr(std::vector<std::byte>& bytes, Encode encode) {
  const size_t start = bytes.size();
  for (size_t room = 256;;) {
    bytes.resize(start + room);
    xdr::Encoder encoder(std::span<std::byte>(bytes).subspan(start));
    encode(encoder);
    if (!encoder.overflowed()) {
      bytes.resize(start + encoder.size());
      return;
    }
    room = encoder.size();
  }
}

}  // namespace rdmarpc::nfs4
