#include "fs/memory/file_data.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace rdmarpc::fs::memory {
namespace {

constexpr size_t max_blocks_of_a_group = 1024;

}  // namespace

void FileData::read(uint64_t offset, std::span<std::byte> target) const {
  size_t done = 0;
  const uint64_t first = offset / block_size;
  const uint64_t end = offset + target.size();
  for (auto group = groups_.empty() ? groups_.end() : std::prev(groups_.upper_bound(first));
       group != groups_.end() && group->first * block_size < end; ++group) {
    for (auto block = group->second.lower_bound(first);
         block != group->second.end() && block->first * block_size < end; ++block) {
      const uint64_t start = std::max(block->first * block_size, offset);
      const size_t count = std::min<uint64_t>(block_size - start % block_size, end - start);
      std::ranges::fill(target.subspan(done, start - offset - done), std::byte{0});
      std::copy_n(&block->second[start % block_size], count, target.data() + (start - offset));
      done = start - offset + count;
    }
  }
  std::ranges::fill(target.subspan(done), std::byte{0});
}

size_t FileData::write(uint64_t offset, std::span<const std::byte> data, uint64_t spare_blocks) {
  const uint64_t most_blocks = blocks_ + spare_blocks;
  groups_.try_emplace(0);
  size_t done = 0;
  while (done < data.size()) {
    const uint64_t index = (offset + done) / block_size;
    Group& group = std::prev(groups_.upper_bound(index))->second;
    if (blocks_ >= most_blocks && !group.contains(index)) {
      break;
    }
    const auto [block, is_new] = group.try_emplace(index);
    blocks_ += is_new ? 1 : 0;
    const size_t start = (offset + done) % block_size;
    const size_t count = std::min(block_size - start, data.size() - done);
    std::memcpy(&block->second[start], &data[done], count);
    done += count;
    if (group.size() > max_blocks_of_a_group) {
      const auto middle = std::next(group.begin(), max_blocks_of_a_group / 2);
      const uint64_t key = middle->first;
      groups_.emplace(key, split(group, middle));
    }
  }
  return done;
}

FileData::Group FileData::split(Group& group, Group::iterator first) {
  Group rest;
  while (first != group.end()) {
    rest.insert(rest.end(), group.extract(first++));
  }
  return rest;
}

uint64_t FileData::next_data(uint64_t offset) const {
  const uint64_t first = offset / block_size;
  for (auto group = groups_.empty() ? groups_.end() : std::prev(groups_.upper_bound(first));
       group != groups_.end(); ++group) {
    if (const auto block = group->second.lower_bound(first); block != group->second.end()) {
      return std::max(block->first * block_size, offset);
    }
  }
  return UINT64_MAX;
}

uint64_t FileData::next_hole(uint64_t offset, uint64_t limit) const {
  while (offset < limit && next_data(offset) == offset) {
    offset += block_size - offset % block_size;
  }
  return std::min(offset, limit);
}

void FileData::punch(uint64_t offset, uint64_t length) {
  for (uint64_t at = next_data(offset); at < offset + length;) {
    const auto group = std::prev(groups_.upper_bound(at / block_size));
    const size_t count = std::min<uint64_t>(block_size - at % block_size, offset + length - at);
    if (count == block_size) {
      blocks_ -= group->second.erase(at / block_size);
    } else {
      std::fill_n(&group->second.at(at / block_size)[at % block_size], count, std::byte{0});
    }
    if (group->second.empty() && group != groups_.begin()) {
      groups_.erase(group);
    }
    at = next_data(at + count);
  }
}

FileData FileData::split_off(uint64_t offset) {
  if (offset == 0 || groups_.empty()) {
    return std::exchange(*this, {});
  }
  const uint64_t last = (offset - 1) / block_size;
  auto later = groups_.upper_bound(last);
  Group& group = std::prev(later)->second;
  if (const auto block = group.find(last); block != group.end()) {
    std::ranges::fill(std::span(block->second).subspan(offset - last * block_size), std::byte{0});
  }
  FileData rest;
  rest.groups_.emplace(0, split(group, group.upper_bound(last)));
  while (later != groups_.end()) {
    rest.groups_.insert(rest.groups_.end(), groups_.extract(later++));
  }
  // Groups that are left empty would add up to memory that is not counted.
  if (group.empty()) {
    groups_.erase(std::prev(groups_.end()));
  }
  for (const auto& [key, each] : rest.groups_) {
    rest.blocks_ += each.size();
  }
  blocks_ -= rest.blocks_;
  return rest;
}

}  // namespace rdmarpc::fs::memory
