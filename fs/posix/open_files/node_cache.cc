#include "fs/posix/open_files/node_cache.h"

#include <algorithm>
#include <vector>

#include "base/thread.h"

namespace rdmarpc::fs::posix {
namespace {

constexpr std::chrono::seconds idle_time{2};
constexpr std::chrono::seconds sweep_interval{1};
constexpr size_t descriptors_per_node = 3;

}  // namespace

NodeCache::NodeCache(const std::atomic<size_t>& descriptors)
    : descriptors_(descriptors), sweeper_(start_thread("nfs-files", [this] { sweep(); })) {}

NodeCache::~NodeCache() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  sweeper_.join();
}

std::shared_ptr<Node> NodeCache::find(const FileId& id, Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) {
    return nullptr;
  }
  slots_.splice(slots_.end(), slots_, found->second);
  found->second->used_at = now;
  return found->second->node;
}

Node::Loan NodeCache::borrow(const FileId& id) {
  const std::lock_guard lock(mutex_);
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second->node->lend();
}

std::shared_ptr<Node> NodeCache::insert(std::shared_ptr<Node> node) {
  std::unique_lock lock(mutex_);
  if (const auto found = by_id_.find(node->id()); found != by_id_.end()) {
    return found->second->node;
  }
  if (slots_.empty()) {
    wake_.notify_one();
  }
  by_id_.emplace(node->id(), slots_.insert(slots_.end(), {node, Clock::now()}));

  // Two for one, so that an excess from a busy moment or a lowered bound drains.
  for (int i = 0; i < 2 && slots_.size() * descriptors_per_node > descriptors_; ++i) {
    const auto unused =
        std::ranges::find_if(slots_, [](const Slot& slot) { return slot.node.use_count() == 1; });
    if (unused != slots_.end()) {
      retire(lock, unused->node);
    }
  }
  return node;
}

void NodeCache::erase(const FileId& id) {
  Slots closing;
  const std::lock_guard lock(mutex_);
  if (const auto entry = by_id_.extract(id)) {
    closing.splice(closing.end(), slots_, entry.mapped());
  }
}

void NodeCache::close(const FileId& id) {
  std::unique_lock lock(mutex_);
  if (const auto found = by_id_.find(id); found != by_id_.end()) {
    retire(lock, found->second->node);
  }
}

void NodeCache::retire(std::unique_lock<std::mutex>& lock, std::shared_ptr<Node> node) {
  if (node->dirty()) {
    lock.unlock();
    node->flush(true);  // A failure reaches the clients as a new verifier.
    lock.lock();
  }
  // Nodes are handed out only under the lock, so a count of two, the slot's and ours, is final.
  const auto found = by_id_.find(node->id());
  if (found != by_id_.end() && found->second->node == node && node.use_count() == 2 &&
      !node->dirty()) {
    slots_.erase(found->second);
    by_id_.erase(found);
  }
  lock.unlock();
  node.reset();  // The last close of a deleted file waits for the disk.
  lock.lock();
}

void NodeCache::sweep() {
  std::unique_lock lock(mutex_);
  std::vector<FileId> idle;
  while (!stopping_) {
    wake_.wait(lock, [this] { return stopping_ || !slots_.empty(); });
    wake_.wait_for(lock, sweep_interval, [this] { return stopping_; });
    const Clock::time_point limit = Clock::now() - idle_time;
    idle.clear();
    for (const Slot& slot : slots_) {
      if (slot.used_at < limit || slot.node->writer_idle_since(limit)) {
        idle.push_back(slot.node->id());
      }
    }
    for (const FileId& id : idle) {
      if (const auto found = by_id_.find(id); found != by_id_.end() && !stopping_) {
        retire(lock, found->second->node);
      }
    }
  }
}

}  // namespace rdmarpc::fs::posix
