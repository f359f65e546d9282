#pragma once

#include <span>

#include "rpc/rdma_header.h"
#include "xprt/rdma/contexts.h"

namespace rdmarpc::xprt::rdma {

/// This turns a chunk's segments and a list of local buffers into Reads or Writes. A work request
/// covers at most one segment and `max_sge` buffers, and nothing empty is ever posted.
class ChunkIo {
 public:
  ChunkIo(Chain& chain, Opcode opcode, uint32_t max_sge, std::span<const Sge> local)
      : chain_(chain), opcode_(opcode), max_sge_(max_sge), local_(local) {}

  /// This pairs the next local bytes with `segment`, and returns how many there were.
  uint32_t transfer(const rpc::Segment& segment) {
    uint32_t done = 0;
    while (done < segment.length && !local_.empty()) {
      const Sge& sge = local_.front();
      const uint32_t size = std::min(sge.size - used_, segment.length - done);
      if (size != 0) {
        if (done == 0 || chain_.steps.back().sge_count == max_sge_) {
          chain_.add_step(opcode_, segment.handle, segment.offset + done);
        }
        chain_.add_sge({sge.data + used_, size, sge.key});
      }
      done += size;
      used_ += size;
      if (used_ == sge.size) {
        local_ = local_.subspan(1);
        used_ = 0;
      }
    }
    return done;
  }

  /// This fills a chunk front to back, and sets each segment's length to the bytes that it got.
  void fill(std::span<rpc::Segment> chunk) {
    for (rpc::Segment& segment : chunk) {
      segment.length = transfer(segment);
    }
  }

 private:
  Chain& chain_;
  Opcode opcode_;
  uint32_t max_sge_;
  std::span<const Sge> local_;
  uint32_t used_ = 0;
};

}  // namespace rdmarpc::xprt::rdma
