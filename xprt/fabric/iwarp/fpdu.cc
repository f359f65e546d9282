#include "xprt/fabric/iwarp/fpdu.h"

#include <fmt/core.h>
#include <isa-l/crc.h>

#include <algorithm>

#include "xprt/fabric/iwarp/big_endian.h"

namespace rdmarpc::xprt::fabric::iwarp {
namespace {

constexpr size_t length_size = 2;
// The length and the two control bytes end here.
constexpr size_t control_end = 4;

constexpr uint16_t tagged_flag = 0x8000;
constexpr uint16_t last_flag = 0x4000;
constexpr uint16_t ddp_version_mask = 0x0300;
constexpr uint16_t ddp_version = 0x0100;
constexpr uint16_t rdmap_version_mask = 0x00c0;
constexpr uint16_t rdmap_version = 0x0040;
constexpr uint16_t opcode_mask = 0x000f;

constexpr std::byte quotes_length_and_header{0xc0};
constexpr std::byte quotes_read_request{0x20};

uint32_t queue_of(Operation operation) {
  if (operation == Operation::read_request) {
    return 1;
  }
  return operation == Operation::terminate ? 2 : 0;
}

const char* name_of(Fault fault) {
  switch (fault) {
    case Fault::source_stag:
      return "a Read of an invalid STag";
    case Fault::source_bounds:
      return "a Read out of bounds";
    case Fault::access_rights:
      return "an access that the STag does not permit";
    case Fault::cannot_invalidate:
      return "an STag that cannot be invalidated";
    case Fault::rdmap_version:
      return "an unknown RDMAP version";
    case Fault::unexpected_opcode:
      return "an unexpected opcode";
    case Fault::malformed:
      return "a malformed message";
    case Fault::sink_stag:
      return "data for an invalid STag";
    case Fault::sink_bounds:
      return "data out of bounds";
    case Fault::tagged_version:
    case Fault::untagged_version:
      return "an unknown DDP version";
    case Fault::queue_number:
      return "an invalid queue number";
    case Fault::no_buffer:
      return "a message with no buffer posted for it";
    case Fault::sequence_number:
      return "a message out of sequence";
    case Fault::message_offset:
      return "an invalid message offset";
    case Fault::too_long:
      return "a message too long for its buffer";
    case Fault::crc:
      return "a CRC mismatch";
    case Fault::insufficient_ird:
      return "a Read depth beyond what was offered";
    case Fault::no_matching_rtr:
      return "no matching ready-to-receive option";
  }
  return nullptr;
}

}  // namespace

std::string describe(Fault fault) {
  const auto value = static_cast<unsigned>(fault);
  const char* const name = name_of(fault);
  return fmt::format("{} (layer {}, type {}, code {})", name != nullptr ? name : "an error",
                     value >> 12, value >> 8 & 0xf, value & 0xff);
}

void encode(const Header& header, std::byte* out) {
  const bool tagged = is_tagged(header.operation);
  store(out, static_cast<uint16_t>(header_size(header.operation) - length_size + header.size));
  store(out + 2,
        static_cast<uint16_t>((tagged ? tagged_flag : 0) | (header.last ? last_flag : 0) |
                              ddp_version | rdmap_version | static_cast<int>(header.operation)));
  store(out + 4, header.stag);
  if (tagged) {
    store(out + 8, header.offset);
  } else {
    store(out + 8, queue_of(header.operation));
    store(out + 12, header.msn);
    store(out + 16, static_cast<uint32_t>(header.offset));
  }
}

size_t header_size(Bytes start) {
  if (start.size() < control_end) {
    return control_end;
  }
  const size_t size =
      (load<uint16_t>(&start[2]) & tagged_flag) != 0 ? tagged_header_size : untagged_header_size;
  // If the FPDU is too short for its header, the rest of the header may never arrive.
  return length_size + load<uint16_t>(&start[0]) < size ? control_end : size;
}

std::optional<Fault> decode(Bytes bytes, Header& header) {
  if (bytes.size() == control_end) {
    return Fault::malformed;
  }
  const auto control = load<uint16_t>(&bytes[2]);
  const bool tagged = (control & tagged_flag) != 0;
  if ((control & ddp_version_mask) != ddp_version) {
    return tagged ? Fault::tagged_version : Fault::untagged_version;
  }
  if ((control & rdmap_version_mask) != rdmap_version) {
    return Fault::rdmap_version;
  }
  header.operation = static_cast<Operation>(control & opcode_mask);
  if (header.operation > Operation::terminate || is_tagged(header.operation) != tagged) {
    return Fault::unexpected_opcode;
  }
  header.last = (control & last_flag) != 0;
  header.size = static_cast<uint32_t>(length_size + load<uint16_t>(&bytes[0]) - bytes.size());
  header.stag = load<uint32_t>(&bytes[4]);
  header.msn = tagged ? 0 : load<uint32_t>(&bytes[12]);
  header.offset = tagged ? load<uint64_t>(&bytes[8]) : load<uint32_t>(&bytes[16]);
  if (!tagged && load<uint32_t>(&bytes[8]) != queue_of(header.operation)) {
    return Fault::queue_number;
  }
  return std::nullopt;
}

std::array<std::byte, ReadRequest::encoded_size> ReadRequest::encode() const {
  std::array<std::byte, encoded_size> bytes{};
  store(&bytes[0], sink_stag);
  store(&bytes[4], sink_offset);
  store(&bytes[12], size);
  store(&bytes[16], source_stag);
  store(&bytes[20], source_offset);
  return bytes;
}

ReadRequest ReadRequest::decode(std::span<const std::byte, encoded_size> bytes) {
  return {load<uint32_t>(&bytes[0]), load<uint64_t>(&bytes[4]), load<uint32_t>(&bytes[12]),
          load<uint32_t>(&bytes[16]), load<uint64_t>(&bytes[20])};
}

Terminate::Terminate(Fault fault, Bytes header, Bytes read_request) {
  store(bytes_.data(), static_cast<uint16_t>(fault));
  if (header.size() >= tagged_header_size) {
    bytes_[2] =
        quotes_length_and_header | (read_request.empty() ? std::byte{} : quotes_read_request);
    std::byte* const rest = std::ranges::copy(header, &bytes_[size_]).out;
    size_ = static_cast<uint8_t>(std::ranges::copy(read_request, rest).out - bytes_.data());
  }
}

Fault Terminate::fault() const { return Fault{load<uint16_t>(bytes_.data())}; }

std::string Terminate::describe(Bytes payload) {
  if (payload.size() < sizeof(Fault)) {
    return "no reason";
  }
  const auto value = load<uint16_t>(payload.data());
  // Linux's siw swaps the layer and the type on little-endian hosts.
  const Fault swapped{
      static_cast<uint16_t>((value << 4 & 0xf000) | (value >> 4 & 0x0f00) | (value & 0xff))};
  const bool from_siw = name_of(Fault{value}) == nullptr && name_of(swapped) != nullptr;
  return iwarp::describe(from_siw ? swapped : Fault{value});
}

void Crc32c::add(Bytes bytes) {
  // ISA-L only reads the buffer.
  state_ = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data())),
                       static_cast<int>(bytes.size()), state_);
}

std::array<std::byte, crc_size> Crc32c::bytes() const {
  std::array<std::byte, crc_size> bytes{};
  store(bytes.data(), boost::endian::endian_reverse(~state_));
  return bytes;
}

}  // namespace rdmarpc::xprt::fabric::iwarp
