#include "xprt/rdma/requester.h"

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::xprt::rdma {
namespace {

using Access = fabric::RemoteRegion::Access;

std::span<std::byte> ensure(GrowingBuffer& buffer, size_t size) {
  const std::span<std::byte> memory = buffer.ensure(size);
  if (memory.size() != size) {
    throw Error(fmt::format("cannot allocate {}", size_text(size)), ENOMEM);
  }
  return memory;
}

// A requester drops a reply whose header is in error (RFC 8166 4.5 and 4.5.2).
bool has_sound_header(const ReceiveContext& reply) {
  const rpc::RdmaHeader& header = reply.header;
  if (header.proc == rpc::RdmaProc::msg) {
    const auto head = rpc::peek(reply.payload);
    return head && head->xid == header.xid;
  }
  return header.proc != rpc::RdmaProc::nomsg || header.has_chunks();
}

}  // namespace

// With one xid in flight twice, only the handle shows that the data went to the other's memory.
std::optional<Bytes> Requester::Offer::written(std::span<const rpc::Segment> returned) const {
  const uint64_t length = rpc::chunk_length(returned);
  if (returned.size() > 1 || length > memory.size() ||
      (length != 0 && returned[0].handle != handle)) {
    return std::nullopt;
  }
  return memory.first(length);
}

uint32_t Requester::credit_limit() const {
  return std::min(
      grant_, channel_.is_server() ? channel_.shape.reverse_credits : channel_.contexts.credits());
}

Connection::CallWindow Requester::window() const {
  return {credit_limit(), static_cast<uint32_t>(channel_.connection.request_count() + withdrawn_),
          short_of_regions_ || channel_.send_queue.has_parked()};
}

Requester::Slot& Requester::take_slot() {
  if (free_slots_.empty()) {
    return *slots_.emplace_back(std::make_unique<Slot>());
  }
  Slot& slot = *free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

void Requester::put_back(Slot& slot) {
  pending_.erase(slot);
  slot.remote_regions.clear();
  slot.request = nullptr;
  slot.write_chunk = slot.reply_chunk = {};
  free_slots_.push_back(&slot);
}

void Requester::advance() {
  Connection& connection = channel_.connection;
  List<Request>& unsent = connection.unsent();
  if (!channel_.is_server()) {
    channel_.wanted_credits = static_cast<uint32_t>(
        std::clamp<size_t>(connection.request_count() + connection.expected_calls() + withdrawn_, 1,
                           connection.host().options().credits));
  }
  while (connection.is_open() && !unsent.empty() && in_flight() < credit_limit() &&
         !short_of_regions_ && channel_.contexts.has_send_context() &&
         !channel_.send_queue.has_parked()) {
    Request& request = unsent.front();
    Slot& slot = take_slot();
    try {
      send(request, slot);
      unsent.pop_front();
    } catch (const Error& error) {
      put_back(slot);
      short_of_regions_ = !channel_.is_server() && in_flight() > withdrawn_;
      if (!short_of_regions_) {
        unsent.pop_front();
        connection.complete(
            request,
            {.code = Status::Code::cannot_send, .detail = error.what(), .cause = error.cause()});
      }
    }
  }
  if (!channel_.is_server() && !unsent.empty() && withdrawn_ >= credit_limit()) {
    connection.close("every credit is held by a call that timed out", true);
  }
}

rpc::Segment Requester::expose(Slot& slot, Bytes memory, Access access) {
  const fabric::RemoteRegion& region =
      *slot.remote_regions.emplace_back(channel_.endpoint->expose(memory, access));
  return {region.rkey(), static_cast<uint32_t>(memory.size()), region.offset()};
}

rpc::Segment Requester::offer(Slot& slot, Offer& chunk, Bytes memory) {
  const rpc::Segment segment = expose(slot, memory, Access::remote_write);
  chunk = {memory, segment.handle};
  return segment;
}

void Requester::offer_chunks(Request& request, Slot& slot) {
  const size_t room = channel_.terms.receive_threshold;
  if (rpc::min_rdma_header_size + request.max_reply + xdr::padded(request.max_bulk) <= room) {
    return;
  }
  if (request.max_bulk != 0) {
    // The buffer has room for padding, which a responder must not write and some do.
    const Bytes memory = ensure(request.bulk_buffer, xdr::padded(request.max_bulk));
    header_.write_counts.push_back(1);
    header_.write_segments.push_back(offer(slot, slot.write_chunk, memory));
  }
  if (header_.encoded_size() + request.max_reply > room) {
    const Bytes memory = ensure(request.reply_buffer, request.max_reply);
    header_.has_reply_chunk = true;
    header_.reply_chunk.push_back(offer(slot, slot.reply_chunk, memory));
  }
}

void Requester::choose_read_chunks(Request& request, Slot& slot) {
  size_t inline_size = request.size;
  size_t position = 0;
  for (const xdr::Piece& piece : request.pieces) {
    if (piece.bulk && !piece.bytes.empty()) {
      header_.read_list.push_back({static_cast<uint32_t>(position), {}});
      inline_size -= xdr::padded(piece.bytes.size());
    }
    position += message_size({&piece, 1});
  }
  if (header_.encoded_size() + inline_size <= channel_.terms.send_threshold &&
      header_.read_list.size() <= channel_.connection.host().options().max_chunks) {
    auto entry = header_.read_list.begin();
    for (const xdr::Piece& piece : request.pieces) {
      if (piece.bulk && !piece.bytes.empty()) {
        entry++->target = expose(slot, piece.bytes, Access::remote_read);
      }
    }
    return;
  }

  // All of a long call goes in its position-zero chunk: Linux takes no other chunk beside one.
  Bytes whole = request.pieces.front().bytes;
  if (request.pieces.size() > 1) {
    const std::span<std::byte> copy = ensure(request.long_call_buffer, request.size);
    std::byte* out = copy.data();
    for (const xdr::Piece& piece : request.pieces) {
      out = copy_piece(piece, out);
    }
    whole = copy;
  }
  header_.proc = rpc::RdmaProc::nomsg;
  header_.read_list.assign(1, {0, expose(slot, whole, Access::remote_read)});
  channel_.counters.add(Counter::long_calls);
}

// It throws Error, having sent nothing.
void Requester::send(Request& request, Slot& slot) {
  const bool reverse = channel_.is_server();
  header_.clear_chunks();
  header_.xid = request.xid;
  header_.proc = rpc::RdmaProc::msg;
  header_.credits = reverse ? channel_.shape.reverse_credits : channel_.wanted_credits;
  if (!reverse) {
    offer_chunks(request, slot);
  }
  if (header_.encoded_size() + request.size > channel_.terms.send_threshold) {
    if (reverse) {
      throw Error(fmt::format("a callback of {} bytes is over the inline threshold of {}",
                              request.size, channel_.terms.send_threshold),
                  EMSGSIZE);
    }
    choose_read_chunks(request, slot);
  }

  SendContext& context = channel_.contexts.take_send_context();
  xdr::Encoder encoder({context.buffer.data, context.buffer.size});
  rpc::encode_rdma_header(encoder, header_);
  std::byte* const payload = context.buffer.data + encoder.size();
  std::byte* end = payload;
  for (const xdr::Piece& piece : request.pieces) {
    if (header_.proc == rpc::RdmaProc::msg && (!piece.bulk || header_.read_list.empty())) {
      end = copy_piece(piece, end);
    }
  }
  context.add_send(static_cast<uint32_t>(end - context.buffer.data));

  slot.xid = request.xid;
  slot.request = &request;
  request.context = &slot;
  pending_.insert(slot);
  channel_.counters.add(Counter::calls_sent);
  channel_.counters.add(Counter::inline_bytes, end - payload);
  for (const rpc::ReadSegment& chunk : header_.read_list) {
    channel_.counters.add(Counter::read_chunks);
    channel_.counters.add(Counter::read_chunk_bytes, chunk.target.length);
  }
  channel_.submit(context);
}

bool Requester::received(const ReceiveContext& reply) {
  Slot* const slot = pending_.find(reply.header.xid);
  if (slot == nullptr || !has_sound_header(reply)) {
    return false;
  }
  grant_ = std::max(reply.header.credits, 1U);
  short_of_regions_ = false;
  // The peer loses its access before anything that it wrote is looked at.
  slot->remote_regions.clear();
  Request* const request = slot->request;
  Status status = request != nullptr ? take_reply(reply, *slot, *request) : Status{};
  put_back(*slot);
  if (request == nullptr) {
    --withdrawn_;
  } else {
    channel_.connection.complete(*request, std::move(status));
  }
  return true;
}

Status Requester::take_reply(const ReceiveContext& reply, const Slot& slot, Request& request) {
  const rpc::RdmaHeader& header = reply.header;
  if (header.proc == rpc::RdmaProc::error) {
    channel_.counters.add(Counter::rdma_errors);
    if (header.error == rpc::RdmaError::vers) {
      return {Status::Code::err_vers, header.low_version, header.high_version};
    }
    return {.code = Status::Code::err_chunk};
  }
  const std::optional<Bytes> bulk = slot.write_chunk.written(header.write_segments);
  const std::optional<Bytes> long_reply = slot.reply_chunk.written(header.reply_chunk);
  if (!bulk || !long_reply || !header.read_list.empty() || header.write_counts.size() > 1) {
    return {.code = Status::Code::bad_reply, .detail = "its chunks are not those offered"};
  }
  // A chunk that was offered and did not come back counts as unused.
  request.write_chunks.assign(slot.write_chunk.memory.empty() ? 0 : 1, *bulk);
  ConnectionCounters& counters = channel_.counters;
  counters.add(Counter::write_chunks, bulk->empty() ? 0 : 1);
  counters.add(Counter::write_chunk_bytes, bulk->size());
  if (header.proc == rpc::RdmaProc::nomsg) {
    request.reply = *long_reply;
    counters.add(Counter::reply_chunks);
    counters.add(Counter::reply_chunk_bytes, long_reply->size());
  } else {
    const std::span<std::byte> copy = request.reply_buffer.ensure(reply.payload.size());
    if (copy.size() != reply.payload.size()) {
      return {.code = Status::Code::bad_reply, .detail = "there is no memory for it"};
    }
    std::copy_n(reply.payload.data(), copy.size(), copy.data());
    request.reply = copy;
    counters.add(Counter::inline_bytes, copy.size());
  }
  const auto head = rpc::peek(request.reply);
  if (!head || head->xid != request.xid) {
    return {.code = Status::Code::bad_reply, .detail = "its two xids differ"};
  }
  return {};
}

bool Requester::withdraw(Request& request) {
  Slot& slot = *static_cast<Slot*>(request.context);
  if (!slot.remote_regions.empty() || !channel_.connection.is_open()) {
    return false;
  }
  slot.request = nullptr;
  ++withdrawn_;
  short_of_regions_ = false;
  channel_.flush.schedule(channel_.connection.host().loop());
  return true;
}

void Requester::release_regions() {
  for (const std::unique_ptr<Slot>& slot : slots_) {
    slot->remote_regions.clear();
  }
}

void Requester::abort() {
  for (const std::unique_ptr<Slot>& slot : slots_) {
    if (slot->request != nullptr) {
      channel_.connection.abort(*std::exchange(slot->request, nullptr));
    }
  }
}

}  // namespace rdmarpc::xprt::rdma
