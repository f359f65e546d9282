#include "fs/posix/tree/name_index.h"

#include <algorithm>
#include <mutex>

namespace rdmarpc::fs::posix {
namespace {

constexpr size_t max_names = 4;
// Old hints can form a loop.
constexpr size_t max_depth = 8192;
// An eviction skips at most this many recently read entries, since shards wait for the lock
// meanwhile.
constexpr size_t max_spared = 32;

}  // namespace

void IndexBudget::make_room() {
  // Several names are evicted at once, since finding the largest index takes a look at each.
  const size_t batch = std::min<size_t>(capacity_ / 16, 64);
  const std::lock_guard lock(mutex_);
  NameIndex& largest = **std::ranges::max_element(
      indexes_, {}, [](const NameIndex* index) { return index->size_.load(); });
  const std::lock_guard index_lock(largest.mutex_);
  largest.shrink_to(largest.size_ - std::min<size_t>(largest.size_, batch));
}

NameIndex::NameIndex(uint64_t root, size_t capacity, IndexBudget& budget)
    : root_(root), capacity_(capacity), budget_(budget) {
  const std::lock_guard lock(budget_.mutex_);
  budget_.indexes_.push_back(this);
}

NameIndex::~NameIndex() {
  const std::lock_guard lock(budget_.mutex_);
  std::erase(budget_.indexes_, this);
  budget_.size_ -= size_;
}

NameIndex::Item& NameIndex::add_item(uint64_t inode) {
  const auto [place, is_new] = items_.try_emplace(inode);
  if (is_new) {
    place->second.inode = inode;
    ++size_;
    ++budget_.size_;
  }
  return place->second;
}

void NameIndex::remove_item(uint64_t inode) {
  items_.erase(inode);
  --size_;
  --budget_.size_;
}

void NameIndex::remove_name(Item& item, uint64_t parent, std::string_view name) {
  const auto found = std::ranges::find_if(
      item.names, [&](const Name& old) { return old.parent == parent && old.text == name; });
  if (found != item.names.end()) {
    item.names.erase(found);
  }
}

void NameIndex::add_name(Item& item, uint64_t parent, std::string_view name) {
  if (item.is_called(parent, name)) {
    return;
  }
  remove_name(item, parent, name);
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

const NameIndex::Item* NameIndex::read(uint64_t inode) const {
  const auto found = items_.find(inode);
  if (found == items_.end()) {
    return nullptr;
  }
  if (!found->second.was_read.load(std::memory_order_relaxed)) {
    found->second.was_read.store(true, std::memory_order_relaxed);
  }
  return &found->second;
}

const char* NameIndex::write_path(uint64_t inode, std::span<char> space) const {
  const std::shared_lock lock(mutex_);
  size_t start = space.size();
  for (char separator = '\0'; inode != root_; separator = '/') {
    const Item* const item = read(inode);
    if (item == nullptr || item->names.back().text.size() >= start) {
      return nullptr;
    }
    const Name& name = item->names.back();
    space[--start] = separator;
    start -= name.text.size();
    name.text.copy(&space[start], name.text.size());
    inode = name.parent;
  }
  return start == space.size() ? "." : &space[start];
}

void NameIndex::note_no_acl(uint64_t inode, std::optional<int64_t> ctime) {
  const std::lock_guard lock(mutex_);
  if (const auto found = items_.find(inode); found != items_.end()) {
    found->second.ctime_without_acl = ctime;
  }
}

void NameIndex::forget_acl(uint64_t inode) {
  {
    const std::shared_lock lock(mutex_);
    if (const auto found = items_.find(inode);
        found == items_.end() || !found->second.ctime_without_acl) {
      return;
    }
  }
  note_no_acl(inode, std::nullopt);
}

bool NameIndex::had_no_acl(uint64_t inode, int64_t ctime) const {
  const std::shared_lock lock(mutex_);
  const Item* const item = read(inode);
  return item != nullptr && item->ctime_without_acl == ctime;
}

void NameIndex::remember(uint64_t inode, uint64_t parent, std::string_view name) {
  {
    const std::shared_lock lock(mutex_);
    if (const Item* const known = read(inode); known != nullptr && known->is_called(parent, name)) {
      read(parent);
      return;
    }
  }
  if (budget_.is_full()) {
    budget_.make_room();
  }
  const std::lock_guard lock(mutex_);
  Item& item = add_item(inode);
  add_name(item, parent, name);
  touch(item);
  climb(parent, nullptr);
  shrink_to(capacity_);
}

void NameIndex::shrink_to(size_t size) {
  for (size_t spared = 0; items_.size() > size; ++spared) {
    Item& oldest = by_use_.front();
    if (spared < std::min(max_spared, size / 2) &&
        oldest.was_read.exchange(false, std::memory_order_relaxed)) {
      touch(oldest);
      // The directories above a file must outlast it.
      climb(oldest.names.back().parent, nullptr);
    } else {
      remove_item(oldest.inode);
    }
  }
}

bool NameIndex::offer(uint64_t inode, uint64_t parent, std::string_view name) {
  const std::lock_guard lock(mutex_);
  const auto has_room = [&] { return items_.size() < capacity_ && !budget_.is_full(); };
  if (has_room() || items_.contains(inode)) {
    Item& item = add_item(inode);
    add_name(item, parent, name);
    if (!item.is_linked()) {
      by_use_.push_front(item);
    }
  }
  return has_room();
}

void NameIndex::forget(uint64_t inode, uint64_t parent, std::string_view name) {
  const std::lock_guard lock(mutex_);
  if (const auto found = items_.find(inode); found != items_.end()) {
    remove_name(found->second, parent, name);
    if (found->second.names.empty()) {
      remove_item(inode);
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
