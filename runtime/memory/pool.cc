#include "runtime/memory/pool.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/log.h"
#include "rdmarpc/error.h"
#include "runtime/memory/slab.h"

namespace rdmarpc {
namespace {

constexpr const char* how_to_raise =
    "raise it with 'ulimit -l unlimited', memlock in limits.conf, LimitMEMLOCK= in a systemd unit "
    "or --ulimit memlock=-1 for a container";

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
  std::swap(for_slabs_, other.for_slabs_);
  return *this;
}

Pool::Charge::~Charge() {
  if (bytes_ != 0) {
    pool_->refund(bytes_, for_slabs_);
  }
}

Pool::Charge Pool::Charge::split(size_t bytes) {
  bytes_ -= bytes;
  return {pool_, bytes, for_slabs_};
}

Pool::Pool(const Options& options)
    : options_(options),
      least_budget_(largest_call(options.max_message)),
      budget_(options.budget),
      full_budget_(options.budget) {
  if (options.budget < least_budget_) {
    throw InvalidArgument(fmt::format(
        "a pool budget of {} cannot hold one largest call with its reply, which takes {} KiB; "
        "raise the budget or lower the payload limit",
        size_text(options.budget), least_budget_ >> 10));
  }
}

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
  connection_room_ = usable - full_budget_;
}

void Pool::lower_budget() {
  const std::lock_guard lock(mutex_);
  budget_ = std::min(budget(), std::max(used(), least_budget()));
}

void Pool::restore_budget() {
  const std::lock_guard lock(mutex_);
  if (budget_.exchange(full_budget_) != full_budget_ && !line_.empty()) {
    line_.front()->wake();
  }
}

void Pool::join(Member& member) {
  const std::lock_guard lock(mutex_);
  members_.push_back(&member);
}

void Pool::leave(Member& member) {
  const std::lock_guard lock(mutex_);
  std::erase(members_, &member);
  step_out_of_line(member);
}

bool Pool::take_turn(Member& member) {
  if (!is_contended()) {
    return true;
  }
  const std::lock_guard lock(mutex_);
  if (line_.empty() || line_.front() == &member) {
    return true;
  }
  wait_in_line(member);
  return false;
}

Pool::Charge Pool::charge(Member& member, size_t bytes) {
  const std::lock_guard lock(mutex_);
  if ((!line_.empty() && line_.front() != &member) || used() + bytes > budget()) {
    wait_in_line(member);
    return {};
  }
  used_ += bytes;
  step_out_of_line(member);
  if (used() > high_watermark()) {
    wake_all_but(member);
  }
  return {this, bytes, true};
}

void Pool::end_turn(Member& member) {
  if (is_contended()) {
    const std::lock_guard lock(mutex_);
    step_out_of_line(member);
  }
}

Pool::Charge Pool::charge_connection(size_t bytes, bool growth) {
  const std::lock_guard lock(mutex_);
  if (connection_bytes_ + bytes > connection_room_ / (growth ? 2 : 1)) {
    return {};
  }
  connection_bytes_ += bytes;
  return {this, bytes, false};
}

void Pool::refund(size_t bytes, bool for_slabs) {
  const std::lock_guard lock(mutex_);
  if (!for_slabs) {
    connection_bytes_ -= bytes;
    return;
  }
  used_ -= bytes;
  if (!line_.empty()) {
    line_.front()->wake();
  }
}

void Pool::wait_in_line(Member& member) {
  if (std::ranges::find(line_, &member) == line_.end()) {
    line_.push_back(&member);
    contended_ = true;
    wake_all_but(member);
  }
}

void Pool::step_out_of_line(Member& member) {
  if (std::erase(line_, &member) != 0) {
    contended_ = !line_.empty();
    if (!line_.empty()) {
      line_.front()->wake();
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
