#include "xprt/fabric/iwarp/receiver.h"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>

namespace rdmarpc::xprt::fabric::iwarp {
namespace {

// From this size on, a system call for an FPDU costs less than copying it.
constexpr size_t bulk_payload = size_t{16} << 10;
// A read goes this far past the payload that has a known place.
constexpr size_t bulk_lookahead = 512;
constexpr size_t lookahead = size_t{64} << 10;

}  // namespace

/// A Plan says where the next bytes of the stream are to go. Each byte has its place in the scratch
/// buffer, at its distance from the first, except that some stretches are diverted to where payload
/// belongs.
class Receiver::Plan {
 public:
  struct Diversion {
    size_t at;
    std::byte* target;
    size_t size;
  };

  explicit Plan(std::byte* scratch) : scratch_(scratch) {}

  size_t size() const { return size_; }
  bool has_room() const { return diversion_count_ < diversions_.size(); }
  std::span<const Diversion> diversions() const {
    return std::span(diversions_).first(diversion_count_);
  }

  /// Each diversion is followed by one keep().
  void divert(std::span<std::byte> target) {
    diversions_[diversion_count_++] = {size_, target.data(), target.size()};
    add(target.data(), target.size());
  }
  void keep(size_t size) { add(scratch_ + size_, size); }

  ssize_t receive(int socket) {
    if (piece_count_ == 1) {
      return recv(socket, scratch_, size_, 0);
    }
    msghdr message{.msg_iov = pieces_.data(), .msg_iovlen = piece_count_};
    return recvmsg(socket, &message, 0);
  }

 private:
  static constexpr size_t max_diversions = 16;

  void add(std::byte* data, size_t size) {
    pieces_[piece_count_++] = {data, size};
    size_ += size;
  }

  std::byte* scratch_;
  size_t size_ = 0;
  size_t diversion_count_ = 0;
  size_t piece_count_ = 0;
  std::array<Diversion, max_diversions> diversions_;
  std::array<iovec, 2 * max_diversions> pieces_;
};

void Receiver::configure(bool crc, bool send_rtr) {
  crc_on_ = crc;
  send_rtr_ = send_rtr;
}

std::optional<Receiver::Received> Receiver::take_received() {
  if (receives_.head() == filled_) {
    return std::nullopt;
  }
  const Received received{receives_.front().id, receives_.front().sge.size};
  receives_.pop();
  return received;
}

bool Receiver::in_mid_message() const {
  return phase_ != Phase::header || collected_ != 0 || open_send_ || open_write_ ||
         response_offset_ != 0;
}

Receiver::Result Receiver::read(int socket, std::span<std::byte> scratch) {
  check_region();
  Plan next(scratch.data());
  plan(next, scratch.size());
  const ssize_t size = next.receive(socket);
  const bool full = size == static_cast<ssize_t>(next.size());
  if (full && next.diversions().empty()) {
    // FPDUs count as small until a header says otherwise.
    bulk_ = false;
  }
  if (size > 0) {
    follow(next, scratch.first(size));
  }
  return {size, full};
}

// The plan guesses that a Read Response goes on in FPDUs of the same size. A wrong guess does no
// harm: it overwrites only the part of the sink that must yet be filled before the Read can
// complete. There is no such part in a RemoteRegion, since a Write does not say how long it is.
void Receiver::plan(Plan& plan, size_t limit) {
  size_t trailer = 0;
  if (phase_ == Phase::payload) {
    plan.divert(target_);
    trailer = trailer_size(header_.size);
    if (header_.operation == Operation::read_response && !header_.last &&
        header_.size >= bulk_payload) {
      auto rest = sender_.sink()->memory.subspan(response_offset_ + header_.size);
      while (!rest.empty() && plan.has_room() &&
             plan.size() + header_.size + 2 * bulk_lookahead <= limit) {
        const size_t size = std::min<size_t>(rest.size(), header_.size);
        plan.keep(trailer + tagged_header_size);
        plan.divert(rest.first(size));
        rest = rest.subspan(size);
        trailer = trailer_size(size);
      }
    }
  }
  plan.keep(std::min(trailer + (bulk_ ? bulk_lookahead : lookahead), limit - plan.size()));
}

void Receiver::follow(const Plan& plan, std::span<std::byte> stream) {
  size_t done = 0;
  bool as_planned = true;
  for (const Plan::Diversion& diversion : plan.diversions()) {
    if (diversion.at >= stream.size()) {
      break;
    }
    const size_t size = std::min(diversion.size, stream.size() - diversion.at);
    if (as_planned) {
      consume(stream.subspan(done, diversion.at - done));
      done = diversion.at;
      // The size must match too, or payload taken for a header would overwrite the next diversion.
      as_planned = phase_ == Phase::payload && target_.data() == diversion.target &&
                   target_.size() == diversion.size;
    }
    if (as_planned) {
      placed(size);
      done += size;
    } else {
      std::memcpy(&stream[diversion.at], diversion.target, size);
    }
  }
  consume(stream.subspan(done));
}

void Receiver::check_region() {
  if (phase_ == Phase::payload && header_.operation == Operation::write &&
      keys_.find(header_.stag) == nullptr) {
    stop(Fault::sink_stag);
  }
}

void Receiver::consume(Bytes bytes) {
  check_region();
  while (!bytes.empty()) {
    switch (phase_) {
      case Phase::header:
        take_header(bytes);
        break;
      case Phase::payload:
        take_payload(bytes);
        break;
      case Phase::trailer:
        take_trailer(bytes);
        break;
      case Phase::stopped:
        return;
    }
  }
}

// Returns whether `buffer` now holds `size` bytes.
bool Receiver::collect(Bytes& bytes, std::byte* buffer, size_t size) {
  const size_t taken = std::min(bytes.size(), size - collected_);
  std::memcpy(buffer + collected_, bytes.data(), taken);
  bytes = bytes.subspan(taken);
  collected_ = static_cast<uint8_t>(collected_ + taken);
  return collected_ == size;
}

void Receiver::take_header(Bytes& bytes) {
  const auto held = [this] { return Bytes(header_bytes_).first(collected_); };
  for (size_t size = header_size(held()); collected_ < size; size = header_size(held())) {
    if (!collect(bytes, header_bytes_.data(), size)) {
      return;
    }
  }
  target_ = {};
  std::optional<Fault> fault = decode(held(), header_);
  if (!fault) {
    fault = begin_fpdu();
  }
  if (fault) {
    stop(*fault);
    return;
  }
  if (crc_on_) {
    crc_ = {};
    crc_.add(held());
  }
  collected_ = 0;
  bulk_ = bulk_ || header_.size >= bulk_payload;
  phase_ = header_.size == 0 ? Phase::trailer : Phase::payload;
}

void Receiver::take_payload(Bytes& bytes) {
  const size_t size = std::min(bytes.size(), target_.size());
  std::memcpy(target_.data(), bytes.data(), size);
  bytes = bytes.subspan(size);
  placed(size);
}

void Receiver::placed(size_t size) {
  if (crc_on_) {
    crc_.add(target_.first(size));
  }
  target_ = target_.subspan(size);
  if (target_.empty()) {
    phase_ = Phase::trailer;
  }
}

void Receiver::take_trailer(Bytes& bytes) {
  if (!collect(bytes, trailer_.data(), trailer_size(header_.size))) {
    return;
  }
  collected_ = 0;
  phase_ = Phase::header;
  if (crc_on_) {
    const size_t padding = padding_size(header_.size);
    crc_.add(Bytes(trailer_).first(padding));
    if (!std::ranges::equal(crc_.bytes(), Bytes(trailer_).subspan(padding, crc_size))) {
      stop(Fault::crc);
      return;
    }
  }
  if (const std::optional<Fault> fault = end_fpdu()) {
    stop(*fault, header_.operation == Operation::read_request ? read_request_bytes() : Bytes{});
  }
  heard_ = true;
  send_rtr_ = false;
}

std::optional<Fault> Receiver::begin_fpdu() {
  switch (header_.operation) {
    case Operation::write:
      return begin_write();
    case Operation::read_response:
      return begin_read_response();
    case Operation::read_request:
    case Operation::terminate:
      return begin_control();
    default:
      return begin_send();
  }
}

std::optional<Fault> Receiver::begin_write() {
  if (header_.size == 0) {
    // The STag and offset of an empty message are not to be checked (RFC 5041 section 5.2).
    return std::nullopt;
  }
  const Keys::Exposure* const region = keys_.find(header_.stag);
  if (region == nullptr || region->invalidated) {
    return Fault::sink_stag;
  }
  if (region->access != RemoteRegion::Access::remote_write) {
    return Fault::access_rights;
  }
  if (!region->holds(header_.offset, header_.size)) {
    return Fault::sink_bounds;
  }
  target_ = region->memory.subspan(header_.offset, header_.size);
  return std::nullopt;
}

// A sink is filled front to back and to its end, so a Read never completes with old bytes in it.
std::optional<Fault> Receiver::begin_read_response() {
  const Sender::Sink* const sink = sender_.sink();
  if (sink == nullptr) {
    return Fault::unexpected_opcode;
  }
  if (header_.size != 0 && header_.stag != sink->stag) {
    return Fault::sink_stag;
  }
  const size_t left = sink->memory.size() - response_offset_;
  if ((header_.size != 0 && header_.offset != response_offset_) || header_.size > left ||
      (header_.last && header_.size != left)) {
    return Fault::sink_bounds;
  }
  target_ = sink->memory.subspan(response_offset_, header_.size);
  return std::nullopt;
}

std::optional<Fault> Receiver::begin_send() {
  if (header_.msn != send_msn_) {
    return Fault::sequence_number;
  }
  if (header_.offset != send_offset_) {
    return Fault::message_offset;
  }
  if (open_send_ && open_send_ != header_.operation) {
    return Fault::unexpected_opcode;
  }
  send_rtr_ = send_rtr_ && header_.last && header_.size == 0;
  if (send_rtr_) {
    return std::nullopt;
  }
  if (filled_ == receives_.tail()) {
    return Fault::no_buffer;
  }
  const Sge& buffer = receives_[filled_].sge;
  if (header_.size > buffer.size - send_offset_) {
    return Fault::too_long;
  }
  target_ = {buffer.data + send_offset_, header_.size};
  return std::nullopt;
}

std::optional<Fault> Receiver::begin_control() {
  if (header_.operation == Operation::read_request) {
    if (header_.msn != read_msn_) {
      return Fault::sequence_number;
    }
    if (header_.offset != 0) {
      return Fault::message_offset;
    }
    if (header_.size != ReadRequest::encoded_size || !header_.last) {
      return Fault::malformed;
    }
  } else if (header_.size > control_.size()) {
    return Fault::too_long;
  }
  target_ = std::span(control_).first(header_.size);
  return std::nullopt;
}

std::optional<Fault> Receiver::end_fpdu() {
  switch (header_.operation) {
    case Operation::write:
      open_write_ = !header_.last;
      return std::nullopt;
    case Operation::read_response:
      response_offset_ += header_.size;
      if (header_.last) {
        response_offset_ = 0;
        sender_.sink_filled();
      }
      return std::nullopt;
    case Operation::read_request:
      return end_read_request();
    case Operation::terminate:
      peer_terminated_ = Terminate::describe(Bytes(control_).first(header_.size));
      phase_ = Phase::stopped;
      return std::nullopt;
    default:
      return end_send();
  }
}

std::optional<Fault> Receiver::end_send() {
  send_offset_ += header_.size;
  if (!header_.last) {
    open_send_ = header_.operation;
    return std::nullopt;
  }
  if (header_.operation == Operation::send_invalidate ||
      header_.operation == Operation::send_solicited_invalidate) {
    Keys::Exposure* const region = keys_.find(header_.stag);
    if (region == nullptr) {
      return Fault::cannot_invalidate;
    }
    region->invalidated = true;
  }
  if (!send_rtr_) {
    receives_[filled_++].sge.size = send_offset_;
  }
  open_send_.reset();
  send_offset_ = 0;
  ++send_msn_;
  return std::nullopt;
}

std::optional<Fault> Receiver::end_read_request() {
  const auto request = ReadRequest::decode(read_request_bytes().first<ReadRequest::encoded_size>());
  // The source of an empty Read is not to be checked (RFC 5040 section 5.2.1).
  if (request.size != 0) {
    const Keys::Exposure* const region = keys_.find(request.source_stag);
    if (region == nullptr || region->invalidated) {
      return Fault::source_stag;
    }
    if (region->access != RemoteRegion::Access::remote_read) {
      return Fault::access_rights;
    }
    if (!region->holds(request.source_offset, request.size)) {
      return Fault::source_bounds;
    }
  }
  ++read_msn_;
  return sender_.respond(request) ? std::nullopt : std::optional(Fault::no_buffer);
}

void Receiver::stop(Fault fault, Bytes read_request) {
  // A header is no evidence if its CRC is wrong, or if it is too short to be one.
  const Bytes header =
      Bytes(header_bytes_).first(fault == Fault::crc ? 0 : header_size(header_bytes_));
  violation_.emplace(fault, header, read_request);
  phase_ = Phase::stopped;
}

}  // namespace rdmarpc::xprt::fabric::iwarp
