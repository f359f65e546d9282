#include "runtime/memory/arena.h"

#include <algorithm>

namespace rdmarpc {

Arena::Arena(Kind kind, size_t size, MemoryDomain* domain, Pool::Charge& cost)
    : mapping_(size, domain, MemoryDomain::Use::bulk),
      kind_(kind),
      gaps_{{mapping_.bytes().data(), size}},
      free_bytes_(size) {
  charge_ = cost.split(size);
}

std::span<std::byte> Arena::cut(size_t bytes) {
  const auto gap =
      std::ranges::find_if(gaps_, [&](const auto& each) { return each.second >= bytes; });
  if (gap == gaps_.end()) {
    return {};
  }
  free_bytes_ -= bytes;
  gap->second -= bytes;
  const std::span<std::byte> end(gap->first + gap->second, bytes);
  if (gap->second == 0) {
    gaps_.erase(gap);
  }
  return end;
}

void Arena::put_back(std::span<std::byte> bytes) {
  free_bytes_ += bytes.size();
  const auto join_next = [this](auto gap) {
    const auto next = std::next(gap);
    if (next != gaps_.end() && gap->first + gap->second == next->first) {
      gap->second += next->second;
      gaps_.erase(next);
    }
  };
  const auto gap = gaps_.emplace(bytes.data(), bytes.size()).first;
  join_next(gap);
  if (gap != gaps_.begin()) {
    join_next(std::prev(gap));
  }
}

Arenas ArenaStore::close(const MemoryDomain* domain) {
  Arenas all;
  DomainArenas& home = domains_.at(domain);
  if (--home.users == 0) {
    for (auto* const list : {&home.small, &home.large}) {
      while (!list->empty()) {
        all.push_back(remove(*list->front()));
      }
    }
    domains_.erase(domain);
  }
  return all;
}

void ArenaStore::add(const MemoryDomain* domain, std::shared_ptr<Arena> arena) {
  Arena& added = *arena;
  added.home_ = &domains_.at(domain);
  auto& list = added.kind_ == Arena::Kind::large ? added.home_->large : added.home_->small;
  added.place_ = list.insert(list.end(), std::move(arena));
  count(added);
}

Extent ArenaStore::take(const MemoryDomain* domain, size_t size) {
  const auto cut_from = [&](Arena& arena) {
    uncount(arena);
    const std::span<std::byte> bytes = arena.cut(size);
    count(arena);
    return bytes.empty() ? Extent{} : Extent{arena.shared_from_this(), bytes};
  };
  DomainArenas& home = domains_.at(domain);
  for (const std::shared_ptr<Arena>& arena : home.large) {
    if (arena->free_bytes_ >= size) {
      if (Extent extent = cut_from(*arena); extent.arena) {
        return extent;
      }
    }
  }
  List<Arena, BySize>& idle = home.idle_small[size];
  return idle.empty() ? Extent{} : cut_from(idle.back());
}

void ArenaStore::put_back(const Extent& extent, std::optional<Pool::Time> last_used) {
  Arena& arena = *extent.arena;
  uncount(arena);
  arena.put_back(extent.bytes);
  arena.last_used_ = std::max(arena.last_used_, last_used.value_or(arena.last_used_));
  count(arena);
}

Arenas ArenaStore::evict(size_t bytes, Pool::Time time) {
  Arenas evicted;
  for (auto next = idle_.begin(); next != idle_.end() && bytes != 0;) {
    Arena& arena = *next++;
    if (arena.last_used_ <= time) {
      bytes -= std::min(bytes, arena.size());
      evicted.push_back(remove(arena));
    }
  }
  return evicted;
}

void ArenaStore::count(Arena& arena) {
  if (!arena.is_idle()) {
    gap_bytes_ += arena.free_bytes_;
  } else if (arena.home_ != nullptr) {
    idle_bytes_ += arena.size();
    idle_.push_back(arena);
    if (arena.kind_ == Arena::Kind::small) {
      arena.home_->idle_small[arena.size()].push_back(arena);
    }
  }
}

void ArenaStore::uncount(Arena& arena) {
  if (!arena.is_idle()) {
    gap_bytes_ -= arena.free_bytes_;
  } else if (arena.home_ != nullptr) {
    idle_bytes_ -= arena.size();
    arena.ListHook<ByAge>::unlink();
    arena.ListHook<BySize>::unlink();
  }
}

std::shared_ptr<Arena> ArenaStore::remove(Arena& arena) {
  uncount(arena);
  std::shared_ptr<Arena> removed = std::move(*arena.place_);
  (arena.kind_ == Arena::Kind::large ? arena.home_->large : arena.home_->small).erase(arena.place_);
  arena.home_ = nullptr;
  count(arena);
  return removed;
}

}  // namespace rdmarpc
