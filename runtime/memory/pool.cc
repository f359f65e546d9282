#include "runtime/memory/pool.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/log.h"
#include "rdmarpc/error.h"
#include "runtime/memory/slab.h"

namespace rdmarpc {
namespace {

constexpr const char* how_to_raise =
    "raise it with 'ulimit -l unlimited', memlock in limits.conf, LimitMEMLOCK= in a systemd unit "
    "or --ulimit memlock=-1 for a container";

// An arena of a twentieth of the budget can stay under the default low watermark. The upper limit
// keeps a registration to milliseconds.
constexpr size_t large_arenas_in_budget = 20;
constexpr size_t largest_arena = size_t{32} << 20;
// With fewer slabs in an arena, too much of the arena would be wasted.
constexpr size_t least_slabs_in_large_arena = 8;

// A call holds two blocks, and at worst each needs a slab of its own.
size_t largest_call(size_t max_message) {
  size_t slab = 0;
  for (unsigned size_class = 0; size_class <= size_class_for(max_message); ++size_class) {
    slab = std::max(slab, slab_size(size_class));
  }
  return 2 * slab;
}

// The capability counts only in the first user namespace, which has a fixed inode number.
bool may_lock_without_limit() {
  constexpr ino_t first_user_namespace = 0xeffffffd;
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  struct stat status{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0 &&
         stat("/proc/self/ns/user", &status) == 0 && status.st_ino == first_user_namespace;
}

}  // namespace

Pool::Charge::Charge(Charge&& other) noexcept { *this = std::move(other); }

Pool::Charge& Pool::Charge::operator=(Charge&& other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(bytes_, other.bytes_);
  std::swap(for_, other.for_);
  return *this;
}

Pool::Charge::~Charge() {
  if (bytes_ != 0) {
    pool_->refund(bytes_, for_);
  }
}

Pool::Charge Pool::Charge::split(size_t bytes) {
  bytes_ -= bytes;
  return {pool_, bytes, for_};
}

Pool::Pool(const Options& options)
    : options_(options),
      least_budget_(largest_call(options.max_message)),
      budget_(options.budget),
      full_budget_(options.budget),
      arenas_(std::make_unique<ArenaStore>()) {
  if (options.budget < least_budget_) {
    throw InvalidArgument(fmt::format(
        "a pool budget of {} cannot hold one largest call with its reply, which takes {} KiB; "
        "raise the budget or lower the payload limit",
        size_text(options.budget), least_budget_ >> 10));
  }
}

Pool::~Pool() = default;

void Pool::fit_to_locked_limit(size_t limit, size_t connection_bytes) {
  const std::lock_guard lock(mutex_);
  if (limit >= locked_limit_) {
    return;
  }
  // An eighth is left for the spare room in shared completion queues, which NICs count too.
  const size_t usable = limit - limit / 8;
  const size_t call = least_budget_;
  if (usable < call + connection_bytes) {
    throw Error(fmt::format(
        "RLIMIT_MEMLOCK is {}, but one largest call on RDMA needs {} KiB of locked memory; {}",
        size_text(limit), ((call + connection_bytes) * 8 / 7 >> 10) + 1, how_to_raise));
  }
  const size_t slabs = std::clamp(usable / 3 * 2, call, usable - connection_bytes);
  locked_limit_ = limit;
  if (slabs < full_budget_) {
    log(LogLevel::warning, "RLIMIT_MEMLOCK is {}, so the pool gets {} in place of {}; {}",
        size_text(limit), size_text(slabs), size_text(full_budget()), how_to_raise);
    budget_ = full_budget_ = slabs;
  }
  // At worst the gaps in large arenas take as much again as the budget.
  allows_large_arenas_ = usable / 3 >= full_budget_;
  connection_room_ = usable - full_budget_ * (allows_large_arenas_ ? 2 : 1);
}

void Pool::lower_budget() {
  const std::lock_guard lock(mutex_);
  budget_ = std::min(budget(), std::max(used(), least_budget()));
}

void Pool::restore_budget() {
  const std::lock_guard lock(mutex_);
  if (budget_.exchange(full_budget_) != full_budget_ && !wait_queue_.empty()) {
    wait_queue_.front()->wake();
  }
}

void Pool::join(Member& member) {
  const std::lock_guard lock(mutex_);
  members_.push_back(&member);
}

void Pool::leave(Member& member) {
  const std::lock_guard lock(mutex_);
  std::erase(members_, &member);
  dequeue(member);
}

bool Pool::take_turn(Member& member) {
  if (!is_contended()) {
    return true;
  }
  const std::lock_guard lock(mutex_);
  if (wait_queue_.empty() || wait_queue_.front() == &member) {
    return true;
  }
  enqueue(member);
  return false;
}

void Pool::open(const MemoryDomain* domain) {
  const std::lock_guard lock(mutex_);
  arenas_->open(domain);
}

Arenas Pool::close(const MemoryDomain* domain) {
  const std::lock_guard lock(mutex_);
  return arenas_->close(domain);
}

Pool::Supply Pool::supply(Member& member, const MemoryDomain* domain, std::span<const size_t> sizes,
                          bool is_overdue) {
  Supply supply;
  const std::lock_guard lock(mutex_);
  if (wait_queue_.empty() || wait_queue_.front() == &member) {
    for (const size_t size : sizes) {
      if (Extent extent = arenas_->take(domain, size); extent.arena) {
        supply.extents.push_back(std::move(extent));
      } else {
        supply.missing.push_back(size);
      }
    }
    supply.is_granted = supply.missing.empty() || make_room(supply, domain, is_overdue);
  }
  if (!supply.is_granted) {
    for (const Extent& extent : std::exchange(supply.extents, {})) {
      arenas_->put_back(extent, std::nullopt);
    }
    enqueue(member);
    return supply;
  }
  dequeue(member);
  if (supply.charge && used() > high_watermark()) {
    wake_all_but(member);
  }
  return supply;
}

// A large arena in a connection's own domain would be mostly unused, and unregistered memory gains
// nothing from one.
size_t Pool::large_size_for(const MemoryDomain* domain, size_t slab) const {
  const size_t size = std::min(full_budget() / large_arenas_in_budget, largest_arena) /
                      huge_page_size * huge_page_size;
  return allows_large_arenas_ && domain != nullptr && domain->is_shared() &&
                 size >= least_slabs_in_large_arena * slab
             ? size
             : 0;
}

bool Pool::make_room(Supply& supply, const MemoryDomain* domain, bool is_overdue) {
  const size_t kept = used() - evicted_bytes_ - arenas_->idle_bytes();
  size_t limit = budget();
  size_t bytes = large_size_for(domain, std::ranges::max(supply.missing));
  if (bytes != 0 && kept + bytes <= limit) {
    supply.large_size = bytes;
  } else if (bytes != 0 && arenas_->has_large(domain) && !is_overdue) {
    // A large arena will soon have a gap, so wait for it. Small arenas would be made anew whenever
    // the sizes of calls change.
    return false;
  } else {
    bytes = std::reduce(supply.missing.begin(), supply.missing.end());
    limit += is_overdue ? std::min(arenas_->gap_bytes(), SIZE_MAX - limit) : 0;
    if (kept + bytes > limit) {
      return false;
    }
  }
  supply.evicted = evict_down_to(high_watermark() - std::min(bytes, high_watermark()), Time::max());
  if (used() + bytes > limit) {
    return false;
  }
  used_ += bytes;
  supply.charge = {this, bytes, Charge::For::arena};
  return true;
}

Arenas Pool::evict_down_to(size_t bytes, Time idle_since) {
  const size_t staying = used() - evicted_bytes_;
  Arenas evicted = arenas_->evict(staying - std::min(bytes, staying), idle_since);
  for (const std::shared_ptr<Arena>& arena : evicted) {
    arena->charge().for_ = Charge::For::evicted_arena;
    evicted_bytes_ += arena->size();
  }
  return evicted;
}

std::vector<Extent> Pool::add(const MemoryDomain* domain, Arenas made,
                              std::span<const size_t> sizes) {
  std::vector<Extent> extents;
  const std::lock_guard lock(mutex_);
  for (std::shared_ptr<Arena>& arena : made) {
    arenas_->add(domain, std::move(arena));
  }
  for (const size_t size : sizes) {
    if (Extent extent = arenas_->take(domain, size); extent.arena) {
      extents.push_back(std::move(extent));
    }
  }
  if (!wait_queue_.empty()) {
    wait_queue_.front()->wake();
  }
  return extents;
}

void Pool::put_back(const Member& member, Extent extent, Time last_used) {
  const std::lock_guard lock(mutex_);
  arenas_->put_back(extent, last_used);
  // Once the lock is released another shard may evict the arena, and this reference could then be
  // the last.
  extent.arena.reset();
  if (!wait_queue_.empty() && wait_queue_.front() != &member) {
    wait_queue_.front()->wake();
  }
}

Arenas Pool::trim(Time time) {
  const std::lock_guard lock(mutex_);
  return evict_down_to(low_watermark(), time);
}

bool Pool::is_sparse() {
  const std::lock_guard lock(mutex_);
  return arenas_->gap_bytes() > std::max(used() / 2, low_watermark());
}

void Pool::end_turn(Member& member) {
  if (is_contended()) {
    const std::lock_guard lock(mutex_);
    dequeue(member);
  }
}

Pool::Charge Pool::charge_connection(size_t bytes, bool growth) {
  const std::lock_guard lock(mutex_);
  if (connection_bytes_ + bytes > connection_room_ / (growth ? 2 : 1)) {
    return {};
  }
  connection_bytes_ += bytes;
  return {this, bytes, Charge::For::connection};
}

void Pool::refund(size_t bytes, Charge::For purpose) {
  const std::lock_guard lock(mutex_);
  if (purpose == Charge::For::connection) {
    connection_bytes_ -= bytes;
    return;
  }
  used_ -= bytes;
  evicted_bytes_ -= purpose == Charge::For::evicted_arena ? bytes : 0;
  if (!wait_queue_.empty()) {
    wait_queue_.front()->wake();
  }
}

void Pool::enqueue(Member& member) {
  if (std::ranges::find(wait_queue_, &member) == wait_queue_.end()) {
    wait_queue_.push_back(&member);
    contended_ = true;
    wake_all_but(member);
  }
}

void Pool::dequeue(Member& member) {
  if (std::erase(wait_queue_, &member) != 0) {
    contended_ = !wait_queue_.empty();
    if (!wait_queue_.empty()) {
      wait_queue_.front()->wake();
    }
  }
}

void Pool::wake_all_but(const Member& member) {
  for (Member* other : members_) {
    if (other != &member) {
      other->wake();
    }
  }
}

size_t locked_memory_limit() {
  rlimit limit{};
  const bool limited = getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  return limited && !may_lock_without_limit() ? limit.rlim_cur : SIZE_MAX;
}

}  // namespace rdmarpc
