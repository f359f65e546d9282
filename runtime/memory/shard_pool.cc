#include "runtime/memory/shard_pool.h"

#include <exception>
#include <utility>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc {
namespace {

constexpr std::chrono::seconds trim_period{2};

BoundedLog shortage_log;

void delete_slabs(List<Slab>& slabs) { slabs.clear_and_dispose(std::default_delete<Slab>()); }

}  // namespace

struct ShardPool::Growth {
  Arena* arena = nullptr;
  std::shared_ptr<MemoryDomain> domain;
  std::vector<unsigned> size_classes;
  Pool::Charge charge;
  std::vector<std::unique_ptr<Slab>> slabs;
  std::string error;
  bool hit_limit = false;
  /// Whether other calls could hold memory beside this one, which is then worth waiting for.
  bool can_wait = false;

  void allocate() {
    try {
      for (const unsigned size_class : size_classes) {
        slabs.push_back(
            std::make_unique<Slab>(size_class, domain.get(), charge.split(slab_size(size_class))));
      }
    } catch (const Error& failure) {
      error = failure.what();
      hit_limit = failure.cause() == ENOMEM;
    } catch (const std::exception& failure) {
      error = failure.what();
    }
    charge = {};
    domain.reset();
  }
};

ShardPool::ShardPool(Pool& pool, Loop& loop, Counters& counters)
    : pool_(pool), loop_(loop), counters_(counters), serve_([this] { serve(); }), trim_([this] {
        trim();
      }) {
  pool_.join(*this);
}

ShardPool::~ShardPool() {
  pool_.leave(*this);
  for (auto& [domain, arena] : arenas_) {
    delete_slabs(arena.slabs);
  }
  delete_slabs(orphans_);
}

Arena& ShardPool::open(const std::shared_ptr<MemoryDomain>& domain) {
  Arena& arena = arenas_[domain.get()];
  arena.domain = domain;
  ++arena.users;
  return arena;
}

void ShardPool::close(Arena& arena) {
  // Unregistered slabs pin no device, so they stay for the next connection.
  if (--arena.users != 0 || !arena.domain) {
    return;
  }
  while (!arena.slabs.empty()) {
    Slab& slab = arena.slabs.front();
    if (slab.blocks_in_use == 0) {
      discard(slab);
      continue;
    }
    slab.arena = nullptr;
    slab.unlink();
    orphans_.push_back(slab);
    // Held like a block, so that its pages and its charge outlast its registration.
    ++slab.blocks_in_use;
    loop_.offload([region = slab.mapping.take_region()] {},
                  [this, &slab] {
                    if (--slab.blocks_in_use == 0) {
                      discard(slab);
                    }
                  });
  }
  const MemoryDomain* const key = arena.domain.get();
  loop_.offload([domain = std::move(arena.domain)] {});
  arenas_.erase(key);
}

bool ShardPool::reserve(Arena& arena, Reservation& reservation, bool may_overtake) {
  reservation.arena_ = &arena;
  if ((waiting_.empty() || may_overtake) && !pool_.is_contended() && take(reservation)) {
    return true;
  }
  waiting_.push_back(reservation);
  serve_.schedule(loop_);
  return false;
}

void ShardPool::release(Reservation& reservation) {
  const bool was_waiting = reservation.is_linked();
  reservation.unlink();
  for (Block*& block : reservation.blocks) {
    if (block != nullptr) {
      put_back(*std::exchange(block, nullptr));
    }
  }
  if (was_waiting || !waiting_.empty() || pool_.is_contended()) {
    serve_.schedule(loop_);
  }
}

void ShardPool::release(Reservation& reservation, Reservation::Part part) {
  put_back(*std::exchange(reservation.blocks[part], nullptr));
  serve_.schedule(loop_);
}

Block* ShardPool::take_block(Arena& arena, size_t size) {
  List<Block>& free = arena.free[size_class_for(size)];
  if (size == 0 || free.empty()) {
    return nullptr;
  }
  Block& block = take_front(free);
  ++block.slab->blocks_in_use;
  block.slab->used_lately = true;
  ++blocks_in_use_;
  return &block;
}

void ShardPool::put_back(Block& block) {
  Slab& slab = *block.slab;
  --slab.blocks_in_use;
  --blocks_in_use_;
  if (slab.arena != nullptr) {
    slab.arena->free[slab.size_class].push_front(block);
  } else if (slab.blocks_in_use == 0) {
    discard(slab);
  }
}

bool ShardPool::take(Reservation& reservation) {
  bool whole = true;
  for (const size_t part : {Reservation::arguments, Reservation::reply}) {
    reservation.blocks[part] = take_block(*reservation.arena_, reservation.sizes[part]);
    whole &= reservation.sizes[part] == 0 || reservation.blocks[part] != nullptr;
  }
  for (Block*& block : reservation.blocks) {
    if (!whole && block != nullptr) {
      put_back(*std::exchange(block, nullptr));
    }
  }
  return whole;
}

void ShardPool::wake() {
  if (!woken_.exchange(true)) {
    loop_.post(*this);
  }
}

void ShardPool::run() {
  woken_ = false;
  if (!growing_ && waiting_.empty()) {
    shed(false, pool_.high_watermark());
  }
  serve();
}

// Shards take turns, one call each. One that waits keeps no spare slab, or two could each hold
// half of what the other needs.
void ShardPool::serve() {
  while (!growing_ && !waiting_.empty()) {
    Reservation& first = waiting_.front();
    const bool our_turn = pool_.take_turn(*this);
    if (our_turn && take(first)) {
      waiting_.pop_front();
      counted_ = nullptr;
      pool_.end_turn(*this);
      first.granted();
    } else if (!our_turn || !grow(first)) {
      if (!our_turn) {
        shed(false, 0);
      }
      if (std::exchange(counted_, &first) != &first) {
        counters_.add(Counter::pool_waits);
      }
      return;
    }
  }
  if (!growing_) {
    pool_.end_turn(*this);
    if (pool_.is_contended()) {
      shed(false, 0);
    }
  }
}

bool ShardPool::grow(Reservation& first) {
  auto growth = std::make_shared<Growth>();
  Arena& arena = *first.arena_;
  // The blocks that it can have already are held meanwhile, to keep them from being shed.
  std::array<Block*, 2> held{};
  size_t bytes = 0;
  for (const size_t part : {Reservation::arguments, Reservation::reply}) {
    held[part] = take_block(arena, first.sizes[part]);
    if (first.sizes[part] != 0 && held[part] == nullptr) {
      growth->size_classes.push_back(size_class_for(first.sizes[part]));
      bytes += slab_size(growth->size_classes.back());
    }
  }
  growth->can_wait = pool_.budget() > pool_.least_budget();
  growth->charge = pool_.charge(*this, bytes);
  shed(false, growth->charge ? pool_.high_watermark() : 0);
  for (Block* block : held) {
    if (block != nullptr) {
      put_back(*block);
    }
  }
  if (!growth->charge) {
    return false;
  }
  growing_ = true;
  growth->arena = &open(arena.domain);
  growth->domain = arena.domain;
  loop_.offload([growth] { growth->allocate(); }, [this, growth] { grown(*growth); });
  return true;
}

void ShardPool::grown(Growth& growth) {
  growing_ = false;
  Arena& arena = *growth.arena;
  for (std::unique_ptr<Slab>& slab : growth.slabs) {
    slab->arena = &arena;
    for (Block& block : slab->blocks) {
      arena.free[slab->size_class].push_back(block);
    }
    arena.slabs.push_back(*slab.release());
  }
  if (!trim_.running()) {
    trim_.start(loop_, trim_period);
  }
  if (growth.hit_limit && growth.can_wait) {
    pool_.lower_budget();
    shortage_log(LogLevel::warning, "the pool keeps to {} for now: {}", size_text(pool_.budget()),
                 growth.error);
    growth.error.clear();
  }
  // This turn was taken already: waiting for another would mean shedding the new slabs.
  if (!waiting_.empty() && waiting_.front().arena_ == &arena) {
    if (take(waiting_.front())) {
      counted_ = nullptr;
      take_front(waiting_).granted();
    } else if (!growth.error.empty()) {
      take_front(waiting_).denied(growth.error);
    }
  }
  close(arena);
  serve();
}

void ShardPool::shed(bool idle_only, size_t down_to) {
  size_t used = pool_.used();
  for (auto& [domain, arena] : arenas_) {
    for (auto next = arena.slabs.begin(); next != arena.slabs.end() && used > down_to;) {
      Slab& slab = *next++;
      if (slab.blocks_in_use == 0 && !(idle_only && slab.used_lately)) {
        used -= std::min(used, slab.mapping.bytes().size());
        discard(slab);
      }
    }
  }
}

void ShardPool::discard(Slab& slab) {
  slab.unlink();
  for (Block& block : slab.blocks) {
    block.unlink();
  }
  loop_.offload([owned = std::unique_ptr<Slab>(&slab)] {});
}

void ShardPool::trim() {
  pool_.restore_budget();
  if (!growing_) {
    shed(true, pool_.low_watermark());
  }
  bool any = false;
  for (auto& [domain, arena] : arenas_) {
    for (Slab& slab : arena.slabs) {
      slab.used_lately = false;
      any = true;
    }
  }
  if (any) {
    trim_.start(loop_, trim_period);
  }
}

}  // namespace rdmarpc
