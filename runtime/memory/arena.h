// An Arena is one mapping of the pool, registered once, from which shards cut their slabs. A small
// arena holds exactly one slab. A large one is made of huge pages, and holds slabs of any sizes.
//
// Destroying an Arena blocks and refunds the Pool, so the last owner must release it on a thread
// that runs no loop, and outside the Pool's lock. That lock guards everything else here.
#pragma once

#include <list>
#include <map>
#include <optional>

#include "base/list.h"
#include "runtime/memory/mapping.h"
#include "runtime/memory/pool.h"

namespace rdmarpc {

struct ByAge;
struct BySize;
struct DomainArenas;

class Arena : public ListHook<ByAge>,
              public ListHook<BySize>,
              public std::enable_shared_from_this<Arena> {
 public:
  enum class Kind { small, large };

  /// Blocks. Moves the arena's size out of `cost` into its own charge, unless it throws Error.
  Arena(Kind kind, size_t size, MemoryDomain* domain, Pool::Charge& cost);

  size_t size() const { return mapping_.bytes().size(); }
  uint32_t key() const { return mapping_.key(); }
  Pool::Charge& charge() { return charge_; }
  /// Blocks. The memory stays, for the calls that outlive its device.
  void deregister() { mapping_.take_region(); }

 private:
  friend class ArenaStore;

  bool is_idle() const { return free_bytes_ == size(); }
  /// Returns an empty span if no gap is large enough.
  std::span<std::byte> cut(size_t bytes);
  void put_back(std::span<std::byte> bytes);

  Pool::Charge charge_;  // The charge is first, so that it is refunded once the memory is gone.
  Mapping mapping_;
  const Kind kind_;
  /// The free ranges, by their start. No two of them touch.
  std::map<std::byte*, size_t> gaps_;
  size_t free_bytes_;
  Pool::Time last_used_;
  /// This is null once the store has given the arena up.
  DomainArenas* home_ = nullptr;
  std::list<std::shared_ptr<Arena>>::iterator place_;
};

struct DomainArenas {
  size_t users = 0;
  std::list<std::shared_ptr<Arena>> small;
  /// The oldest is first, and is filled first, so that the others can fall idle.
  std::list<std::shared_ptr<Arena>> large;
  std::map<size_t, List<Arena, BySize>> idle_small;
};

/// An ArenaStore has the arenas of every protection domain that a shard has open. An arena never
/// moves to another domain.
class ArenaStore {
 public:
  void open(const MemoryDomain* domain) { ++domains_[domain].users; }
  /// Undoes one open(). If that was the last, it removes and returns all of the domain's arenas.
  /// Slabs may still lie in some.
  Arenas close(const MemoryDomain* domain);

  void add(const MemoryDomain* domain, std::shared_ptr<Arena> arena);
  bool has_large(const MemoryDomain* domain) const { return !domains_.at(domain).large.empty(); }
  /// Returns an extent without an arena if there is no room.
  Extent take(const MemoryDomain* domain, size_t size);
  /// Without `last_used`, the extent has not been used since take().
  void put_back(const Extent& extent, std::optional<Pool::Time> last_used);
  /// Gives up arenas that have held no slab since `time`, until they come to `bytes`.
  Arenas evict(size_t bytes, Pool::Time time);

  /// The arenas that hold no slab come to this much.
  size_t idle_bytes() const { return idle_bytes_; }
  /// This much is free in the arenas that do hold slabs.
  size_t gap_bytes() const { return gap_bytes_; }

 private:
  void count(Arena& arena);
  void uncount(Arena& arena);
  std::shared_ptr<Arena> remove(Arena& arena);

  /// The arena that has been idle for longest is first.
  List<Arena, ByAge> idle_;
  std::map<const MemoryDomain*, DomainArenas> domains_;
  size_t idle_bytes_ = 0;
  size_t gap_bytes_ = 0;
};

}  // namespace rdmarpc
