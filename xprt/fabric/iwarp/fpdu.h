// After the handshake, a stream carries MPA frames (RFC 5044) around DDP segments (RFC 5041) of
// RDMAP messages (RFC 5040). This file has their formats, and does no I/O.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "rdmarpc/xdr.h"

namespace rdmarpc::xprt::fabric::iwarp {

enum class Operation : uint8_t {
  write,
  read_request,
  read_response,
  send,
  send_invalidate,
  send_solicited,
  send_solicited_invalidate,
  terminate,
};

constexpr bool is_tagged(Operation operation) {
  return operation == Operation::write || operation == Operation::read_response;
}

/// Header sizes count MPA's length field too, which makes them multiples of 4.
constexpr size_t tagged_header_size = 16;
constexpr size_t untagged_header_size = 20;
constexpr size_t crc_size = 4;
/// We send the largest multiple of 4 that fits RFC 5044's 64768-byte ULPDU.
constexpr uint32_t max_fpdu_payload = 64748;

constexpr size_t header_size(Operation operation) {
  return is_tagged(operation) ? tagged_header_size : untagged_header_size;
}
constexpr size_t padding_size(size_t payload) { return -payload % 4; }
constexpr size_t trailer_size(size_t payload) { return padding_size(payload) + crc_size; }

/// A Fault says why a stream is terminated: four bits of layer, four of error type, and the error
/// code.
enum class Fault : uint16_t {
  source_stag = 0x0100,
  source_bounds = 0x0101,
  access_rights = 0x0102,
  cannot_invalidate = 0x0109,
  rdmap_version = 0x0205,
  unexpected_opcode = 0x0206,
  malformed = 0x02ff,
  sink_stag = 0x1100,
  sink_bounds = 0x1101,
  tagged_version = 0x1104,
  queue_number = 0x1201,
  no_buffer = 0x1202,
  sequence_number = 0x1203,
  message_offset = 0x1204,
  too_long = 0x1205,
  untagged_version = 0x1206,
  crc = 0x2002,
  insufficient_ird = 0x2006,
  no_matching_rtr = 0x2007,
};

std::string describe(Fault fault);

struct Header {
  Operation operation = Operation::send;
  bool last = true;
  /// The size is that of the payload alone.
  uint32_t size = 0;
  /// A tagged message names its sink here, and a Send the STag to invalidate.
  uint32_t stag = 0;
  /// Only untagged messages have a sequence number.
  uint32_t msn = 0;
  /// The offset is within the sink if the message is tagged, and otherwise within the message.
  uint64_t offset = 0;
};

/// Writes header_size() bytes.
void encode(const Header& header, std::byte* out);

/// Returns the header's size, as far as its first bytes tell. The caller asks again once it has
/// that many.
size_t header_size(Bytes start);
/// Takes as many bytes as header_size() asks for, and checks all that needs no state.
std::optional<Fault> decode(Bytes bytes, Header& header);

struct ReadRequest {
  static constexpr size_t encoded_size = 28;

  uint32_t sink_stag = 0;
  uint64_t sink_offset = 0;
  uint32_t size = 0;
  uint32_t source_stag = 0;
  uint64_t source_offset = 0;

  std::array<std::byte, encoded_size> encode() const;
  static ReadRequest decode(std::span<const std::byte, encoded_size> bytes);
};

/// A Terminate message tells the peer why the stream ends.
class Terminate {
 public:
  /// Quotes the offending header and Read Request, where there are any.
  explicit Terminate(Fault fault, Bytes header = {}, Bytes read_request = {});

  Fault fault() const;
  Bytes bytes() const { return Bytes(bytes_).first(size_); }

  /// Puts the payload of a peer's Terminate into words.
  static std::string describe(Bytes payload);

 private:
  std::array<std::byte, 4 + untagged_header_size + ReadRequest::encoded_size> bytes_{};
  uint8_t size_ = 4;
};

class Crc32c {
 public:
  void add(Bytes bytes);
  /// The bytes are in wire order.
  std::array<std::byte, crc_size> bytes() const;

 private:
  uint32_t state_ = ~uint32_t{0};
};

}  // namespace rdmarpc::xprt::fabric::iwarp
