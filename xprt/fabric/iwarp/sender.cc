#include "xprt/fabric/iwarp/sender.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "xprt/fabric/iwarp/handshake.h"

namespace rdmarpc::xprt::fabric::iwarp {
namespace {

constexpr size_t max_overhead = untagged_header_size + crc_size;
// A batch has room for 1 MiB and the Send behind it.
constexpr size_t plain_batch_size = size_t{1088} << 10;
// With CRC a batch is smaller, so that checksummed data is still cached when it is copied, and
// little is checksummed twice.
constexpr size_t crc_batch_size = size_t{256} << 10;
constexpr uint32_t min_mss = 88;

}  // namespace

/// A Batch holds the FPDUs of one system call. Headers, trailers and short pieces of payload are
/// laid side by side in a buffer; the rest stays where it is.
class Sender::Batch {
 public:
  struct Frame {
    uint32_t payload;
    uint32_t size;
  };

  explicit Batch(bool crc) : crc_on_(crc) {}

  size_t size() const { return size_; }
  std::span<const Frame> frames() const { return std::span(frames_).first(frame_count_); }
  bool has_room() const {
    return frame_count_ < frames_.size() && piece_count_ + max_sge + 2 <= pieces_.size() &&
           staged_ + max_sge * max_copy + max_overhead + 3 <= stage_.size();
  }

  void begin(const Header& header) {
    const size_t size = header_size(header.operation);
    frames_[frame_count_++] = {
        header.size, static_cast<uint32_t>(size + header.size + trailer_size(header.size))};
    std::byte* const at = stage(size);
    encode(header, at);
    crc_ = {};
    sum({at, size});
  }

  void add(Bytes payload) {
    sum(payload);
    if (payload.size() > max_copy) {
      append(const_cast<std::byte*>(payload.data()), payload.size());
    } else if (!payload.empty()) {
      std::memcpy(stage(payload.size()), payload.data(), payload.size());
    }
  }

  void end() {
    const size_t padding = padding_size(frames().back().payload);
    std::byte* const at = stage(padding + crc_size);
    std::memset(at, 0, padding + crc_size);
    if (crc_on_) {
      sum({at, padding});
      std::ranges::copy(crc_.bytes(), at + padding);
    }
  }

  /// Sends all but the first `skip` bytes.
  ssize_t send(int socket, size_t skip) {
    std::span<iovec> pieces = std::span(pieces_).first(piece_count_);
    for (; skip >= pieces[0].iov_len; pieces = pieces.subspan(1)) {
      skip -= pieces[0].iov_len;
    }
    pieces[0] = {static_cast<std::byte*>(pieces[0].iov_base) + skip, pieces[0].iov_len - skip};
    // MSG_EOR makes the next batch start a TCP segment: see next_payload_size().
    const int flags = MSG_NOSIGNAL | (crc_on_ ? MSG_EOR : 0);
    if (pieces.size() == 1) {
      return ::send(socket, pieces[0].iov_base, pieces[0].iov_len, flags);
    }
    const msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
    return sendmsg(socket, &message, flags);
  }

 private:
  static constexpr size_t max_copy = 512;

  void sum(Bytes bytes) {
    if (crc_on_ && !bytes.empty()) {
      crc_.add(bytes);
    }
  }

  std::byte* stage(size_t size) {
    std::byte* const at = &stage_[staged_];
    staged_ += size;
    append(at, size);
    return at;
  }

  void append(std::byte* data, size_t size) {
    size_ += size;
    if (piece_count_ != 0) {
      iovec& last = pieces_[piece_count_ - 1];
      if (static_cast<std::byte*>(last.iov_base) + last.iov_len == data) {
        last.iov_len += size;
        return;
      }
    }
    pieces_[piece_count_++] = {data, size};
  }

  bool crc_on_;
  Crc32c crc_;
  size_t size_ = 0;
  size_t staged_ = 0;
  size_t piece_count_ = 0;
  size_t frame_count_ = 0;
  std::array<Frame, 256> frames_;
  std::array<iovec, 256> pieces_;
  std::array<std::byte, size_t{48} << 10> stage_;
};

void Sender::configure(const Options& options) {
  options_ = options;
  options_.mss = std::max(options.mss, min_mss);
  batch_size_ = options.crc ? crc_batch_size : plain_batch_size;
  if (options.crc) {
    // An adapter may take no FPDU that is longer than a TCP segment (RFC 5041 5.2, RFC 5044 4.5).
    // Adapters ask for CRC, so without it the peer is software, and longer ones cost less.
    max_payload_ = std::min(max_payload_, static_cast<uint32_t>(options_.mss - max_overhead) & ~3U);
    batch_size_ = options.mss_aligned ? batch_size_ : options_.mss;
  }
}

bool Sender::post(const WorkRequest& request) {
  uint64_t size = 0;
  for (const Sge& sge : request.sges) {
    size += sge.size;
  }
  const bool read = request.opcode == Opcode::read;
  if (request.sges.size() > (read ? 1 : max_sge) || size > UINT32_MAX ||
      (request.inlined && size > max_inline) || (read && options_.read_depth == 0)) {
    return false;
  }

  Work work{.id = request.id, .signalled = request.signalled};
  Message& message = work.message;
  Header& header = message.header;
  header.size = static_cast<uint32_t>(size);
  message.source = Source::copy;
  message.first = copies_.tail();
  if (read) {
    work.sink = {keys_.fresh(), {size == 0 ? nullptr : request.sges[0].data, size}};
    copies_.append(
        ReadRequest{work.sink.stag, 0, header.size, request.rkey, request.offset}.encode());
    header = {.operation = Operation::read_request,
              .size = ReadRequest::encoded_size,
              .msn = read_msn_++};
  } else if (request.inlined) {
    for (const Sge& sge : request.sges) {
      copies_.append({sge.data, sge.size});
    }
  } else {
    message.source = Source::sges;
    message.first = sges_.tail();
    message.extent = static_cast<uint32_t>(request.sges.size());
    sges_.append(request.sges);
  }
  if (request.opcode == Opcode::write) {
    header.operation = Operation::write;
    header.stag = request.rkey;
    header.offset = request.offset;
  } else if (!read) {
    const bool invalidate = request.opcode == Opcode::send_invalidate;
    header.operation = invalidate ? Operation::send_invalidate : Operation::send;
    header.stag = invalidate ? request.rkey : 0;
    header.msn = send_msn_++;
  }
  work_.push(work);
  admit();
  return true;
}

void Sender::admit() {
  for (; admitted_ != work_.tail(); ++admitted_) {
    const Work& work = work_[admitted_];
    if (work.message.header.operation == Operation::read_request) {
      if (sinks_.size() == options_.read_depth) {
        return;
      }
      sinks_.push(work.sink);
    }
    messages_.push(work.message);
  }
}

void Sender::send_empty_write() {
  messages_.push({.header = {.operation = Operation::write, .stag = empty_write().rkey}});
}

bool Sender::respond(const ReadRequest& request) {
  if (responses_ == max_read_depth) {
    return false;
  }
  ++responses_;
  messages_.push({.header = {.operation = Operation::read_response,
                             .size = request.size,
                             .stag = request.sink_stag,
                             .offset = request.sink_offset},
                  .source = request.size == 0 ? Source::none : Source::region,
                  .first = request.source_offset,
                  .extent = request.source_stag});
  return true;
}

void Sender::sink_filled() {
  sinks_.pop();
  ++filled_sinks_;
  admit();
}

Sender::Result Sender::flush(int socket, size_t& budget) {
  while (has_output()) {
    if (budget == 0) {
      return Result::more;
    }
    Batch batch(options_.crc);
    if (!fill(batch) && batch.size() == 0) {
      return Result::source_gone;
    }
    const ssize_t sent = batch.send(socket, partial_sent_);
    if (sent < 0) {
      return errno == EAGAIN ? Result::more : Result::failed;
    }
    budget -= std::min<size_t>(budget, sent);
    const size_t reached = partial_sent_ + sent;
    advance(batch, reached);
    if (reached < batch.size()) {
      return Result::more;
    }
  }
  return Result::drained;
}

// Returns false if it stopped at a Read Response whose RemoteRegion has gone.
bool Sender::fill(Batch& batch) {
  uint32_t offset = offset_;
  for (uint64_t number = messages_.head(); number != messages_.tail() && batch.has_room();) {
    const Message& message = messages_[number];
    const uint32_t left = message.header.size - offset;
    const uint32_t size = next_payload_size(batch, message.header, left);
    const bool fits = batch.size() + size + max_overhead <= batch_size_;
    if (batch.size() != 0 && (!fits || (size == 0 && left != 0))) {
      break;
    }
    if (!frame(batch, message, offset, size)) {
      return false;
    }
    offset += size;
    if (size == left) {
      offset = 0;
      ++number;
    }
  }
  return true;
}

// Linux's siw miscomputes the CRC when a trailer straddles two TCP segments. Where segments end on
// multiples of 4, as FPDUs do, only a trailer with padding can; so an FPDU with padding has to lie
// in the first segment of a batch. Where they do not, configure() has made a batch one segment.
uint32_t Sender::next_payload_size(const Batch& batch, const Header& message, uint32_t left) const {
  if (batch.size() == 0 && partial_sent_ != 0) {
    return partial_payload_;
  }
  const uint32_t size = std::min(left, max_payload_);
  const size_t end = batch.size() + header_size(message.operation) + size + trailer_size(size);
  return options_.crc && end > options_.mss ? size & ~3U : size;
}

bool Sender::frame(Batch& batch, const Message& message, uint32_t offset, uint32_t size) {
  const Keys::Exposure* region = nullptr;
  if (message.source == Source::region) {
    region = keys_.find(message.extent);
    if (region == nullptr || !region->holds(message.first, message.header.size)) {
      return false;
    }
  }
  Header header = message.header;
  header.last = offset + size == header.size;
  header.size = size;
  header.offset += offset;
  batch.begin(header);
  if (region != nullptr) {
    batch.add(region->memory.subspan(message.first + offset, size));
  } else if (message.source == Source::copy) {
    batch.add(copies_.range(message.first + offset, size));
  } else if (message.source == Source::sges) {
    for (const Sge& sge : sges_.range(message.first, message.extent)) {
      const uint32_t skipped = std::min(offset, sge.size);
      const uint32_t taken = std::min(size, sge.size - skipped);
      batch.add({sge.data + skipped, taken});
      offset -= skipped;
      size -= taken;
    }
  }
  batch.end();
  return true;
}

void Sender::advance(const Batch& batch, size_t sent) {
  partial_sent_ = 0;
  for (const Batch::Frame& frame : batch.frames()) {
    if (sent < frame.size) {
      partial_sent_ = static_cast<uint32_t>(sent);
      partial_payload_ = frame.payload;
      return;
    }
    sent -= frame.size;
    offset_ += frame.payload;
    if (offset_ == messages_.front().header.size) {
      finish_message();
    }
  }
}

void Sender::finish_message() {
  const Message& message = messages_.front();
  if (message.header.operation == Operation::read_response) {
    --responses_;
  } else if (message.source == Source::copy) {
    copies_.pop(message.header.size);
    ++sent_;
  } else if (message.source == Source::sges) {
    sges_.pop(message.extent);
    ++sent_;
  }
  messages_.pop();
  offset_ = 0;
}

void Sender::terminate(int socket, const Terminate& terminate) {
  if (partial_sent_ == 0) {
    Batch batch(options_.crc);
    batch.begin({.operation = Operation::terminate,
                 .size = static_cast<uint32_t>(terminate.bytes().size()),
                 .msn = 1});
    batch.add(terminate.bytes());
    batch.end();
    batch.send(socket, 0);
  }
}

std::optional<uint32_t> Sender::take_completion() {
  while (work_.head() != sent_) {
    const Work& work = work_.front();
    if (work.message.header.operation == Operation::read_request) {
      if (filled_sinks_ == 0) {
        break;
      }
      --filled_sinks_;
    }
    const bool signalled = work.signalled;
    const uint32_t id = work.id;
    work_.pop();
    if (signalled) {
      return id;
    }
  }
  return std::nullopt;
}

}  // namespace rdmarpc::xprt::fabric::iwarp
