// The results of operations that the server does not have, and that the gateway must read past.
#pragma once

#include "programs/nfs4/protocol/files.h"

namespace rdmarpc::nfs4 {

/// Stands for arguments that nothing here reads.
struct Unread {};

struct SetClientIdResults {
  uint64_t client_id = 0;
  uint64_t verifier = 0;
};

struct DirectoryDelegationResults {
  bool is_unavailable = false;

  static void transcode(xdr::Decoder& stream, DirectoryDelegationResults& self) {
    stream(self.is_unavailable);
    if (self.is_unavailable) {
      stream(bool{});
    } else {
      stream(uint64_t{}, Stateid{}, std::array<Bitmap, 3>{});
    }
  }
};

struct DeviceInfoResults {
  uint32_t layout_type = 0;
  xdr::Opaque address{};
  Bitmap notifications{};
};

struct DeviceListResults {
  uint64_t cookie = 0;
  uint64_t verifier = 0;
  std::vector<std::array<std::byte, 16>> devices{};
  bool eof = false;
};

struct Layout {
  uint64_t offset = 0;
  uint64_t length = 0;
  uint32_t io_mode = 0;
  uint32_t type = 0;
  xdr::Opaque body{};
};

struct LayoutResults {
  bool return_on_close = false;
  Stateid stateid{};
  std::vector<Layout> layouts{};
};

struct CopyNotifyResults {
  Time lease{};
  Stateid stateid{};
  std::vector<NetworkLocation> source_servers{};
};

struct OffloadStatusResults {
  uint64_t count = 0;
  std::vector<Stat> outcome{};
};

struct ContentRange {
  Content kind = Content::data;

  static void transcode(xdr::Decoder& stream, ContentRange& self) {
    stream(self.kind);
    if (self.kind == Content::data) {
      stream(uint64_t{}, xdr::Opaque{});
    } else if (self.kind == Content::hole) {
      stream(uint64_t{}, uint64_t{});
    } else {
      stream.fail();
    }
  }
};

struct ReadPlusResults {
  bool eof = false;
  std::vector<ContentRange> contents{};
};

}  // namespace rdmarpc::nfs4
