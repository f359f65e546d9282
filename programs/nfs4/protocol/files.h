// The arguments and results of the operations on files and names (RFC 7863 and RFC 8276).
#pragma once

#include "programs/nfs4/protocol/types.h"

namespace rdmarpc::nfs4 {

struct AccessResults {
  static constexpr uint32_t read_xattr = 0x40;
  static constexpr uint32_t write_xattr = 0x80;
  static constexpr uint32_t list_xattrs = 0x100;

  uint32_t supported = 0;
  uint32_t granted = 0;
};

struct CreateArguments {
  FileType type = FileType::directory;
  xdr::Bulk target{};
  std::array<uint32_t, 2> device{};
  std::string name{};
  AttributeList attributes{};

  static void transcode(auto& stream, auto& self) {
    stream(self.type);
    if (self.type == FileType::link) {
      stream(self.target);
    } else if (self.type == FileType::block || self.type == FileType::character) {
      stream(self.device);
    }
    stream(self.name, self.attributes);
  }
};

struct CreateResults {
  ChangeInfo change{};
  Bitmap attributes_set{};
};

struct RenameArguments {
  std::string from;
  std::string to;
};

struct RenameResults {
  ChangeInfo from{};
  ChangeInfo to{};
};

struct ReaddirArguments {
  uint64_t cookie = 0;
  uint64_t verifier = 0;
  uint32_t dircount = 0;
  uint32_t max_total = 0;
  Bitmap attributes{};
};

struct DirectoryEntry {
  uint64_t cookie = 0;
  std::string name{};
  AttributeList attributes{};
};

struct ReaddirResults {
  uint64_t verifier = 0;
  xdr::List<DirectoryEntry> entries{};
  bool eof = false;
};

struct SecurityFlavor {
  static constexpr uint32_t rpcsec_gss = 6;

  uint32_t flavor = 0;
  xdr::Opaque mechanism{};
  uint32_t protection = 0;
  uint32_t service = 0;

  static void transcode(auto& stream, auto& self) {
    stream(self.flavor);
    if (self.flavor == rpcsec_gss) {
      stream(self.mechanism, self.protection, self.service);
    }
  }
};

enum class SecinfoStyle : uint32_t { current, parent };

struct SetattrArguments {
  Stateid stateid{};
  AttributeList attributes{};
};

struct ReadArguments {
  Stateid stateid{};
  uint64_t offset = 0;
  uint32_t count = 0;
};

struct ReadResults {
  bool eof = false;
  xdr::Bulk data{};
};

enum class Stable : uint32_t { unstable, data_sync, file_sync };

struct WriteArguments {
  Stateid stateid{};
  uint64_t offset = 0;
  Stable stable = Stable::unstable;
  xdr::Bulk data{};
};

struct WriteResults {
  uint32_t count = 0;
  Stable committed = Stable::unstable;
  uint64_t verifier = 0;
};

struct CommitArguments {
  uint64_t offset = 0;
  uint32_t count = 0;
};

struct ExtentArguments {
  Stateid stateid{};
  uint64_t offset = 0;
  uint64_t length = 0;
};

enum class Content : uint32_t { data, hole };

struct SeekArguments {
  Stateid stateid{};
  uint64_t offset = 0;
  Content what = Content::data;
};

struct SeekResults {
  bool eof = false;
  uint64_t offset = 0;
};

struct CloneArguments {
  Stateid from_stateid{};
  Stateid to_stateid{};
  uint64_t from = 0;
  uint64_t to = 0;
  uint64_t count = 0;
};

struct NetworkLocation {
  enum class Kind : uint32_t { name = 1, url, address };

  Kind kind = Kind::name;
  xdr::Opaque text{};
  xdr::Opaque address{};

  static void transcode(auto& stream, auto& self) {
    stream(self.kind);
    if (self.kind < Kind::name || self.kind > Kind::address) {
      stream.fail();
    }
    stream(self.text);
    if (self.kind == Kind::address) {
      stream(self.address);
    }
  }
};

struct CopyArguments {
  CloneArguments range{};
  bool is_consecutive = false;
  bool is_synchronous = false;
  std::vector<NetworkLocation> source_servers{};
};

struct WriteResponse {
  std::vector<Stateid> callback_id{};
  uint64_t count = 0;
  Stable committed = Stable::unstable;
  uint64_t verifier = 0;
};

struct CopyResults {
  WriteResponse written{};
  bool is_consecutive = false;
  bool is_synchronous = false;
};

struct SetxattrArguments {
  enum class Option : uint32_t { either, create, replace };

  Option option = Option::either;
  std::string name{};
  std::string value{};
};

struct ListxattrsArguments {
  uint64_t cookie = 0;
  uint32_t max_total = 0;
};

struct ListxattrsResults {
  uint64_t cookie = 0;
  std::vector<std::string> names{};
  bool eof = false;
};

}  // namespace rdmarpc::nfs4
