#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

namespace rdmarpc::fs::memory {

/// The bytes of one regular file, in blocks. A block that was never written takes no memory.
class FileData {
 public:
  static constexpr size_t block_size = 4096;

  uint64_t blocks() const { return blocks_.size(); }

  /// A hole reads as zeros.
  void read(uint64_t offset, std::span<std::byte> target) const;
  /// Adds at most `spare_blocks`, and returns how many bytes that was enough for.
  size_t write(uint64_t offset, std::span<const std::byte> data, uint64_t spare_blocks);
  /// Everything from `offset` on becomes a hole.
  void discard_from(uint64_t offset);

 private:
  /// The key is a block's offset divided by its size.
  std::map<uint64_t, std::array<std::byte, block_size>> blocks_;
};

}  // namespace rdmarpc::fs::memory
