#include "xprt/rdma/pull.h"

#include <algorithm>

#include "xprt/rdma/chunk_io.h"

namespace rdmarpc::xprt::rdma {
namespace {

struct ReadChunk {
  std::span<const rpc::ReadSegment> segments;
  uint32_t position = 0;
  uint64_t length = 0;
};

ReadChunk take_chunk(std::span<const rpc::ReadSegment>& list) {
  ReadChunk chunk{.position = list.front().position};
  size_t count = 0;
  for (; count < list.size() && list[count].position == chunk.position; ++count) {
    chunk.length += list[count].target.length;
  }
  chunk.segments = list.first(count);
  list = list.subspan(count);
  return chunk;
}

// The sort is stable, since a chunk's segments join in list order. Unlike std::stable_sort it does
// not allocate.
void sort_by_position(std::vector<rpc::ReadSegment>& list) {
  for (auto next = list.begin(); next != list.end(); ++next) {
    const auto place = std::ranges::upper_bound(list.begin(), next, next->position, {},
                                                &rpc::ReadSegment::position);
    std::rotate(place, next, next + 1);
  }
}

void read_chunk(Channel& channel, Chain& chain, const ReadChunk& chunk, std::span<const Sge> sink) {
  ChunkIo io(chain, Opcode::read, channel.limits.max_read_sge, sink);
  for (const rpc::ReadSegment& segment : chunk.segments) {
    io.transfer(segment.target);
  }
  channel.counters.add(Counter::read_chunks);
  channel.counters.add(Counter::read_chunk_bytes, chunk.length);
}

}  // namespace

std::optional<size_t> measure_call(ReceiveContext& call, const TransportOptions& options) {
  sort_by_position(call.header.read_list);
  std::span<const rpc::ReadSegment> list = call.header.read_list;
  const bool is_long = call.header.proc == rpc::RdmaProc::nomsg;
  if (is_long != (!list.empty() && list.front().position == 0)) {
    return std::nullopt;
  }
  // `end` is where the last chunk ended, and `rest` what is left of the message around them.
  uint64_t end = 0;
  uint64_t rest = call.payload.size();
  for (uint32_t chunks = 1; !list.empty(); ++chunks) {
    const ReadChunk chunk = take_chunk(list);
    if (chunks > options.max_chunks || chunk.segments.size() > options.max_segments) {
      return std::nullopt;
    }
    if (chunk.position == 0) {
      rest = chunk.length;
    } else if (chunk.position % 4 != 0 || chunk.position < end || chunk.position - end > rest) {
      return std::nullopt;
    } else {
      rest -= chunk.position - end;
      end = chunk.position + xdr::padded(chunk.length);
    }
  }
  const uint64_t size = end + rest;
  return size != 0 && size <= max_message_size(options) ? std::optional(size) : std::nullopt;
}

void build_reads(Channel& channel, SendContext& context, std::vector<Sge>& gaps) {
  Exchange& exchange = *context.exchange;
  const Block& block = *exchange.blocks[Reservation::arguments];
  const size_t size = exchange.sizes[Reservation::arguments];
  std::span<const rpc::ReadSegment> list = context.call->header.read_list;
  const ReadChunk position_zero = list.front().position == 0 ? take_chunk(list) : ReadChunk{};

  // The first chunk starts on a page if there is room, which suits file systems and devices.
  const size_t shift =
      list.empty() ? 0 : (page_size - list.front().position % page_size) % page_size;
  std::byte* const base = block.bytes.data() + (shift + size <= block.bytes.size() ? shift : 0);
  const auto part = [&](size_t from, size_t to) {
    return Sge{base + from, static_cast<uint32_t>(to - from), block.key};
  };
  exchange.message = {base, size};

  gaps.clear();
  size_t end = 0;
  while (!list.empty()) {
    const ReadChunk chunk = take_chunk(list);
    gaps.push_back(part(end, chunk.position));
    const Sge sink = part(chunk.position, chunk.position + chunk.length);
    end = chunk.position + xdr::padded(chunk.length);
    std::fill(sink.data + sink.size, base + end, std::byte{0});
    if (sink.size != 0) {
      exchange.read_chunks.emplace_back(sink.data, sink.size);
      read_chunk(channel, context, chunk, {&sink, 1});
    }
  }
  gaps.push_back(part(end, size));

  if (!position_zero.segments.empty()) {
    channel.counters.add(Counter::long_calls);
    read_chunk(channel, context, position_zero, gaps);
    return;
  }
  const std::byte* source = context.call->payload.data();
  for (const Sge& gap : gaps) {
    std::copy_n(source, gap.size, gap.data);
    source += gap.size;
  }
}

}  // namespace rdmarpc::xprt::rdma
