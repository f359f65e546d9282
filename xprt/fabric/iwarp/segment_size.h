// With CRC, FPDUs are fitted to TCP's segments. Many can then share a send only if the segments'
// size is a multiple of 4, which on loopback it is not.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cstdint>

namespace rdmarpc::xprt::fabric::iwarp {

/// Our client asks for segments of this size, of which two fill a buffer of the kernel's.
constexpr uint32_t crc_segment = 32'600;

struct SegmentSize {
  uint32_t mss = 0;
  bool stays_aligned = true;
};

inline SegmentSize segment_size_of(int socket) {
  constexpr uint32_t timestamp_option_size = 12;
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  // Segments are small while the peer's window is small, so the advertised MSS is the better guide.
  const uint32_t mss = info.tcpi_snd_mss;
  const bool is_ours = mss == crc_segment || mss == crc_segment - timestamp_option_size;
  return {mss, is_ours || (mss | info.tcpi_advmss) % 4 == 0};
}

}  // namespace rdmarpc::xprt::fabric::iwarp
