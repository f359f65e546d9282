#include "xprt/rdma/push.h"

#include "xprt/rdma/chunk_io.h"

namespace rdmarpc::xprt::rdma {
namespace {

// Below this, copying into the send buffer costs less than more elements and a completion.
constexpr size_t min_gather_size = 1024;

Sge sge_of(const SendContext& context, Bytes bytes) {
  uint32_t key = context.buffer.key;
  for (const Block* block : context.exchange->blocks) {
    if (block != nullptr && block->holds(bytes.data(), bytes.size())) {
      key = block->key;
    }
  }
  return {const_cast<std::byte*>(bytes.data()), static_cast<uint32_t>(bytes.size()), key};
}

// A handle is sure to belong to this call alone only if the call has no other (RFC 8797 4.1). The
// handle of an empty segment may name nothing at all.
std::optional<uint32_t> sole_handle(const rpc::RdmaHeader& call) {
  std::optional<uint32_t> handle;
  bool sole = true;
  bool names_memory = false;
  const auto see = [&](const rpc::Segment& segment) {
    sole &= handle.value_or(segment.handle) == segment.handle;
    names_memory |= segment.length != 0;
    handle = segment.handle;
  };
  for (const rpc::ReadSegment& segment : call.read_list) {
    see(segment.target);
  }
  std::ranges::for_each(call.write_segments, see);
  std::ranges::for_each(call.reply_chunk, see);
  return sole && names_memory ? handle : std::nullopt;
}

struct Placed {
  size_t chunks = 0;
  size_t bytes = 0;
  size_t rest_size = 0;
};

// This pairs results with Write chunks in order, and gathers all else in `rest`.
std::optional<Placed> place_results(Channel& channel, SendContext& context,
                                    std::vector<Sge>& rest) {
  rpc::RdmaHeader& header = context.call->header;
  std::span<rpc::Segment> segments = header.write_segments;
  std::span<const uint32_t> counts = header.write_counts;
  Placed placed;
  rest.clear();
  for (const xdr::Piece& piece : context.exchange->reply_pieces) {
    const Sge data = sge_of(context, piece.bytes);
    std::span<rpc::Segment> chunk;
    if (piece.bulk && !counts.empty()) {
      chunk = segments.first(counts.front());
      segments = segments.subspan(chunk.size());
      counts = counts.subspan(1);
    }
    // A chunk without segments asks for its result inline.
    if (!chunk.empty()) {
      if (data.size > rpc::chunk_length(chunk)) {
        return std::nullopt;
      }
      ChunkIo(context, Opcode::write, channel.limits.max_sge, {&data, 1}).fill(chunk);
      placed.chunks += data.size != 0 ? 1 : 0;
      placed.bytes += data.size;
    } else if (data.size != 0) {
      const auto padding =
          static_cast<uint32_t>(piece.bulk ? xdr::padded(data.size) - data.size : 0);
      rest.push_back(data);
      if (padding != 0) {
        rest.push_back(channel.contexts.zeros(padding));
      }
      placed.rest_size += data.size + padding;
    }
  }
  for (rpc::Segment& unused : segments) {
    unused.length = 0;
  }
  return placed;
}

// This adds the payload to the Send, whose one element so far is the header.
void append_payload(Channel& channel, SendContext& context, std::span<const Sge> rest,
                    size_t size) {
  Sge& message = context.sges.back();
  std::byte* const place = message.data + message.size;
  if (rest.size() == 1 && rest[0].data == place) {
    message.size += rest[0].size;
    return;
  }
  if (size >= min_gather_size && rest.size() < channel.limits.max_sge) {
    for (const Sge& sge : rest) {
      context.add_sge(sge);
    }
    context.must_signal = true;
    return;
  }
  // The copy goes through the scratch space, since the pieces may lie in the very place that they
  // are going to.
  std::byte* const scratch = channel.connection.shard().loop().scratch().data();
  std::byte* end = scratch;
  for (const Sge& sge : rest) {
    end = std::copy_n(sge.data, sge.size, end);
  }
  std::copy(scratch, end, place);
  message.size += static_cast<uint32_t>(size);
}

void add_send(SendContext& context, std::optional<uint32_t> invalidate) {
  xdr::Encoder encoder({context.buffer.data, context.buffer.size});
  rpc::encode_rdma_header(encoder, context.call->header);
  context.add_step(invalidate ? Opcode::send_invalidate : Opcode::send, invalidate.value_or(0));
  context.add_sge({context.buffer.data, static_cast<uint32_t>(encoder.size()), context.buffer.key});
}

}  // namespace

size_t reply_header_size(const rpc::RdmaHeader& call) {
  return call.encoded_size() - call.read_list.size() * rpc::read_entry_size;
}

size_t note_offer(const rpc::RdmaHeader& call, size_t inline_room, Exchange& exchange) {
  exchange.reply_chunk = rpc::chunk_length(call.reply_chunk);
  size_t offer = std::max(inline_room, exchange.reply_chunk);
  std::span<const rpc::Segment> segments = call.write_segments;
  for (const uint32_t count : call.write_counts) {
    exchange.write_chunks.push_back(rpc::chunk_length(segments.first(count)));
    segments = segments.subspan(count);
    offer += xdr::padded(exchange.write_chunks.back());
  }
  return offer;
}

[[gnu::noinline]] bool build_reply(Channel& channel, SendContext& context, uint32_t credits,
                                   std::vector<Sge>& rest) {
  rpc::RdmaHeader& header = context.call->header;
  const std::optional<uint32_t> invalidate =
      channel.terms.remote_invalidation && header.has_chunks() ? sole_handle(header) : std::nullopt;
  header.read_list.clear();
  header.credits = credits;

  const std::optional<Placed> placed = place_results(channel, context, rest);
  const bool is_long =
      placed && header.encoded_size() + placed->rest_size > channel.terms.send_threshold;
  if (!placed || (is_long && placed->rest_size > rpc::chunk_length(header.reply_chunk))) {
    context.clear();
    return false;
  }
  header.proc = is_long ? rpc::RdmaProc::nomsg : rpc::RdmaProc::msg;
  const std::span<const Sge> long_reply = std::span(rest).first(is_long ? rest.size() : 0);
  ChunkIo(context, Opcode::write, channel.limits.max_sge, long_reply).fill(header.reply_chunk);
  context.must_signal = !context.steps.empty();
  add_send(context, invalidate);

  ConnectionCounters& counters = channel.counters;
  if (is_long) {
    counters.add(Counter::reply_chunks);
    counters.add(Counter::reply_chunk_bytes, placed->rest_size);
  } else {
    append_payload(channel, context, rest, placed->rest_size);
    counters.add(Counter::inline_bytes, placed->rest_size);
  }
  if (header.has_chunks() || invalidate) {
    counters.add(Counter::write_chunks, placed->chunks);
    counters.add(Counter::write_chunk_bytes, placed->bytes);
    counters.add(Counter::remote_invalidations, invalidate ? 1 : 0);
  }
  return true;
}

// The version stays as it was received (RFC 8166 4.5).
void build_error(SendContext& context, rpc::RdmaError error, uint32_t credits) {
  rpc::RdmaHeader& header = context.call->header;
  header.proc = rpc::RdmaProc::error;
  header.credits = credits;
  header.error = error;
  header.low_version = header.high_version = rpc::rdma_version;
  context.clear();
  add_send(context, std::nullopt);
}

}  // namespace rdmarpc::xprt::rdma
