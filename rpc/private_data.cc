#include "rpc/private_data.h"

namespace rdmarpc::rpc {
namespace {

constexpr uint32_t format_identifier = 0xf6ab0e18;
constexpr uint32_t format_version = 1;
constexpr uint32_t remote_invalidation_flag = 0x01;

uint32_t encode_size(uint32_t size) { return size / 1024 - 1; }
uint32_t decode_size(uint32_t code) { return ((code & 0xff) + 1) * 1024; }

}  // namespace

std::array<std::byte, 8> encode_private_data(const PrivateData& data) {
  const uint32_t flags = data.remote_invalidation ? remote_invalidation_flag : 0;
  std::array<std::byte, 8> bytes{};
  xdr::Encoder encoder(bytes);
  encoder(format_identifier, format_version << 24 | flags << 16 | encode_size(data.send_size) << 8 |
                                 encode_size(data.receive_size));
  return bytes;
}

PrivateData find_private_data(Bytes bytes) {
  uint32_t identifier = 0;
  uint32_t fields = 0;
  for (; xdr::Decoder(bytes)(identifier, fields); bytes = bytes.subspan(1)) {
    if (identifier == format_identifier && fields >> 24 == format_version) {
      return {(fields >> 16 & remote_invalidation_flag) != 0, decode_size(fields >> 8),
              decode_size(fields)};
    }
  }
  return {};
}

}  // namespace rdmarpc::rpc
