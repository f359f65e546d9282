#include "fs/posix/open_files/domain_cache.h"

namespace rdmarpc::fs::posix {
namespace {

template <class Tag>
ListHook<Tag>& hook_of(DomainCache::Slot& slot) {
  return slot;
}

void remove_from_eviction_lists(DomainCache::Slot& slot) {
  hook_of<DomainCache::InDomain>(slot).unlink();
  hook_of<DomainCache::InExport>(slot).unlink();
}

/// Lets go of what may be the last references to an open file.
template <class... Pointers>
void release_unlocked(DomainCache::Lock& lock, Pointers&... pointers) {
  lock.unlock();
  (pointers.reset(), ...);
  lock.lock();
}

}  // namespace

DomainCache::DomainCache(std::shared_ptr<Resources> resources, uint64_t domain)
    : resources_(std::move(resources)),
      domain_(domain),
      descriptors_(std::make_shared<Account>(resources_->descriptors)),
      mappings_(std::make_shared<Account>(resources_->mappings)) {}

void DomainCache::note_use(Slot& slot) {
  remove_from_eviction_lists(slot);
  by_use_.push_back(slot);
  slot.owner->by_use.push_back(slot);
}

void DomainCache::postpone_closing(Slot& slot, Clock::time_point now) {
  hook_of<ByAge>(slot).unlink();
  by_age_.push_back(slot);
  slot.used_at = now;
  start_timer();
}

std::shared_ptr<DomainCache::Slot> DomainCache::remove(Slot& slot) {
  remove_from_eviction_lists(slot);
  hook_of<ByAge>(slot).unlink();
  return std::move(std::exchange(slot.owner, nullptr)->by_id.extract(slot.id).mapped());
}

void DomainCache::evict(Lock& lock, Slot& victim) {
  if (victim.node.use_count() != 1) {
    note_use(victim);
    return;
  }
  std::shared_ptr<Slot> slot = victim.shared_from_this();
  std::shared_ptr<Node> node = slot->node;
  Writeback& writeback = *slot->writeback;
  if (!writeback.may_close() && mappings_->held() < mappings_->share_of(limits().mappings)) {
    lock.unlock();
    writeback.hold_by_mapping(node->open_writer());
    lock.lock();
  }
  if (slot->owner != nullptr && node.use_count() == 2) {
    remove_from_eviction_lists(*slot);
    if (!writeback.may_close()) {
      queue_flush(*slot);
    } else if (writeback.needs_flush() || slot->is_being_flushed) {
      slot->node.reset();
    } else {
      slot = remove(*slot);
    }
  }
  release_unlocked(lock, node, slot);
}

void DomainCache::flush_and_close(Lock& lock, Slot& victim) {
  if (victim.is_being_flushed) {
    postpone_closing(victim, Clock::now());
    return;
  }
  std::shared_ptr<Slot> slot = victim.shared_from_this();
  std::shared_ptr<Node> node = slot->node;
  Writeback& writeback = *slot->writeback;
  hook_of<ByAge>(*slot).unlink();
  if (writeback.needs_flush()) {
    slot->is_being_flushed = true;
    lock.unlock();
    // A failure reaches the clients as a new verifier.
    writeback.queue().try_flush([&](bool data_only) {
      return node ? writeback.flush(node->flushable(), data_only) : writeback.flush_by_mapping();
    });
    lock.lock();
    slot->is_being_flushed = false;
  }
  // A call that has used the file meanwhile has put it on a list again.
  if (slot->owner != nullptr && !hook_of<ByAge>(*slot).is_linked()) {
    if (slot->node == node && node.use_count() <= 2 && !writeback.needs_flush()) {
      slot = remove(*slot);
    } else {
      postpone_closing(*slot, Clock::now());
    }
  }
  if (slot->owner != nullptr && slot->node) {
    note_use(*slot);
  }
  release_unlocked(lock, node, slot);
}

void DomainCache::close_in_background(Slots* slots, size_t count) {
  if (is_making_room_.load(std::memory_order_relaxed)) {
    return;
  }
  const Lock lock(mutex_);
  for (size_t i = 0; i < count && !(slots != nullptr ? slots->by_use.empty() : by_use_.empty());
       ++i) {
    Slot& victim = slots != nullptr ? slots->by_use.front() : by_use_.front();
    if (victim.node.use_count() == 1 && !victim.is_being_flushed &&
        !victim.writeback->needs_flush()) {
      to_close_.push_back(remove(victim));
    } else {
      note_use(victim);
    }
  }
  if (!to_close_.empty()) {
    is_making_room_ = true;
    start_closer();
    start_timer();
  }
}

void DomainCache::close_later(std::shared_ptr<Node> node, size_t batch) {
  const Lock lock(mutex_);
  uncached_nodes_.push_back(std::move(node));
  has_full_batch_ = uncached_nodes_.size() >= batch;
  if (has_full_batch_) {
    start_closer();
  }
  start_timer();
}

void DomainCache::close_now(const Storage& storage, const FileId* id) {
  std::vector<std::shared_ptr<Node>> closing;
  const Lock lock(mutex_);
  for (std::shared_ptr<Node>& node : uncached_nodes_) {
    if (&node->writeback().storage() == &storage && (id == nullptr || node->id() == *id)) {
      closing.push_back(std::move(node));
    }
  }
  std::erase(uncached_nodes_, nullptr);
}

void DomainCache::start_closer() {
  has_closer_ = has_closer_ || resources_->closers.post(domain_, [self = shared_from_this()] {
    self->close_idle_files();
  });
}

void DomainCache::queue_flush(Slot& slot) {
  hook_of<ByAge>(slot).unlink();
  to_flush_.push_back(slot);
  start_flusher();
}

void DomainCache::start_flusher() {
  if (!to_flush_.empty() && flushers_ < max_flushes &&
      resources_->flushers.post(domain_, [self = shared_from_this()] { self->flush_next(); })) {
    ++flushers_;
  }
}

void DomainCache::start_timer() {
  if (!has_timer_) {
    has_timer_ = resources_->timers.after(limits().idle_time / 2, [weak = weak_from_this()] {
      if (const std::shared_ptr<DomainCache> self = weak.lock()) {
        self->on_timer();
      }
    });
  }
}

void DomainCache::on_timer() {
  const Lock lock(mutex_);
  has_timer_ = false;
  if (has_files_to_close() ||
      (!by_age_.empty() && by_age_.front().used_at < Clock::now() - limits().idle_time)) {
    start_closer();
  }
  start_flusher();  // There may have been no thread available before.
  if (!by_age_.empty() || !to_flush_.empty() || has_files_to_close()) {
    start_timer();
  }
}

// Idle files are closed because an open file keeps its blocks after a local delete, and one that is
// open for writing cannot be executed.
void DomainCache::close_idle_files() {
  Lock lock(mutex_);
  const Clock::time_point limit = Clock::now() - limits().idle_time;
  while (!by_age_.empty() && by_age_.front().used_at < limit) {
    Slot& oldest = by_age_.front();
    if (oldest.node.use_count() > 1 || oldest.is_being_flushed) {
      postpone_closing(oldest, Clock::now());
    } else if (oldest.writeback->needs_flush()) {
      queue_flush(oldest);
    } else {
      std::shared_ptr<Slot> slot = remove(oldest);
      release_unlocked(lock, slot);
    }
  }
  do {
    std::vector<std::shared_ptr<Node>> nodes = std::exchange(uncached_nodes_, {});
    has_full_batch_ = false;
    std::vector<std::shared_ptr<Slot>> slots = std::exchange(to_close_, {});
    lock.unlock();
    slots.clear();
    nodes.clear();
    lock.lock();
  } while (!to_close_.empty() || has_full_batch_);
  is_making_room_ = false;
  has_closer_ = false;
}

// Each file is a job of its own, so that domains take turns at the threads.
void DomainCache::flush_next() {
  Lock lock(mutex_);
  if (!to_flush_.empty()) {
    flush_and_close(lock, to_flush_.front());
  }
  --flushers_;
  start_flusher();
}

}  // namespace rdmarpc::fs::posix
