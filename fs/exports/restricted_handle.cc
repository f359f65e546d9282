#include "fs/exports/restricted_handle.h"

#include <sodium.h>

namespace rdmarpc::fs {
namespace {

constexpr std::byte restricted_bit{0x80};
constexpr uint32_t masked_size = 12;

}  // namespace

bool is_restricted(const Handle& handle) {
  return handle.size > masked_size && (handle.data[0] & restricted_bit) == restricted_bit;
}

std::optional<uint64_t> export_id_of_any(Handle handle) {
  handle.data[0] &= ~restricted_bit;
  return export_id_of(handle);
}

Handle counterpart_of(Handle handle, const Key& key) {
  const std::byte first = handle.data[0];
  const uint32_t body_size = handle.size - masked_size;
  // With the bit set, the input differs from that for an export's SipHash key.
  handle.data[0] |= restricted_bit;
  std::array<unsigned char, 16> mask{};
  crypto_generichash(mask.data(), mask.size(),
                     reinterpret_cast<const unsigned char*>(handle.data.data()), body_size,
                     key.secret.data(), key.secret.size());
  for (uint32_t i = 0; i < masked_size; ++i) {
    handle.data[body_size + i] ^= std::byte{mask[i]};
  }
  handle.data[0] = first ^ restricted_bit;
  return handle;
}

}  // namespace rdmarpc::fs
