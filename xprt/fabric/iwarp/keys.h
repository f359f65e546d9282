#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "xprt/fabric/fabric.h"

namespace rdmarpc::xprt::fabric::iwarp {

/// Keys holds the STags of one connection. None recurs until all 32-bit numbers have been used.
/// Whoever uses a RemoteRegion's memory in a later pass looks it up again, since it may have gone.
class Keys {
 public:
  struct Exposure {
    /// 0 marks a free slot.
    uint32_t stag = 0;
    RemoteRegion::Access access = RemoteRegion::Access::remote_read;
    bool invalidated = false;
    /// The first byte has offset 0.
    std::span<std::byte> memory;

    bool holds(uint64_t offset, uint64_t size) const {
      return offset <= memory.size() && size <= memory.size() - offset;
    }
  };

  /// Consecutive STags differ by this much. A Write is placed before its CRC is known, so a damaged
  /// STag must not be that of another call, whose reply may have arrived already. With this stride
  /// they differ in many bits.
  static constexpr uint32_t stride = 0x9e3779b9;

  explicit Keys(uint32_t first) : next_(first) {}

  /// Returns an STag that no RemoteRegion has.
  uint32_t fresh();
  std::unique_ptr<RemoteRegion> expose(Bytes memory, RemoteRegion::Access access);
  /// Returns null unless the RemoteRegion exists. The pointer is valid until the next expose().
  Exposure* find(uint32_t stag);

 private:
  class ExposedRegion;

  Exposure& slot(uint32_t stag) { return slots_[stag & (slots_.size() - 1)]; }
  void grow();

  /// The size is a power of two, and at most half of the slots are in use.
  std::vector<Exposure> slots_{1};
  std::vector<std::unique_ptr<std::byte[]>> blocks_;
  std::vector<void*> spare_blocks_;
  uint32_t next_;
};

}  // namespace rdmarpc::xprt::fabric::iwarp
