// The transport header of RPC-over-RDMA version 1 (RFC 8166 section 4).
#pragma once

#include <span>
#include <vector>

#include "rdmarpc/xdr.h"

namespace rdmarpc::rpc {

inline constexpr uint32_t rdma_version = 1;
/// The smallest header is that of an RDMA_MSG without chunks.
inline constexpr size_t min_rdma_header_size = 28;
/// Each segment of a Read list adds this much to the header.
inline constexpr size_t read_entry_size = 24;

enum class RdmaProc : uint32_t { msg = 0, nomsg = 1, msgp = 2, done = 3, error = 4 };
enum class RdmaError : uint32_t { vers = 1, chunk = 2 };

struct Segment {
  uint32_t handle = 0;
  uint32_t length = 0;
  uint64_t offset = 0;
};

struct ReadSegment {
  uint32_t position = 0;
  Segment target;
};

/// A header is meant to be reused, since its lists keep their memory.
struct RdmaHeader {
  uint32_t xid = 0;
  uint32_t version = rdma_version;
  uint32_t credits = 0;
  RdmaProc proc = RdmaProc::msg;

  std::vector<ReadSegment> read_list;
  /// The segments of all Write chunks share one list, and `write_counts` says how many each chunk
  /// has.
  std::vector<Segment> write_segments;
  std::vector<uint32_t> write_counts;
  bool has_reply_chunk = false;
  std::vector<Segment> reply_chunk;

  RdmaError error = RdmaError::chunk;
  uint32_t low_version = rdma_version;
  uint32_t high_version = rdma_version;

  void clear_chunks() {
    read_list.clear();
    write_segments.clear();
    write_counts.clear();
    has_reply_chunk = false;
    reply_chunk.clear();
  }
  bool has_chunks() const { return !read_list.empty() || !write_counts.empty() || has_reply_chunk; }
  size_t encoded_size() const;
};

struct ChunkLimits {
  uint32_t max_chunks = 0;
  uint32_t max_segments = 0;
};

enum class RdmaHeaderFault {
  none,
  too_short,  ///< Not even the xid can be trusted.
  version,
  malformed,  ///< Or past the limits. The first four words were read.
};

/// On success `decoder` is left at the payload. RDMA_DONE is accepted and RDMA_MSGP is not.
RdmaHeaderFault decode_rdma_header(xdr::Decoder& decoder, const ChunkLimits& limits,
                                   RdmaHeader& header);
void encode_rdma_header(xdr::Encoder& encoder, const RdmaHeader& header);

// Most messages are short ones (RFC 8166 3.5.1): RDMA_MSG with no chunks, in a fixed layout.

using ShortHeader = std::span<std::byte, min_rdma_header_size>;

inline void encode_short_header(ShortHeader out, uint32_t xid, uint32_t credits) {
  xdr::Encoder{out}(xid, rdma_version, credits, RdmaProc::msg, false, false, false);
}

/// If `message` is short, this does what decode_rdma_header() would. Otherwise it does nothing.
inline bool decode_short_header(Bytes message, RdmaHeader& header) {
  if (message.size() < min_rdma_header_size) {
    return false;
  }
  uint32_t xid = 0;
  uint32_t version = 0;
  uint32_t credits = 0;
  std::array<uint64_t, 2> proc_and_lists{};
  xdr::Decoder(message.first<min_rdma_header_size>())(xid, version, credits);
  std::memcpy(&proc_and_lists, &message[12], sizeof proc_and_lists);
  if (version != rdma_version || (proc_and_lists[0] | proc_and_lists[1]) != 0) {
    return false;
  }
  header.xid = xid;
  header.version = version;
  header.credits = credits;
  header.proc = RdmaProc::msg;
  header.clear_chunks();
  return true;
}

inline uint64_t chunk_length(std::span<const Segment> chunk) {
  uint64_t length = 0;
  for (const Segment& segment : chunk) {
    length += segment.length;
  }
  return length;
}

}  // namespace rdmarpc::rpc
