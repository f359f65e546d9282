// A slab is one extent of an arena, cut into blocks of one size class.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "base/list.h"
#include "runtime/memory/arena.h"

namespace rdmarpc {

/// Classes are a power of two plus a page, so that the usual payloads fit with their headers.
inline constexpr unsigned size_classes = 15;

constexpr size_t block_size(unsigned size_class) { return (page_size << size_class) + page_size; }

constexpr unsigned size_class_for(size_t size) {
  return size <= block_size(0)
             ? 0
             : static_cast<unsigned>(std::bit_width((size - page_size - 1) / page_size));
}

constexpr size_t slab_size(unsigned size_class) {
  constexpr size_t small_slab = size_t{68} << 10;
  return block_size(size_class) * std::max(small_slab / block_size(size_class), size_t{1});
}

struct Slab;
struct SlabCache;

struct Block : ListHook<> {
  Slab* slab = nullptr;
  std::span<std::byte> bytes;
  uint32_t key = 0;
  /// This many bytes at the end are known to be zero.
  size_t zero_tail = 0;

  bool holds(const std::byte* data, size_t size) const {
    return std::greater_equal<>()(data, bytes.data()) &&
           std::less_equal<>()(data + size, bytes.data() + bytes.size());
  }
};

struct Slab : ListHook<> {
  Slab(unsigned block_class, Extent place)
      : extent(std::move(place)),
        size_class(block_class),
        blocks(slab_size(block_class) / block_size(block_class)) {
    const size_t size = block_size(size_class);
    for (size_t i = 0; i < blocks.size(); ++i) {
      blocks[i].slab = this;
      blocks[i].bytes = extent.bytes.subspan(i * size, size);
      blocks[i].key = extent.arena->key();
    }
  }

  Extent extent;
  unsigned size_class;
  std::vector<Block> blocks;
  /// This is null once the cache is closed while calls still hold blocks.
  SlabCache* cache = nullptr;
  size_t blocks_in_use = 0;
  bool used_lately = true;
};

}  // namespace rdmarpc
