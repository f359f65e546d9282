#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "xprt/fabric/fabric.h"

namespace rdmarpc::xprt::fabric::iwarp {

/// The STags of one connection. None recurs until all 32-bit numbers have been used.
/// Whoever uses a RemoteRegion's memory in a later pass looks it up again, since it may have gone.
class Keys {
 public:
  struct Exposure {
    /// 0 marks a free slot.
    uint32_t stag = 0;
    RemoteRegion::Access access = RemoteRegion::Access::remote_read;
    bool invalidated = false;
    /// Its first byte has offset 0.
    std::span<std::byte> memory;

    bool holds(uint64_t offset, uint64_t size) const {
      return offset <= memory.size() && size <= memory.size() - offset;
    }
  };

  /// From one STag to the next. A Write is placed before its CRC is known, so a damaged STag must
  /// not be that of another call, whose reply may have arrived already. This keeps them bits apart.
  static constexpr uint32_t stride = 0x9e3779b9;

  explicit Keys(uint32_t first) : next_(first) {}

  /// An STag that no RemoteRegion has.
  uint32_t fresh();
  std::unique_ptr<RemoteRegion> expose(Bytes memory, RemoteRegion::Access access);
  /// Null unless the RemoteRegion exists. Good until the next expose().
  Exposure* find(uint32_t stag);

 private:
  class Lease;

  Exposure& slot(uint32_t stag) { return slots_[stag & (slots_.size() - 1)]; }
  void grow();

  std::vector<Exposure> slots_{1};  // A power of two, at most half in use.
  std::vector<std::unique_ptr<std::byte[]>> blocks_;
  std::vector<void*> spare_blocks_;
  uint32_t next_;
};

}  // namespace rdmarpc::xprt::fabric::iwarp
