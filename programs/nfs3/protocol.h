// The NFS version 3 protocol (RFC 1813), with the bulk items of its RDMA binding (RFC 8267 4).
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "programs/nfs3/numbers.h"
#include "programs/nfs3/status.h"
#include "rdmarpc/rpc.h"

namespace rdmarpc::nfs3 {

/// The most data in a READ or WRITE, in a page of a listing, and in a symbolic link.
inline constexpr uint32_t max_transfer = 1 << 20;
inline constexpr uint32_t max_listing = 64 << 10;
inline constexpr uint32_t max_link_target = 4096;

/// nfs_fh3. Decoding copies it, so the peer cannot change it once it is checked.
struct Handle {
  static constexpr uint32_t max_size = 64;

  std::array<std::byte, max_size> data{};
  uint32_t size = 0;

  Bytes bytes() const { return {data.data(), size}; }
  bool operator==(const Handle& other) const { return std::ranges::equal(bytes(), other.bytes()); }

  static void transcode(xdr::Encoder& stream, const Handle& self) {
    stream(xdr::Opaque{self.bytes()});
  }
  static void transcode(xdr::Decoder& stream, Handle& self) {
    xdr::Bounded<xdr::Opaque, max_size> view;
    stream(view);
    std::copy_n(view.value.bytes.data(), view.value.bytes.size(), self.data.data());
    self.size = static_cast<uint32_t>(view.value.bytes.size());
  }
};

enum class FileType : uint32_t { regular = 1, directory, block, character, link, socket, fifo };

struct Time {
  uint32_t seconds = 0;
  uint32_t nanoseconds = 0;

  bool operator==(const Time& other) const = default;
};

struct DeviceNumber {
  uint32_t major_number = 0;
  uint32_t minor_number = 0;
};

/// fattr3
struct Attributes {
  FileType type = FileType::regular;
  uint32_t mode = 0;
  uint32_t links = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t size = 0;
  uint64_t used = 0;
  DeviceNumber device{};
  uint64_t fsid = 0;
  uint64_t fileid = 0;
  Time atime{};
  Time mtime{};
  Time ctime{};
};

using PostOpAttributes = std::optional<Attributes>;

struct WccAttributes {
  uint64_t size = 0;
  Time mtime{};
  Time ctime{};
};

struct WccData {
  std::optional<WccAttributes> before;
  PostOpAttributes after;
};

struct SetTime {
  enum class How : uint32_t { dont_change, server_time, client_time };

  How how = How::dont_change;
  Time time{};

  static void transcode(auto& stream, auto& self) {
    stream(self.how);
    if (self.how == How::client_time) {
      stream(self.time);
    } else if (self.how > How::client_time) {
      stream.fail();
    }
  }
};

/// sattr3
struct NewAttributes {
  std::optional<uint32_t> mode{};
  std::optional<uint32_t> uid{};
  std::optional<uint32_t> gid{};
  std::optional<uint64_t> size{};
  SetTime atime{};
  SetTime mtime{};
};

/// diropargs3
struct Where {
  Handle directory;
  std::string name;
};

/// The results of a procedure: its status, what both arms of the union hold, and what only the
/// successful one does. `ok_first` says which of those two is sent first.
template <class Always, class Ok = xdr::Void, bool ok_first = false>
struct Results {
  NfsStat status = NfsStat::ok;
  Always always{};
  Ok ok{};

  static void transcode(auto& stream, auto& self) {
    stream(self.status);
    if (self.status != NfsStat::ok) {
      stream(self.always);
      if constexpr (requires { self.ok.data.bytes; }) {
        stream(xdr::NoBulk{});
      }
    } else if constexpr (ok_first) {
      stream(self.ok, self.always);
    } else {
      stream(self.always, self.ok);
    }
  }
};

using GetattrResults = Results<xdr::Void, Attributes>;

struct SetattrArguments {
  Handle file;
  NewAttributes attributes;
  std::optional<Time> guard{};
};
using WccResults = Results<WccData>;

struct Found {
  Handle handle;
  PostOpAttributes attributes;
};
using LookupResults = Results<PostOpAttributes, Found, true>;

struct AccessArguments {
  static constexpr uint32_t read = 0x01;
  static constexpr uint32_t lookup = 0x02;
  static constexpr uint32_t modify = 0x04;
  static constexpr uint32_t extend = 0x08;
  static constexpr uint32_t remove = 0x10;
  static constexpr uint32_t execute = 0x20;

  Handle file;
  uint32_t access = 0;
};
using AccessResults = Results<PostOpAttributes, uint32_t>;

struct LinkTarget {
  xdr::Bulk data;
};
using ReadlinkResults = Results<PostOpAttributes, LinkTarget>;

/// The arguments of READ and of COMMIT.
struct Range {
  Handle file;
  uint64_t offset = 0;
  uint32_t count = 0;
};
struct ReadData {
  uint32_t count = 0;
  bool eof = false;
  xdr::Bulk data;
};
using ReadResults = Results<PostOpAttributes, ReadData>;

enum class Stable : uint32_t { unstable, data_sync, file_sync };

struct WriteArguments {
  Handle file;
  uint64_t offset = 0;
  uint32_t count = 0;
  Stable stable = Stable::unstable;
  xdr::Bulk data;
};
struct Written {
  uint32_t count = 0;
  Stable committed = Stable::unstable;
  uint64_t verifier = 0;
};
using WriteResults = Results<WccData, Written>;
using CommitResults = Results<WccData, uint64_t>;

struct CreateArguments {
  enum class Mode : uint32_t { unchecked, guarded, exclusive };

  Where where;
  Mode mode = Mode::unchecked;
  NewAttributes attributes{};
  uint64_t verifier = 0;

  static void transcode(auto& stream, auto& self) {
    stream(self.where, self.mode);
    if (self.mode == Mode::exclusive) {
      stream(self.verifier);
    } else if (self.mode < Mode::exclusive) {
      stream(self.attributes);
    } else {
      stream.fail();
    }
  }
};
struct Created {
  std::optional<Handle> handle;
  PostOpAttributes attributes;
};
using CreateResults = Results<WccData, Created, true>;

struct MkdirArguments {
  Where where;
  NewAttributes attributes{};
};

struct SymlinkArguments {
  Where where;
  NewAttributes attributes;
  xdr::Bulk target;
};

struct MknodArguments {
  Where where;
  FileType type = FileType::fifo;
  NewAttributes attributes{};
  DeviceNumber device{};

  static void transcode(auto& stream, auto& self) {
    stream(self.where, self.type);
    if (self.type == FileType::block || self.type == FileType::character) {
      stream(self.attributes, self.device);
    } else if (self.type == FileType::socket || self.type == FileType::fifo) {
      stream(self.attributes);
    }
  }
};

struct RenameArguments {
  Where from;
  Where to;
};
struct RenameChanges {
  WccData from;
  WccData to;
};
using RenameResults = Results<RenameChanges>;

struct LinkArguments {
  Handle file;
  Where link;
};
struct LinkChanges {
  PostOpAttributes file;
  WccData directory;
};
using LinkResults = Results<LinkChanges>;

struct ReaddirArguments {
  Handle directory;
  uint64_t cookie = 0;
  uint64_t verifier = 0;
  uint32_t count = 0;
};
struct ReaddirplusArguments {
  Handle directory;
  uint64_t cookie = 0;
  uint64_t verifier = 0;
  uint32_t dircount = 0;
  uint32_t maxcount = 0;
};
struct Entry {
  uint64_t fileid = 0;
  std::string name;
  uint64_t cookie = 0;
};
struct EntryPlus {
  Entry entry;
  PostOpAttributes attributes{};
  std::optional<Handle> handle{};
};
template <class E>
struct Page {
  uint64_t verifier = 0;
  xdr::List<E> entries;
  bool eof = false;
};
using ReaddirResults = Results<PostOpAttributes, Page<Entry>>;
using ReaddirplusResults = Results<PostOpAttributes, Page<EntryPlus>>;

struct Usage {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  uint64_t available_bytes = 0;
  uint64_t total_files = 0;
  uint64_t free_files = 0;
  uint64_t available_files = 0;
  uint32_t invariant_seconds = 0;
};
using FsstatResults = Results<PostOpAttributes, Usage>;

struct FsInfo {
  uint32_t read_max = 0;
  uint32_t read_preferred = 0;
  uint32_t read_multiple = 0;
  uint32_t write_max = 0;
  uint32_t write_preferred = 0;
  uint32_t write_multiple = 0;
  uint32_t listing_preferred = 0;
  uint64_t max_file_size = 0;
  Time time_delta{};
  uint32_t properties = 0;
};
using FsinfoResults = Results<PostOpAttributes, FsInfo>;

struct PathLimits {
  uint32_t link_max = 0;
  uint32_t name_max = 0;
  bool no_truncation = false;
  bool chown_restricted = false;
  bool case_insensitive = false;
  bool case_preserving = false;
};
using PathconfResults = Results<PostOpAttributes, PathLimits>;

/// The S_IFMT bits of a type, or 0 if there is no such type.
constexpr uint32_t format_bits(FileType type) {
  constexpr std::array<uint32_t, 8> bits{0,       0100000, 0040000, 0060000,
                                         0020000, 0120000, 0140000, 0010000};
  const auto index = static_cast<uint32_t>(type);
  return index < bits.size() ? bits[index] : 0;
}

namespace proc {

/// Holds any results, apart from bulk data and the entries of a listing.
inline constexpr size_t small = 320;

template <class A, class R>
constexpr Procedure<A, R> reading(uint32_t number, std::string_view name,
                                  xdr::Extent bound = {small, 0}) {
  return {nfs_program, nfs_version, number, name, bound, true};
}

template <class A, class R>
constexpr Procedure<A, R> changing(uint32_t number, std::string_view name) {
  return {nfs_program, nfs_version, number, name, {small, 0}, false};
}

inline constexpr auto null = reading<xdr::Void, xdr::Void>(0, "NULL", {});
inline constexpr auto getattr = reading<Handle, GetattrResults>(1, "GETATTR");
inline constexpr auto setattr = changing<SetattrArguments, WccResults>(2, "SETATTR");
inline constexpr auto lookup = reading<Where, LookupResults>(3, "LOOKUP");
inline constexpr auto access = reading<AccessArguments, AccessResults>(4, "ACCESS");
inline constexpr auto readlink =
    reading<Handle, ReadlinkResults>(5, "READLINK", {small, max_link_target});
inline constexpr auto read = reading<Range, ReadResults>(6, "READ", {small, max_transfer});
inline constexpr auto write = changing<WriteArguments, WriteResults>(7, "WRITE");
inline constexpr auto create = changing<CreateArguments, CreateResults>(8, "CREATE");
inline constexpr auto mkdir = changing<MkdirArguments, CreateResults>(9, "MKDIR");
inline constexpr auto symlink = changing<SymlinkArguments, CreateResults>(10, "SYMLINK");
inline constexpr auto mknod = changing<MknodArguments, CreateResults>(11, "MKNOD");
inline constexpr auto remove = changing<Where, WccResults>(12, "REMOVE");
inline constexpr auto rmdir = changing<Where, WccResults>(13, "RMDIR");
inline constexpr auto rename = changing<RenameArguments, RenameResults>(14, "RENAME");
inline constexpr auto link = changing<LinkArguments, LinkResults>(15, "LINK");
inline constexpr auto readdir =
    reading<ReaddirArguments, ReaddirResults>(16, "READDIR", {max_listing + 4, 0});
inline constexpr auto readdirplus =
    reading<ReaddirplusArguments, ReaddirplusResults>(17, "READDIRPLUS", {max_listing + 4, 0});
inline constexpr auto fsstat = reading<Handle, FsstatResults>(18, "FSSTAT");
inline constexpr auto fsinfo = reading<Handle, FsinfoResults>(19, "FSINFO");
inline constexpr auto pathconf = reading<Handle, PathconfResults>(20, "PATHCONF");
inline constexpr auto commit = reading<Range, CommitResults>(21, "COMMIT");

}  // namespace proc
}  // namespace rdmarpc::nfs3
