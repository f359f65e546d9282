#include "fs/memory/file_data.h"

#include <algorithm>
#include <cstring>

namespace rdmarpc::fs::memory {

void FileData::read(uint64_t offset, std::span<std::byte> target) const {
  auto next = blocks_.lower_bound(offset / block_size);
  while (!target.empty()) {
    const size_t start = offset % block_size;
    const size_t count = std::min(block_size - start, target.size());
    if (next != blocks_.end() && next->first == offset / block_size) {
      std::memcpy(target.data(), &next->second[start], count);
      ++next;
    } else {
      std::memset(target.data(), 0, count);
    }
    offset += count;
    target = target.subspan(count);
  }
}

size_t FileData::write(uint64_t offset, std::span<const std::byte> data, uint64_t spare_blocks) {
  const uint64_t most_blocks = blocks() + spare_blocks;
  size_t done = 0;
  while (done < data.size()) {
    const uint64_t index = (offset + done) / block_size;
    if (blocks() >= most_blocks && !blocks_.contains(index)) {
      break;
    }
    const size_t start = (offset + done) % block_size;
    const size_t count = std::min(block_size - start, data.size() - done);
    std::memcpy(&blocks_[index][start], &data[done], count);
    done += count;
  }
  return done;
}

void FileData::discard_from(uint64_t offset) {
  auto first = blocks_.lower_bound(offset / block_size);
  const size_t kept = offset % block_size;
  if (first != blocks_.end() && first->first == offset / block_size && kept != 0) {
    std::memset(&first->second[kept], 0, block_size - kept);
    ++first;
  }
  blocks_.erase(first, blocks_.end());
}

}  // namespace rdmarpc::fs::memory
