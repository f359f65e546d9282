#pragma once

#include <cstdint>
#include <string>

namespace rdmarpc::xprt {

/// What a transport tells an operator about one connection. What it does not have stays 0.
struct TransportReport {
  std::string device;
  unsigned device_port = 0;

  uint32_t send_threshold = 0;
  uint32_t receive_threshold = 0;
  bool remote_invalidation = false;
  uint32_t credits = 0;
  uint32_t max_credits = 0;

  uint32_t send_queue_depth = 0;
  uint32_t send_queue_used = 0;
  uint32_t receive_queue_depth = 0;
  uint32_t receives_posted = 0;
  /// Chains that wait for send slots, or records that wait for the socket.
  uint32_t waiting_to_send = 0;
};

}  // namespace rdmarpc::xprt
