// XDR carries no types, so the bytes of a float or a negative number decode as anything of their
// size. A Fingerprint is a checksum of the values encoded and of their types. Not part of the API.
#pragma once

#include <cstdint>

namespace rdmarpc::detail {

class Fingerprint {
 public:
  /// These are the kinds of value that the checksum covers. Non-negative 32-bit integers are left
  /// out. Each constant is an arbitrary odd multiplier.
  enum class Meaning : uint64_t {
    hyper = 0x9e3779b97f4a7c15,
    negative = 0xc2b2ae3d27d4eb4f,
    floating = 0x165667b19e3779f9,
    length = 0xd6e8feb86659fd93,
  };

  /// Zero adds nothing, since it means the same in every type.
  void add(Meaning meaning, uint64_t bits) {
    sum_ += static_cast<uint32_t>(bits * static_cast<uint64_t>(meaning) >> 32);
  }

  bool operator==(const Fingerprint&) const = default;

 private:
  uint32_t sum_ = 0;
};

}  // namespace rdmarpc::detail
