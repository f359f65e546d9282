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

  uint64_t blocks() const { return blocks_; }

  /// A hole reads as zeros.
  void read(uint64_t offset, std::span<std::byte> target) const;
  /// Adds at most `spare_blocks`, and returns how many bytes that was enough for.
  size_t write(uint64_t offset, std::span<const std::byte> data, uint64_t spare_blocks);
  /// The first offset from `offset` on that lies in a block, or UINT64_MAX.
  uint64_t next_data(uint64_t offset) const;
  /// Returns the first offset from `offset` on that lies in no block. It looks no further than
  /// `limit`.
  uint64_t next_hole(uint64_t offset, uint64_t limit) const;
  /// Zeroes a range, and frees the blocks that lie wholly in it.
  void punch(uint64_t offset, uint64_t length);
  /// Everything from `offset` on becomes a hole. It frees nothing, and returns the removed blocks
  /// instead.
  [[nodiscard]] FileData split_off(uint64_t offset);

 private:
  /// The key is a block's index: its offset divided by its size.
  using Group = std::map<uint64_t, std::array<std::byte, block_size>>;

  /// Moves the blocks from `first` on to a group of their own.
  static Group split(Group& group, Group::iterator first);

  /// Blocks are grouped so that a large file can be cut without touching each of them. The key is
  /// the least index that belongs in the group, which is 0 for the first.
  std::map<uint64_t, Group> groups_;
  uint64_t blocks_ = 0;
};

}  // namespace rdmarpc::fs::memory
