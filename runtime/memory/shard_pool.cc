#include "runtime/memory/shard_pool.h"

#include <exception>
#include <numeric>
#include <utility>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc {
namespace {

constexpr std::chrono::seconds trim_period{2};
constexpr std::chrono::milliseconds overdue_after{2};

BoundedLog shortage_log;

}  // namespace

struct ShardPool::Growth {
  SlabCache* cache = nullptr;
  std::shared_ptr<MemoryDomain> domain;
  std::vector<unsigned> size_classes;
  Pool::Supply supply;
  Arenas made;
  std::string error;
  bool hit_limit = false;
  /// Whether the budget is larger than one largest call needs. If so, a call whose memory the
  /// device refuses can wait for other calls to free theirs.
  bool can_wait = false;

  void allocate() {
    // A device that refuses a large arena may still take what this call needs.
    if (supply.large_size == 0 || !make(Arena::Kind::large, {&supply.large_size, 1})) {
      make(Arena::Kind::small, supply.missing);
    }
    supply.charge = {};
    domain.reset();
  }

  bool make(Arena::Kind kind, std::span<const size_t> sizes) {
    error.clear();
    hit_limit = false;
    try {
      for (const size_t size : sizes) {
        made.push_back(std::make_shared<Arena>(kind, size, domain.get(), supply.charge));
      }
    } catch (const Error& failure) {
      error = failure.what();
      hit_limit = failure.cause() == ENOMEM;
    } catch (const std::exception& failure) {
      error = failure.what();
    }
    return error.empty();
  }
};

ShardPool::ShardPool(Pool& pool, Loop& loop, Counters& counters)
    : pool_(pool),
      loop_(loop),
      counters_(counters),
      serve_([this] { serve(); }),
      trim_([this] { trim(); }),
      overdue_([this] {
        is_overdue_ = !waiting_.empty();
        serve();
      }) {
  pool_.join(*this);
}

ShardPool::~ShardPool() {
  pool_.leave(*this);
  while (!orphans_.empty()) {
    const std::shared_ptr<Arena> perhaps_last = orphans_.front().extent.arena;
    hand_back(orphans_.front(), {});
  }
  for (auto& [domain, cache] : caches_) {
    while (!cache.slabs.empty()) {
      hand_back(cache.slabs.front(), {});
    }
    pool_.close(domain);
  }
}

SlabCache& ShardPool::open(const std::shared_ptr<MemoryDomain>& domain) {
  SlabCache& cache = caches_[domain.get()];
  if (!cache.is_linked()) {
    cache.domain = domain;
    caches_by_age_.push_back(cache);
    pool_.open(domain.get());
  }
  ++cache.users;
  return cache;
}

void ShardPool::close(SlabCache& cache) {
  // Unregistered slabs pin no device, so they stay for the next connection.
  if (--cache.users != 0 || !cache.domain) {
    return;
  }
  while (!cache.slabs.empty()) {
    Slab& slab = cache.slabs.front();
    if (slab.blocks_in_use == 0) {
      hand_back(slab, loop_.now());
    } else {
      slab.cache = nullptr;
      slab.unlink();
      orphans_.push_back(slab);
    }
  }
  const MemoryDomain* const key = cache.domain.get();
  loop_.offload([domain = std::move(cache.domain), arenas = pool_.close(key)] {
    for (const std::shared_ptr<Arena>& arena : arenas) {
      arena->deregister();
    }
  });
  caches_.erase(key);
}

bool ShardPool::reserve(SlabCache& cache, Reservation& reservation, bool may_overtake) {
  reservation.cache_ = &cache;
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

Block* ShardPool::take_block(SlabCache& cache, size_t size) {
  List<Block>& free = cache.free[size_class_for(size)];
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
  if (slab.cache != nullptr) {
    slab.cache->free[slab.size_class].push_front(block);
  } else if (slab.blocks_in_use == 0) {
    discard_orphan(slab);
  }
}

bool ShardPool::take(Reservation& reservation) {
  bool whole = true;
  for (const size_t part : {Reservation::arguments, Reservation::reply}) {
    reservation.blocks[part] = take_block(*reservation.cache_, reservation.sizes[part]);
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
  if (!growing_ && waiting_.empty() && pool_.used() > pool_.high_watermark()) {
    return_spare_slabs();
  }
  serve();
}

// Shards take turns, one call each. A shard that waits keeps no spare slab, or two shards could
// each hold half of what the other needs.
void ShardPool::serve() {
  while (!growing_ && !waiting_.empty()) {
    Reservation& first = waiting_.front();
    const bool our_turn = pool_.take_turn(*this);
    if (our_turn && take(first)) {
      is_overdue_ = false;
      pool_.end_turn(*this);
      grant_first();
    } else if (!our_turn || !grow(first)) {
      if (!our_turn) {
        return_spare_slabs();
      }
      if (std::exchange(counted_, &first) != &first) {
        counters_.add(Counter::pool_waits);
      }
      if (!is_overdue_ && !overdue_.running()) {
        overdue_.start(loop_, overdue_after);
      }
      return;
    }
  }
  if (!growing_) {
    is_overdue_ = false;
    overdue_.cancel();
    pool_.end_turn(*this);
    if (pool_.is_contended()) {
      return_spare_slabs();
    }
  }
}

void ShardPool::grant_first() {
  counted_ = nullptr;
  overdue_.cancel();
  take_front(waiting_).granted();
}

// Returns false if the shard has to wait in the Pool's queue.
bool ShardPool::grow(Reservation& first) {
  SlabCache& cache = *first.cache_;
  // Blocks that are already available are held meanwhile, so that their slabs are not given back.
  std::array<Block*, 2> held{};
  std::vector<unsigned> classes;
  std::vector<size_t> sizes;
  for (const size_t part : {Reservation::arguments, Reservation::reply}) {
    held[part] = take_block(cache, first.sizes[part]);
    if (first.sizes[part] != 0 && held[part] == nullptr) {
      classes.push_back(size_class_for(first.sizes[part]));
      sizes.push_back(slab_size(classes.back()));
    }
  }
  const auto ask = [&] {
    Pool::Supply answer = pool_.supply(*this, cache.domain.get(), sizes, is_overdue_);
    destroy(std::move(answer.evicted));
    return answer;
  };
  const bool can_wait = pool_.budget() > pool_.least_budget();
  if (pool_.used() + std::reduce(sizes.begin(), sizes.end()) > pool_.high_watermark()) {
    return_spare_slabs();
  }
  Pool::Supply supply = ask();
  if (!supply.is_granted && return_spare_slabs()) {
    supply = ask();
  }
  for (Block* block : held) {
    if (block != nullptr) {
      put_back(*block);
    }
  }
  if (!supply.is_granted) {
    return false;
  }
  add_slabs(cache, classes, std::move(supply.extents));
  // Serve the call now, since waiting for another turn would mean giving the new slabs back.
  if (supply.missing.empty() && take(first)) {
    is_overdue_ = false;
    grant_first();
    return true;
  }
  growing_ = true;
  const auto growth = std::make_shared<Growth>();
  growth->cache = &open(cache.domain);
  growth->domain = cache.domain;
  growth->size_classes = std::move(classes);
  growth->supply = std::move(supply);
  growth->can_wait = can_wait;
  loop_.offload([growth] { growth->allocate(); }, [this, growth] { grown(*growth); });
  return true;
}

// Each extent becomes a slab of the size class in `classes` that matches its size. That entry is
// then removed from `classes`.
void ShardPool::add_slabs(SlabCache& cache, std::vector<unsigned>& classes,
                          std::vector<Extent> extents) {
  for (Extent& extent : extents) {
    const auto size_class = std::ranges::find(classes, extent.bytes.size(), slab_size);
    auto slab = std::make_unique<Slab>(*size_class, std::move(extent));
    classes.erase(size_class);
    slab->cache = &cache;
    for (Block& block : slab->blocks) {
      cache.free[slab->size_class].push_back(block);
    }
    cache.slabs.push_back(*slab.release());
  }
  if (!trim_.running()) {
    trim_.start(loop_, trim_period);
  }
}

void ShardPool::grown(Growth& growth) {
  growing_ = false;
  SlabCache& cache = *growth.cache;
  add_slabs(cache, growth.size_classes,
            pool_.add(cache.domain.get(), std::move(growth.made), growth.supply.missing));
  is_overdue_ &= growth.error.empty();
  if (growth.hit_limit && growth.can_wait) {
    pool_.lower_budget();
    shortage_log(LogLevel::warning, "the pool keeps to {} for now: {}", size_text(pool_.budget()),
                 growth.error);
    growth.error.clear();
  }
  // Serve the call now, since waiting for another turn would mean giving the new slabs back.
  if (!waiting_.empty() && waiting_.front().cache_ == &cache) {
    if (take(waiting_.front())) {
      grant_first();
    } else if (!growth.error.empty()) {
      take_front(waiting_).denied(growth.error);
    }
  }
  close(cache);
  serve();
}

bool ShardPool::return_spare_slabs() {
  bool any = false;
  for (SlabCache& cache : caches_by_age_) {
    for (auto next = cache.slabs.begin(); next != cache.slabs.end();) {
      Slab& slab = *next++;
      if (slab.blocks_in_use == 0) {
        hand_back(slab, loop_.now());
        any = true;
      }
    }
  }
  return any;
}

void ShardPool::hand_back(Slab& slab, TimePoint last_used) {
  const std::unique_ptr<Slab> owned(&slab);
  pool_.put_back(*this, std::move(slab.extent), last_used);
}

void ShardPool::discard_orphan(Slab& slab) {
  Arenas perhaps_last{slab.extent.arena};
  hand_back(slab, loop_.now());
  destroy(std::move(perhaps_last));
}

void ShardPool::destroy(Arenas arenas) {
  if (!arenas.empty()) {
    loop_.offload([owned = std::move(arenas)] {});
  }
}

void ShardPool::trim() {
  pool_.restore_budget();
  const TimePoint period_start = loop_.now() - trim_period;
  const bool returns_spares = !growing_ && pool_.used() > pool_.low_watermark();
  // Slabs that are taken again come from the oldest arenas, so that the newer arenas can be freed.
  const bool compacts = returns_spares && pool_.is_sparse();
  bool any = false;
  for (SlabCache& cache : caches_by_age_) {
    for (auto next = cache.slabs.begin(); next != cache.slabs.end();) {
      Slab& slab = *next++;
      const bool used_lately = std::exchange(slab.used_lately, false);
      if (returns_spares && slab.blocks_in_use == 0 && (!used_lately || compacts)) {
        hand_back(slab, used_lately ? loop_.now() : period_start);
      } else {
        any = true;
      }
    }
  }
  destroy(pool_.trim(period_start));
  if (any || pool_.used() > pool_.low_watermark()) {
    trim_.start(loop_, trim_period);
  }
  if (!waiting_.empty()) {
    serve_.schedule(loop_);
  }
}

}  // namespace rdmarpc
