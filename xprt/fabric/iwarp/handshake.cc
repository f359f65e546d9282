#include "xprt/fabric/iwarp/handshake.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "xprt/fabric/iwarp/big_endian.h"

namespace rdmarpc::xprt::fabric::iwarp {
namespace {

constexpr size_t flags_at = 16;
constexpr size_t revision_at = 17;
constexpr size_t length_at = 18;
constexpr size_t fixed_size = 20;
constexpr size_t enhanced_size = 4;
constexpr size_t max_length = 512;

constexpr uint8_t markers_flag = 0x80;
constexpr uint8_t crc_flag = 0x40;
constexpr uint8_t reject_flag = 0x20;
constexpr uint8_t enhanced_flag = 0x10;

// The IRD and ORD words each carry two flags.
constexpr uint16_t high_flag = 0x8000;
constexpr uint16_t low_flag = 0x4000;
constexpr uint16_t depth_mask = 0x3fff;
constexpr uint16_t not_negotiated = depth_mask;

Bytes key_of(StartFrame::Kind kind) {
  const std::string_view key =
      kind == StartFrame::Kind::request ? "MPA ID Req Frame" : "MPA ID Rep Frame";
  return std::as_bytes(std::span(key));
}

uint16_t depth_word(uint16_t depth, bool high, bool low) {
  return static_cast<uint16_t>(depth | (high ? high_flag : 0) | (low ? low_flag : 0));
}

uint16_t answer_depth(uint16_t offered) {
  return offered == not_negotiated ? offered : std::min(offered, max_read_depth);
}

}  // namespace

std::vector<std::byte> StartFrame::encode() const {
  std::vector<std::byte> bytes(fixed_size + (enhanced ? enhanced_size : 0));
  std::ranges::copy(key_of(kind), bytes.begin());
  store(&bytes[flags_at],
        static_cast<uint8_t>((markers ? markers_flag : 0) | (crc ? crc_flag : 0) |
                             (reject ? reject_flag : 0) | (enhanced ? enhanced_flag : 0)));
  store(&bytes[revision_at], revision);
  if (enhanced) {
    store(&bytes[fixed_size],
          depth_word(enhanced->ird, enhanced->peer_to_peer, enhanced->send_rtr));
    store(&bytes[fixed_size + 2],
          depth_word(enhanced->ord, enhanced->write_rtr, enhanced->read_rtr));
  }
  bytes.insert(bytes.end(), private_data.begin(), private_data.end());
  store(&bytes[length_at], static_cast<uint16_t>(bytes.size() - fixed_size));
  return bytes;
}

int StartFrame::send(int socket) const {
  const std::vector<std::byte> bytes = encode();
  const ssize_t sent = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent < 0) {
    return errno;
  }
  return static_cast<size_t>(sent) == bytes.size() ? 0 : ENOBUFS;
}

const char* StartFrame::incompatibility() const {
  if (revision != 1 && revision != 2) {
    return "the peer speaks an unknown MPA revision; set it to revision 1 or 2";
  }
  return markers ? "the peer asks for MPA markers, which are not supported; turn them off there"
                 : nullptr;
}

uint32_t StartFrame::read_depth() const {
  // One Read is all that can be assumed of a peer that does not say. A peer that declines to
  // negotiate leaves our own depth as it is (RFC 6581 section 9.1).
  return enhanced ? std::min(enhanced->ird, max_read_depth) : 1;
}

bool StartFrame::exceeds_our_ird() const {
  return enhanced && enhanced->ord != not_negotiated && enhanced->ord > max_read_depth;
}

StartFrame make_request(uint8_t revision, bool crc, Bytes private_data) {
  StartFrame request{.crc = crc, .revision = revision};
  if (revision >= 2) {
    request.enhanced = {.ird = max_read_depth, .ord = max_read_depth};
  }
  request.private_data.assign(private_data.begin(), private_data.end());
  return request;
}

StartFrame make_reply(const StartFrame& request, bool require_crc, Bytes private_data) {
  StartFrame reply{.kind = StartFrame::Kind::reply,
                   .crc = request.crc || require_crc,
                   .revision = std::clamp<uint8_t>(request.revision, 1, 2)};
  if (const auto& offer = request.enhanced) {
    StartFrame::Enhanced answer{.ird = answer_depth(offer->ord), .ord = answer_depth(offer->ird)};
    if (offer->peer_to_peer) {
      // The answer names exactly one option, so that there is no doubt about what an empty first
      // Send means.
      answer.peer_to_peer = true;
      answer.read_rtr = !offer->write_rtr && offer->read_rtr;
      answer.send_rtr = !offer->write_rtr && !offer->read_rtr && offer->send_rtr;
      answer.write_rtr = !answer.read_rtr && !answer.send_rtr;
      if (answer.read_rtr && answer.ird == 0) {
        answer.ird = 1;
      }
    }
    reply.enhanced = answer;
  }
  reply.private_data.assign(private_data.begin(), private_data.end());
  return reply;
}

StartFrame make_rejection(const StartFrame& request, Bytes private_data) {
  StartFrame reply =
      make_reply(request, false,
                 private_data.first(std::min(private_data.size(), StartFrame::max_private_data)));
  reply.reject = true;
  return reply;
}

size_t StartFrameReader::wanted() const {
  const size_t length = bytes_.size() < fixed_size ? 0 : load<uint16_t>(&bytes_[length_at]);
  return fixed_size + length - bytes_.size();
}

StartFrameReader::Result StartFrameReader::add(Bytes bytes) {
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
  const Bytes key = key_of(frame_.kind);
  if (!std::ranges::equal(key.first(std::min(key.size(), bytes_.size())),
                          Bytes(bytes_).first(std::min(key.size(), bytes_.size())))) {
    return fail("the peer does not speak iWARP (MPA); use the same transport at both ends");
  }
  if (bytes_.size() + wanted() > fixed_size + max_length) {
    return fail("the peer's MPA private data is longer than 512 bytes");
  }
  return wanted() == 0 ? parse() : Result::incomplete;
}

StartFrameReader::Result StartFrameReader::parse() {
  const auto flags = load<uint8_t>(&bytes_[flags_at]);
  frame_.markers = (flags & markers_flag) != 0;
  frame_.crc = (flags & crc_flag) != 0;
  frame_.reject = (flags & reject_flag) != 0;
  frame_.revision = load<uint8_t>(&bytes_[revision_at]);
  Bytes rest = Bytes(bytes_).subspan(fixed_size);
  if (frame_.revision >= 2 && (flags & enhanced_flag) != 0) {
    if (rest.size() >= enhanced_size) {
      const auto ird = load<uint16_t>(&rest[0]);
      const auto ord = load<uint16_t>(&rest[2]);
      frame_.enhanced = {.ird = static_cast<uint16_t>(ird & depth_mask),
                         .ord = static_cast<uint16_t>(ord & depth_mask),
                         .peer_to_peer = (ird & high_flag) != 0,
                         .send_rtr = (ird & low_flag) != 0,
                         .write_rtr = (ord & high_flag) != 0,
                         .read_rtr = (ord & low_flag) != 0};
      rest = rest.subspan(enhanced_size);
    } else if (frame_.kind == StartFrame::Kind::request || !frame_.reject) {
      return fail("the peer's enhanced MPA frame lacks its Read depths");
    }
  }
  frame_.private_data.assign(rest.begin(), rest.end());
  return Result::complete;
}

StartFrameReader::Result StartFrameReader::read(int socket) {
  Result result = Result::incomplete;
  while (result == Result::incomplete) {
    std::array<std::byte, max_length> buffer;
    const ssize_t size = recv(socket, buffer.data(), wanted(), 0);
    if (size > 0) {
      result = add(Bytes(buffer).first(size));
    } else if (size < 0 && errno == EAGAIN) {
      break;
    } else if (size < 0 && errno != ECONNRESET) {
      return fail(errno_text(errno));
    } else if (frame_.kind == StartFrame::Kind::request) {
      return fail("the peer hung up during the MPA handshake");
    } else {
      return fail(
          "the server hung up during the MPA handshake; check that it serves RDMA on this port and "
          "allows this address");
    }
  }
  return result;
}

StartFrameReader::Result StartFrameReader::fail(std::string error) {
  error_ = std::move(error);
  return Result::failed;
}

}  // namespace rdmarpc::xprt::fabric::iwarp
