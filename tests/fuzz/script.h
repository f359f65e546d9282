#pragma once

#include <algorithm>

#include "rdmarpc/xdr.h"

namespace rdmarpc::fuzz {

/// Reads an input as a series of choices. Past its end all are 0.
class Script {
 public:
  explicit Script(Bytes input) : rest_(input) {}

  bool empty() const { return rest_.empty(); }

  Bytes bytes(size_t size) {
    const Bytes taken = rest_.first(std::min(size, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  /// A big-endian number of `size` bytes.
  uint32_t number(size_t size) {
    uint32_t value = 0;
    for (const std::byte byte : bytes(size)) {
      value = value << 8 | std::to_integer<uint32_t>(byte);
    }
    return value;
  }

  uint32_t below(uint32_t limit) { return number(1) % limit; }

 private:
  Bytes rest_;
};

}  // namespace rdmarpc::fuzz
