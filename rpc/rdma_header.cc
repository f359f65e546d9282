#include "rpc/rdma_header.h"

namespace rdmarpc::rpc {
namespace {

constexpr size_t fixed_size = 16;
constexpr size_t segment_size = 16;

bool has_next(xdr::Decoder& decoder) {
  bool present = false;
  return decoder(present) && present;
}

// Which segments form a chunk is not known yet, so only their total is bounded here.
void decode_read_list(xdr::Decoder& decoder, const ChunkLimits& limits, RdmaHeader& header) {
  while (has_next(decoder)) {
    if (header.read_list.size() == size_t{limits.max_chunks} * limits.max_segments) {
      decoder.fail();
    } else {
      decoder(header.read_list.emplace_back());
    }
  }
}

uint32_t decode_chunk(xdr::Decoder& decoder, const ChunkLimits& limits,
                      std::vector<Segment>& segments) {
  uint32_t count = 0;
  if (decoder(count) && count > limits.max_segments) {
    decoder.fail();
  }
  for (uint32_t i = 0; i < count && decoder.ok(); ++i) {
    decoder(segments.emplace_back());
  }
  return count;
}

void decode_chunk_lists(xdr::Decoder& decoder, const ChunkLimits& limits, RdmaHeader& header) {
  decode_read_list(decoder, limits, header);
  while (has_next(decoder)) {
    if (header.write_counts.size() == limits.max_chunks) {
      decoder.fail();
    } else {
      header.write_counts.push_back(decode_chunk(decoder, limits, header.write_segments));
    }
  }
  header.has_reply_chunk = has_next(decoder);
  if (header.has_reply_chunk) {
    decode_chunk(decoder, limits, header.reply_chunk);
  }
}

void decode_error(xdr::Decoder& decoder, RdmaHeader& header) {
  decoder(header.error);
  if (header.error == RdmaError::vers) {
    decoder(header.low_version, header.high_version);
  } else if (header.error != RdmaError::chunk) {
    decoder.fail();
  }
}

void encode_chunk(xdr::Encoder& encoder, std::span<const Segment> chunk) {
  encoder(true, static_cast<uint32_t>(chunk.size()));
  for (const Segment& segment : chunk) {
    encoder(segment);
  }
}

void encode_chunk_lists(xdr::Encoder& encoder, const RdmaHeader& header) {
  for (const ReadSegment& segment : header.read_list) {
    encoder(true, segment);
  }
  encoder(false);
  std::span<const Segment> segments = header.write_segments;
  for (const uint32_t count : header.write_counts) {
    encode_chunk(encoder, segments.first(count));
    segments = segments.subspan(count);
  }
  encoder(false);
  if (header.has_reply_chunk) {
    encode_chunk(encoder, header.reply_chunk);
  } else {
    encoder(false);
  }
}

}  // namespace

size_t RdmaHeader::encoded_size() const {
  if (proc == RdmaProc::error) {
    return fixed_size + (error == RdmaError::vers ? 12 : 4);
  }
  return min_rdma_header_size + read_list.size() * read_entry_size + write_counts.size() * 8 +
         (write_segments.size() + reply_chunk.size()) * segment_size + (has_reply_chunk ? 4 : 0);
}

RdmaHeaderFault decode_rdma_header(xdr::Decoder& decoder, const ChunkLimits& limits,
                                   RdmaHeader& header) {
  const size_t size = decoder.rest().size();
  header.clear_chunks();
  // ERR_CHUNK is the one message that is shorter than the minimum.
  if (!decoder(header.xid, header.version, header.credits, header.proc) ||
      (size < min_rdma_header_size &&
       (header.proc != RdmaProc::error || header.version != rdma_version))) {
    return RdmaHeaderFault::too_short;
  }
  if (header.version != rdma_version) {
    return RdmaHeaderFault::version;
  }
  if (header.proc == RdmaProc::msg || header.proc == RdmaProc::nomsg) {
    decode_chunk_lists(decoder, limits, header);
  } else if (header.proc == RdmaProc::error) {
    decode_error(decoder, header);
  } else if (header.proc != RdmaProc::done) {
    decoder.fail();
  }
  return decoder.ok() ? RdmaHeaderFault::none : RdmaHeaderFault::malformed;
}

void encode_rdma_header(xdr::Encoder& encoder, const RdmaHeader& header) {
  encoder(header.xid, header.version, header.credits, header.proc);
  if (header.proc != RdmaProc::error) {
    encode_chunk_lists(encoder, header);
  } else if (header.error == RdmaError::vers) {
    encoder(header.error, header.low_version, header.high_version);
  } else {
    encoder(header.error);
  }
}

}  // namespace rdmarpc::rpc
