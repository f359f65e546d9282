// What a fuzzer needs to play an iWARP peer.
#pragma once

#include <sys/socket.h>

#include "base/fd.h"
#include "tests/fuzz/fuzz.h"
#include "xprt/fabric/iwarp/fpdu.h"

namespace rdmarpc::fuzz {

struct SocketPair {
  SocketPair() {
    int fds[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0, "sockets can be made");
    near.reset(fds[0]);
    far.reset(fds[1]);
  }

  Fd near;
  Fd far;
};

inline void append_fpdu(Buffer& stream, xprt::fabric::iwarp::Header header, Bytes payload) {
  using namespace xprt::fabric::iwarp;
  header.size = static_cast<uint32_t>(payload.size());
  const size_t start = stream.size();
  stream.resize(start + header_size(header.operation));
  encode(header, &stream[start]);
  stream.insert(stream.end(), payload.begin(), payload.end());
  stream.resize(stream.size() + padding_size(header.size));
  Crc32c crc;
  crc.add(Bytes(stream).subspan(start));
  const auto sum = crc.bytes();
  stream.insert(stream.end(), sum.begin(), sum.end());
}

}  // namespace rdmarpc::fuzz
