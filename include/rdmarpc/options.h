#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace rdmarpc {

/// Limits and tuning of connections, for servers and clients alike.
struct TransportOptions {
  /// The most data in one call or reply, 4 KiB to 64 MiB. A message may be 4 KiB longer.
  size_t max_payload = size_t{1} << 20;
  /// The most calls in flight on a connection, 1 to 4096.
  uint32_t credits = 128;
  /// The same for calls from server to client, 1 to 64.
  uint32_t backchannel_credits = 2;

  /// Inline thresholds to offer (RFC 8797): multiples of 1 KiB, up to 256 KiB.
  uint32_t inline_send = 4096;
  uint32_t inline_receive = 4096;
  /// Work requests in a send queue, 2 to 16384. The device may grant fewer.
  uint32_t send_queue_depth = 256;
  /// The most chunks in a Read list or a Write list, 2 to 64, and segments in a chunk, 1 to 1024.
  uint32_t max_chunks = 8;
  uint32_t max_segments = 64;
  /// Offer remote invalidation where the fabric can do it safely.
  bool remote_invalidation = true;

  /// From the first packet to an established connection.
  std::chrono::milliseconds handshake_timeout{10'000};
  /// How long a Send, a Read or a half-received message may make no progress.
  std::chrono::milliseconds stall_timeout{30'000};
  /// A server closes a connection that has carried no call for this long. 0: never.
  std::chrono::milliseconds idle_timeout{360'000};
  /// How long a thread polls after work before it sleeps. 0: never spin.
  std::chrono::microseconds spin{50};

  /// The IP type-of-service byte, which selects the traffic class on RoCE.
  std::optional<uint8_t> type_of_service;
  /// InfiniBand and RoCE wait 4.096 us * 2^ack_timeout for an acknowledgement, 1 to 31.
  std::optional<uint8_t> ack_timeout;
  /// Shard n uses entry n of this list, wrapping round. Empty: all of the device's vectors.
  std::vector<unsigned> completion_vectors;

  /// Whether this end of rdma+tcp requires CRC32c, which is used if either does. Absent: a client
  /// does, except on loopback, and a server does not.
  std::optional<bool> crc;
  /// The MPA revision that an rdma+tcp client speaks, 1 or 2. A server takes both.
  uint8_t mpa_revision = 2;

  /// A client on tcp:// or rdma+tcp:// connects from a port below 1024 if the process may and one
  /// is free, unless its source address names a port. Servers take that as a sign of root.
  bool reserved_port = false;

  /// Let a device reorder its accesses to memory, which many machines need for a NIC's full rate.
  bool relaxed_ordering = true;
  /// Keep registered memory, and a server's threads, on the NUMA nodes of its RDMA devices.
  bool numa_placement = true;
  /// On a device that has memory windows, a client copies Bulk arguments into buffers that stay
  /// registered. Otherwise it registers the memory of each chunk for the length of its call.
  bool memory_windows = true;
};

}  // namespace rdmarpc
