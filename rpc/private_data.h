// RPC-over-RDMA peers exchange this private data while they connect (RFC 8797).
#pragma once

#include <array>

#include "rdmarpc/xdr.h"

namespace rdmarpc::rpc {

inline constexpr uint32_t min_inline_threshold = 1024;
inline constexpr uint32_t max_inline_threshold = 256 * 1024;

/// The defaults are those of a peer that sends none.
struct PrivateData {
  bool remote_invalidation = false;
  uint32_t send_size = min_inline_threshold;
  uint32_t receive_size = min_inline_threshold;

  bool operator==(const PrivateData&) const = default;
};

/// The sizes are multiples of 1 KiB, within the two limits above.
std::array<std::byte, 8> encode_private_data(const PrivateData& data);

/// Looks at every offset, since a fabric may put bytes of its own in front.
PrivateData find_private_data(Bytes bytes);

}  // namespace rdmarpc::rpc
