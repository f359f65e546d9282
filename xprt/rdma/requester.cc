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

rpc::Segment segment_of(size_t size) { return {0, static_cast<uint32_t>(size), 0}; }

bool is_read_chunk(const xdr::Piece& piece) { return piece.bulk && !piece.bytes.empty(); }

Bytes copy_whole(const Request& request, std::span<std::byte> copy) {
  std::byte* out = copy.data();
  for (const xdr::Piece& piece : request.pieces) {
    out = copy_piece(piece, out);
  }
  return copy;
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

// With one xid in flight twice, only the handle shows that the data went to the other call's
// memory.
std::optional<Bytes> Requester::Offer::written(std::span<const rpc::Segment> returned) const {
  const uint64_t length = rpc::chunk_length(returned);
  if (returned.size() > 1 || length > memory.size() ||
      (length != 0 && returned[0].handle != handle)) {
    return std::nullopt;
  }
  return memory.first(length);
}

uint32_t Requester::credit_limit() const {
  return std::min(grant_, channel_.is_server() ? channel_.buffer_sizes.reverse_credits
                                               : channel_.contexts.credits());
}

Connection::CallWindow Requester::window() const {
  return {credit_limit(), static_cast<uint32_t>(channel_.connection.request_count() + withdrawn_),
          short_of_regions_ || channel_.send_queue.has_backlog()};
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
  if (!slot.buffers.empty()) {
    buffers_.put_back(slot.buffers);
  }
  slot.request = nullptr;
  slot.write_chunk = slot.reply_chunk = {};
  free_slots_.push_back(&slot);
}

void Requester::advance() {
  Connection& connection = channel_.connection;
  if (channel_.is_server()) {
    if (!connection.unsent().empty()) {
      send_waiting();
    }
    return;
  }
  channel_.wanted_credits = static_cast<uint32_t>(
      std::clamp<size_t>(connection.request_count() + connection.expected_calls() + withdrawn_, 1,
                         connection.shard().options().credits));
  send_waiting();
  buffers_.start_job();
  if (!connection.unsent().empty() && withdrawn_ >= credit_limit()) {
    connection.close("every credit is held by a call that timed out", true);
  }
}

void Requester::send_waiting() {
  Connection& connection = channel_.connection;
  List<Request>& unsent = connection.unsent();
  while (connection.is_open() && !unsent.empty() && in_flight() < credit_limit() &&
         !short_of_regions_ && !buffers_.has_pending_order() &&
         channel_.contexts.has_send_context() && !channel_.send_queue.has_backlog()) {
    Request& request = unsent.front();
    Slot& slot = take_slot();
    try {
      send(request, slot) ? unsent.pop_front() : put_back(slot);
    } catch (const Error& error) {
      put_back(slot);
      short_of_regions_ = !channel_.is_server() && in_flight() > withdrawn_;
      if (!short_of_regions_ && !buffers_.give_up_spares()) {
        unsent.pop_front();
        connection.complete(
            request,
            {.code = Status::Code::cannot_send, .detail = error.what(), .cause = error.cause()});
      }
    }
  }
}

// This function and choose_read_chunks() set only the segments' lengths. expose_regions() or
// open_windows() sets their handles and offsets.
void Requester::offer_chunks(const Request& request) {
  const size_t room = channel_.terms.receive_threshold;
  if (rpc::min_rdma_header_size + request.max_reply + xdr::padded(request.max_bulk) <= room) {
    return;
  }
  if (request.max_bulk != 0) {
    // The buffer has room for padding, which a responder must not write and some do.
    header_.write_counts.push_back(1);
    header_.write_segments.push_back(segment_of(xdr::padded(request.max_bulk)));
  }
  if (header_.encoded_size() + request.max_reply > room) {
    header_.has_reply_chunk = true;
    header_.reply_chunk.push_back(segment_of(request.max_reply));
  }
}

void Requester::choose_read_chunks(const Request& request) {
  size_t inline_size = request.size;
  size_t position = 0;
  for (const xdr::Piece& piece : request.pieces) {
    if (is_read_chunk(piece)) {
      header_.read_list.push_back(
          {static_cast<uint32_t>(position), segment_of(piece.bytes.size())});
      inline_size -= xdr::padded(piece.bytes.size());
    }
    position += message_size({&piece, 1});
  }
  if (header_.encoded_size() + inline_size > channel_.terms.send_threshold ||
      header_.read_list.size() > channel_.connection.shard().options().max_chunks) {
    // All of a long call goes in its position-zero chunk: Linux takes no other chunk beside one.
    header_.proc = rpc::RdmaProc::nomsg;
    header_.read_list.assign(1, {0, segment_of(request.size)});
  }
}

void Requester::expose_regions(Request& request, Slot& slot) {
  const auto expose = [&](rpc::Segment& segment, Bytes memory, Access access) {
    const fabric::RemoteRegion& region =
        *slot.remote_regions.emplace_back(channel_.endpoint->expose(memory, access));
    segment = {region.rkey(), segment.length, region.offset()};
  };
  const auto offer = [&](rpc::Segment& segment, GrowingBuffer& buffer) {
    const Bytes memory = ensure(buffer, segment.length);
    expose(segment, memory, Access::remote_write);
    return Offer{memory, segment.handle};
  };
  for (rpc::Segment& segment : header_.write_segments) {
    slot.write_chunk = offer(segment, request.bulk_buffer);
  }
  for (rpc::Segment& segment : header_.reply_chunk) {
    slot.reply_chunk = offer(segment, request.reply_buffer);
  }
  auto entry = header_.read_list.begin();
  if (header_.proc == rpc::RdmaProc::nomsg) {
    const Bytes whole = request.pieces.size() == 1
                            ? request.pieces.front().bytes
                            : copy_whole(request, ensure(request.long_call_buffer, request.size));
    expose(entry->target, whole, Access::remote_read);
    return;
  }
  for (const xdr::Piece& piece : request.pieces) {
    if (is_read_chunk(piece) && entry != header_.read_list.end()) {
      expose(entry++->target, piece.bytes, Access::remote_read);
    }
  }
}

// Arguments are copied, since registering the caller's memory costs about as much for a megabyte
// and far more for less. Returns false if buffers have to be made first.
bool Requester::open_windows(const Request& request, Slot& slot) {
  for (const auto* const chunk : {&header_.write_segments, &header_.reply_chunk}) {
    for (const rpc::Segment& segment : *chunk) {
      buffers_.take(segment.length, slot.buffers);
    }
  }
  for (const rpc::ReadSegment& entry : header_.read_list) {
    buffers_.take(entry.target.length, slot.buffers);
  }
  if (buffers_.has_missing()) {
    buffers_.order(slot.buffers);
    return false;
  }

  auto next = slot.buffers.begin();
  const auto expose = [&](rpc::Segment& segment, Access access) {
    ChunkBuffer& buffer = *next++;
    const std::span<std::byte> memory = buffer.bytes().first(segment.length);
    const auto [rkey, offset] =
        channel_.endpoint->prepare_bind(buffer.window(), buffer.region(), memory, access);
    buffer.open_key = rkey;
    segment = {rkey, segment.length, offset};
    return memory;
  };
  const auto offer = [&](rpc::Segment& segment) {
    ChunkBuffer* const buffer = &*next;
    const Bytes memory = expose(segment, Access::remote_write);
    return Offer{memory, segment.handle, buffer};
  };
  for (rpc::Segment& segment : header_.write_segments) {
    slot.write_chunk = offer(segment);
  }
  for (rpc::Segment& segment : header_.reply_chunk) {
    slot.reply_chunk = offer(segment);
  }
  auto entry = header_.read_list.begin();
  if (header_.proc == rpc::RdmaProc::nomsg) {
    copy_whole(request, expose(entry->target, Access::remote_read));
    return true;
  }
  for (const xdr::Piece& piece : request.pieces) {
    if (is_read_chunk(piece) && entry != header_.read_list.end()) {
      std::ranges::copy(piece.bytes, expose(entry++->target, Access::remote_read).data());
    }
  }
  return true;
}

// If this returns false or throws Error, nothing has been sent.
bool Requester::send(Request& request, Slot& slot) {
  const bool reverse = channel_.is_server();
  header_.clear_chunks();
  header_.xid = request.xid;
  header_.proc = rpc::RdmaProc::msg;
  header_.credits = reverse ? channel_.buffer_sizes.reverse_credits : channel_.wanted_credits;
  if (!reverse) {
    offer_chunks(request);
  }
  if (header_.encoded_size() + request.size > channel_.terms.send_threshold) {
    if (reverse) {
      throw Error(fmt::format("a callback of {} bytes is over the inline threshold of {}",
                              request.size, channel_.terms.send_threshold),
                  EMSGSIZE);
    }
    choose_read_chunks(request);
  }
  if (header_.has_chunks()) {
    if (!channel_.uses_windows) {
      expose_regions(request, slot);
    } else if (!open_windows(request, slot)) {
      return false;
    }
    channel_.counters.add(Counter::long_calls, header_.proc == rpc::RdmaProc::nomsg ? 1 : 0);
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
  for (const ChunkBuffer& buffer : slot.buffers) {
    context.add_step(Opcode::bind, buffer.open_key.value_or(0));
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
  return true;
}

bool Requester::received(const ReceiveContext& reply) {
  Slot* const slot = pending_.find(reply.header.xid);
  if (slot == nullptr || !has_sound_header(reply)) {
    return false;
  }
  grant_ = std::max(reply.header.credits, 1U);
  Status status = slot->request != nullptr ? take_reply(reply, *slot, *slot->request) : Status{};
  if (!slot->buffers.empty()) {
    apply_invalidation(slot);
    slot->clear();
    for (ChunkBuffer& buffer : slot->buffers) {
      if (const std::optional<uint32_t> key = std::exchange(buffer.open_key, std::nullopt)) {
        slot->add_step(Opcode::invalidate, *key);
      }
    }
    if (!slot->steps.empty()) {
      pending_.erase(*slot);
      slot->status = std::move(status);
      slot->state = SendContext::State::invalidating;
      slot->must_signal = true;
      channel_.submit(*slot);
      return true;
    }
  }
  end_call(*slot, std::move(status));
  return true;
}

void Requester::invalidated(uint32_t rkey) {
  apply_invalidation(nullptr);
  invalidated_ = rkey;
}

// The key is that of the reply's own call, unless the peer breaks RFC 8797 4.1 or the reply was
// dropped. Invalidating a window again would break the connection.
void Requester::apply_invalidation(Slot* likely) {
  const auto apply_to = [this](Slot& slot) {
    const auto buffer = std::ranges::find(slot.buffers, invalidated_, &ChunkBuffer::open_key);
    if (buffer != slot.buffers.end()) {
      buffer->open_key.reset();
    }
    return buffer != slot.buffers.end();
  };
  if (invalidated_ && (likely == nullptr || !apply_to(*likely))) {
    for (const std::unique_ptr<Slot>& slot : slots_) {
      apply_to(*slot);
    }
  }
  invalidated_.reset();
}

void Requester::finished(SendContext& context) {
  Slot& slot = static_cast<Slot&>(context);
  end_call(slot, Status(std::move(slot.status)));
}

void Requester::end_call(Slot& slot, Status&& status) {
  short_of_regions_ = false;
  Request* const request = slot.request;
  // The peer loses its access before anything that it wrote is looked at.
  put_back(slot);
  if (request == nullptr) {
    --withdrawn_;
    return;
  }
  if (status.ok()) {
    if (const auto head = rpc::peek(request->reply); !head || head->xid != request->xid) {
      status = {.code = Status::Code::bad_reply, .detail = "its two xids differ"};
    }
  }
  channel_.connection.complete(*request, std::move(status));
}

// This looks only at the message, and at nothing that the peer may still be able to write.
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
  if (slot.write_chunk.buffer != nullptr && !bulk->empty()) {
    request.bulk_loan = slot.write_chunk.buffer->lend();
  }
  if (slot.reply_chunk.buffer != nullptr && header.proc == rpc::RdmaProc::nomsg) {
    request.reply_loan = slot.reply_chunk.buffer->lend();
  }
  return {};
}

bool Requester::withdraw(Request& request) {
  Slot& slot = *static_cast<Slot*>(request.context);
  if (!slot.remote_regions.empty() || !slot.buffers.empty() || !channel_.connection.is_open()) {
    return false;
  }
  slot.request = nullptr;
  ++withdrawn_;
  short_of_regions_ = false;
  channel_.flush.schedule(channel_.connection.shard().loop());
  return true;
}

void Requester::release_regions() {
  buffers_.stop();
  for (const std::unique_ptr<Slot>& slot : slots_) {
    slot->remote_regions.clear();
  }
}

Job Requester::make_teardown_job() {
  ChunkBuffers::Buffers in_use;
  for (const std::unique_ptr<Slot>& slot : slots_) {
    in_use.splice(in_use.end(), slot->buffers);
  }
  return buffers_.make_teardown_job(std::move(in_use));
}

void Requester::abort() {
  for (const std::unique_ptr<Slot>& slot : slots_) {
    if (slot->request != nullptr) {
      channel_.connection.abort(*std::exchange(slot->request, nullptr));
    }
  }
}

}  // namespace rdmarpc::xprt::rdma
