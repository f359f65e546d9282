#include "fs/posix/tree/name_index.h"

#include <algorithm>

namespace rdmarpc::fs::posix {
namespace {

constexpr size_t max_names = 4;
// Old hints can form a loop.
constexpr size_t max_depth = 8192;

}  // namespace

void NameIndex::add_name(Item& item, uint64_t parent, std::string_view name) {
  if (!item.names.empty() && item.names.back().parent == parent && item.names.back().text == name) {
    return;
  }
  std::erase_if(item.names,
                [&](const Name& old) { return old.parent == parent && old.text == name; });
  if (item.names.size() == max_names) {
    item.names.erase(item.names.begin());
  }
  item.names.push_back({parent, std::string(name)});
}

void NameIndex::touch(Item& item) {
  item.unlink();
  by_use_.push_back(item);
}

bool NameIndex::climb(uint64_t inode, Path* path) {
  for (size_t depth = 0; inode != root_; ++depth) {
    const auto found = items_.find(inode);
    if (found == items_.end() || depth == max_depth) {
      return false;
    }
    touch(found->second);
    const Name& name = found->second.names.back();
    if (path != nullptr) {
      path->push_back(name.text);
    }
    inode = name.parent;
  }
  return true;
}

void NameIndex::remember(uint64_t inode, uint64_t parent, std::string_view name) {
  const std::lock_guard lock(mutex_);
  Item& item = items_[inode];
  item.inode = inode;
  add_name(item, parent, name);
  touch(item);
  climb(parent, nullptr);
  while (items_.size() > capacity_) {
    const uint64_t oldest = by_use_.front().inode;
    items_.erase(oldest);
  }
}

bool NameIndex::offer(uint64_t inode, uint64_t parent, std::string_view name) {
  const std::lock_guard lock(mutex_);
  if (items_.size() < capacity_ || items_.contains(inode)) {
    Item& item = items_[inode];
    item.inode = inode;
    add_name(item, parent, name);
    if (!item.is_linked()) {
      by_use_.push_front(item);
    }
  }
  return items_.size() < capacity_;
}

void NameIndex::forget(uint64_t inode, uint64_t parent, std::string_view name) {
  const std::lock_guard lock(mutex_);
  if (const auto found = items_.find(inode); found != items_.end()) {
    std::erase_if(found->second.names,
                  [&](const Name& old) { return old.parent == parent && old.text == name; });
    if (found->second.names.empty()) {
      items_.erase(found);
    }
  }
}

std::vector<NameIndex::Path> NameIndex::paths(uint64_t inode) {
  std::vector<Path> result;
  const std::lock_guard lock(mutex_);
  const auto found = items_.find(inode);
  if (found == items_.end()) {
    return result;
  }
  touch(found->second);
  for (const Name& name : found->second.names) {
    if (Path path{name.text}; climb(name.parent, &path)) {
      std::ranges::reverse(path);
      result.insert(result.begin(), std::move(path));
    }
  }
  return result;
}

}  // namespace rdmarpc::fs::posix
