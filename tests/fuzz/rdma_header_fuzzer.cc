// The RPC-over-RDMA header, and the private data of RFC 8797.
#include "rpc/private_data.h"
#include "rpc/rdma_header.h"
#include "tests/fuzz/fuzz.h"

namespace rdmarpc::fuzz {
namespace {

constexpr rpc::ChunkLimits limits{.max_chunks = 2, .max_segments = 3};

Buffer header_bytes(const rpc::RdmaHeader& header) {
  return written([&](xdr::Encoder& encoder) { rpc::encode_rdma_header(encoder, header); });
}

rpc::RdmaHeader full_header() {
  return {.read_list = {{0, {1, 2, 3}}, {8, {4, 5, 6}}},
          .write_segments = {{7, 8, 9}, {10, 11, 12}},
          .write_counts = {2, 0},
          .has_reply_chunk = true,
          .reply_chunk = {{13, 14, 15}}};
}

void check_header(Bytes message) {
  rpc::RdmaHeader header = full_header();  // Headers are reused, and nothing old may show.
  xdr::Decoder decoder(message);
  const rpc::RdmaHeaderFault fault = rpc::decode_rdma_header(decoder, limits, header);
  const size_t most = size_t{limits.max_chunks} * limits.max_segments;
  require(header.read_list.size() <= most && header.write_segments.size() <= most &&
              header.write_counts.size() <= limits.max_chunks &&
              header.reply_chunk.size() <= limits.max_segments,
          "the lists stay within the limits");
  if (fault == rpc::RdmaHeaderFault::none && header.proc != rpc::RdmaProc::done) {
    const Bytes original = message.first(message.size() - decoder.rest().size());
    require(std::ranges::equal(header_bytes(header), original),
            "a header encodes to the same bytes");
    require(header.encoded_size() == original.size(), "a header knows its size");
  }
}

void check_private_data(Bytes bytes) {
  const rpc::PrivateData data = rpc::find_private_data(bytes);
  require(std::min(data.send_size, data.receive_size) >= rpc::min_inline_threshold &&
              std::max(data.send_size, data.receive_size) <= rpc::max_inline_threshold,
          "the thresholds are in range");
  require(rpc::find_private_data(rpc::encode_private_data(data)) == data,
          "private data survives a round trip");
}

}  // namespace

void run(Bytes input) {
  check_header(input);
  check_private_data(input);
}

std::vector<Buffer> seeds() {
  return {header_bytes({}), header_bytes(full_header()),
          header_bytes({.proc = rpc::RdmaProc::error, .error = rpc::RdmaError::vers}),
          encoded(rpc::encode_private_data({true, 4096, 8192}))};
}

}  // namespace rdmarpc::fuzz
