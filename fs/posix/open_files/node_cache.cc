#include "fs/posix/open_files/node_cache.h"

namespace rdmarpc::fs::posix {

NodeCache::NodeCache(std::shared_ptr<DomainCache> domain, std::shared_ptr<Storage> storage)
    : domain_(std::move(domain)), storage_(std::move(storage)) {}

NodeCache::~NodeCache() {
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

std::shared_ptr<Node> NodeCache::find(const FileId& id, Use use, Clock::time_point now) {
  const DomainCache::Lock lock = domain_->lock();
  Slot* const slot = slot_of(id);
  if (slot == nullptr || !slot->node) {
    return nullptr;
  }
  domain_->note_use(*slot);
  // Readers must not keep a file open for writing, or it could never be run.
  if (use == Use::change || slot->node->open_writer() < 0) {
    domain_->postpone_closing(*slot, now);
  }
  return slot->node;
}

Node::Loan NodeCache::borrow(const FileId& id) const {
  const DomainCache::Lock lock = domain_->lock();
  const Slot* const slot = slot_of(id);
  return slot != nullptr && slot->node ? slot->node->lend() : nullptr;
}

std::shared_ptr<Node> NodeCache::insert(const FileId& id, Opened file, bool read_write) {
  DomainCache::Lock lock = domain_->lock();
  Slot* slot = slot_of(id);
  if (slot == nullptr) {
    auto fresh = std::make_shared<Slot>();
    fresh->id = id;
    fresh->owner = &slots_;
    fresh->writeback = std::make_shared<Writeback>(storage_);
    slot = slots_.by_id.emplace(id, std::move(fresh)).first->second.get();
  } else if (slot->node) {
    return slot->node;
  }
  auto node = std::make_shared<Node>(slot->writeback, id, std::move(file), read_write);
  slot->node = node;
  domain_->note_use(*slot);
  domain_->postpone_closing(*slot, Clock::now());
  lock.unlock();
  make_room();
  return node;
}

void NodeCache::erase(const FileId& id) {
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

bool NodeCache::export_exceeds(size_t extra) const {
  const size_t held = storage_->descriptors().held();
  return held > extra && held - extra > domain_->limits().cached_for_an_export;
}

bool NodeCache::domain_exceeds(size_t extra) const {
  const Account& account = *domain_->descriptors();
  return account.held() > account.share_of(domain_->limits().cached + extra);
}

void NodeCache::make_room() {
  // More than one, so that an excess from a busy moment or a smaller share drains.
  constexpr int most_tries = 8;
  for (int i = 0; i < most_tries && exceeds(0); ++i) {
    DomainCache::Lock lock = domain_->lock();
    Slot* const victim = export_exceeds(0)
                             ? (slots_.by_use.empty() ? nullptr : &slots_.by_use.front())
                             : domain_->least_used();
    if (victim == nullptr) {
      return;
    }
    domain_->evict(lock, *victim);
  }
}

bool NodeCache::has_room_to_wait() {
  // Even if the others have taken all, a domain can serve one call at a time.
  constexpr size_t always_allowed = 8;
  const auto has_room = [this] {
    return !domain_exceeds(domain_->limits().spare / 2) ||
           domain_->descriptors()->held() < always_allowed;
  };
  if (has_room()) {
    return true;
  }
  make_room();
  return has_room();
}

}  // namespace rdmarpc::fs::posix
