#include "fs/posix/open_files/node_cache.h"

namespace rdmarpc::fs::posix {

NodeCache::NodeCache(std::shared_ptr<DomainCache> domain, std::shared_ptr<Storage> storage)
    : domain_(std::move(domain)), storage_(std::move(storage)) {}

NodeCache::~NodeCache() {
  domain_->close_now(*storage_, nullptr);
  while (true) {
    std::shared_ptr<Slot> closing;
    const DomainCache::Lock lock = domain_->lock();
    if (slots_.by_id.empty()) {
      return;
    }
    closing = DomainCache::remove(*slots_.by_id.begin()->second);
  }
}

NodeCache::Slot* NodeCache::slot_of(const FileId& id) const {
  const auto found = slots_.by_id.find(id);
  return found == slots_.by_id.end() ? nullptr : found->second.get();
}

void NodeCache::note_use(Slot& slot, Use use, Clock::time_point now) const {
  domain_->note_use(slot);
  // A read does not postpone closing a file that is open for writing, since the file cannot be
  // executed until it is closed.
  if (use == Use::change || (slot.node->open_writer() < 0 && !slot.writeback->needs_flush())) {
    domain_->postpone_closing(slot, now);
  }
}

std::shared_ptr<Node> NodeCache::find(const FileId& id, Use use, Clock::time_point now) {
  const DomainCache::Lock lock = domain_->lock();
  Slot* const slot = slot_of(id);
  if (slot == nullptr || !slot->node) {
    return nullptr;
  }
  note_use(*slot, use, now);
  return slot->node;
}

Node::Loan NodeCache::borrow(const FileId& id, std::optional<Clock::time_point> now) const {
  const DomainCache::Lock lock = domain_->lock();
  Slot* const slot = slot_of(id);
  if (slot == nullptr || !slot->node) {
    return nullptr;
  }
  if (now) {
    note_use(*slot, Use::look, *now);
  }
  return slot->node->lend();
}

NodeCache::Slot& NodeCache::fill_slot(const FileId& id, Opened& file, bool read_write,
                                      Clock::time_point now) {
  Slot* slot = slot_of(id);
  const bool is_new = slot == nullptr;
  if (is_new) {
    auto fresh = std::make_shared<Slot>();
    fresh->id = id;
    fresh->owner = &slots_;
    fresh->writeback = std::make_shared<Writeback>(storage_);
    slot = slots_.by_id.emplace(id, std::move(fresh)).first->second.get();
  }
  if (!slot->node) {
    slot->node = std::make_shared<Node>(slot->writeback, id, std::move(file), read_write);
  }
  note_use(*slot, is_new ? Use::change : Use::look, now);
  return *slot;
}

std::shared_ptr<Node> NodeCache::insert(const FileId& id, Opened file, bool read_write) {
  const Clock::time_point now = Clock::now();
  DomainCache::Lock lock = domain_->lock();
  std::shared_ptr<Node> node = fill_slot(id, file, read_write, now).node;
  lock.unlock();
  make_room();
  return node;
}

Node::Loan NodeCache::take_and_lend(const FileId& id, Opened file, Clock::time_point now) {
  const auto bits = static_cast<uint32_t>(id.inode);
  if (seen_lately_[id.inode % seen_lately_.size()].exchange(bits, std::memory_order_relaxed) ==
      bits) {
    // If there is a node already, closing `file` cannot block, since that holds the same inode.
    const DomainCache::Lock lock = domain_->lock();
    return fill_slot(id, file, false, now).node->lend();
  }
  auto node = std::make_shared<Node>(no_writes_, id, std::move(file), false);
  Node::Loan loan = node->lend();
  domain_->close_later(std::move(node), batch());
  return loan;
}

void NodeCache::close_later(const FileId& id, Fd file) {
  domain_->close_later(std::make_shared<Node>(no_writes_, id, Opened{std::move(file)}, false),
                       batch());
}

size_t NodeCache::batch() const {
  const ResourceLimits& limits = domain_->limits();
  return std::clamp<size_t>(std::min(limits.cached, limits.cached_for_an_export) / 16, 1, 64);
}

ptrdiff_t NodeCache::room_for_export(size_t extra) const {
  const size_t bound = std::min<size_t>(domain_->limits().cached_for_an_export, INT32_MAX) + extra;
  return static_cast<ptrdiff_t>(bound - storage_->descriptors().held());
}

ptrdiff_t NodeCache::room_in_domain(size_t extra) const {
  const Account& account = *domain_->descriptors();
  return static_cast<ptrdiff_t>(account.share_of(domain_->limits().cached + extra) -
                                account.held());
}

bool NodeCache::has_room_at_once() {
  const ptrdiff_t for_export = room_for_export(0);
  const ptrdiff_t room = std::min(for_export, room_in_domain(0));
  if (std::cmp_less(room, 8 * batch())) {
    domain_->close_in_background(room == for_export ? &slots_ : nullptr, batch());
  }
  return room >= 2;
}

void NodeCache::erase(const FileId& id) {
  domain_->close_now(*storage_, &id);
  std::shared_ptr<Slot> closing;
  const DomainCache::Lock lock = domain_->lock();
  if (Slot* const slot = slot_of(id)) {
    closing = DomainCache::remove(*slot);
  }
}

void NodeCache::close(const FileId& id) {
  DomainCache::Lock lock = domain_->lock();
  if (Slot* const slot = slot_of(id); slot != nullptr && slot->node.use_count() <= 1) {
    domain_->flush_and_close(lock, *slot);
  }
}

void NodeCache::make_room() {
  // Several files are evicted, so that an excess after a burst or a reduced share shrinks.
  constexpr int most_tries = 8;
  for (int i = 0; i < most_tries && exceeds(0); ++i) {
    DomainCache::Lock lock = domain_->lock();
    Slot* const victim = room_for_export(0) < 0
                             ? (slots_.by_use.empty() ? nullptr : &slots_.by_use.front())
                             : domain_->least_used();
    if (victim == nullptr) {
      return;
    }
    domain_->evict(lock, *victim);
  }
}

bool NodeCache::has_room_to_wait() {
  // Even if other domains hold all descriptors, a domain can serve one call at a time.
  constexpr size_t always_allowed = 8;
  const auto has_room = [this] {
    return room_in_domain(domain_->limits().spare / 2) >= 0 ||
           domain_->descriptors()->held() < always_allowed;
  };
  if (has_room()) {
    return true;
  }
  make_room();
  return has_room();
}

}  // namespace rdmarpc::fs::posix
