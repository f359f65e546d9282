#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "rdmarpc/xdr.h"

namespace rdmarpc::fuzz {

using Buffer = std::vector<std::byte>;

// Each target defines these two.
void run(Bytes input);
std::vector<Buffer> seeds();

/// Fails the run.
inline void require(bool holds, const char* what) {
  if (!holds) {
    std::fprintf(stderr, "it does not hold that %s\n", what);
    std::abort();
  }
}

/// What `encode(xdr::Encoder&)` writes.
template <class Encode>
Buffer written(Encode encode) {
  xdr::Encoder counter({});
  encode(counter);
  Buffer bytes(counter.size());
  xdr::Encoder encoder(bytes);
  encode(encoder);
  require(encoder.ok(), "a value can be encoded");
  return bytes;
}

template <class... T>
Buffer encoded(const T&... values) {
  return written([&](xdr::Encoder& encoder) { encoder(values...); });
}

inline Buffer octets(std::initializer_list<size_t> values) {
  Buffer bytes;
  for (const size_t value : values) {
    bytes.push_back(static_cast<std::byte>(value));
  }
  return bytes;
}

inline Buffer operator+(Buffer left, const Buffer& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

}  // namespace rdmarpc::fuzz
