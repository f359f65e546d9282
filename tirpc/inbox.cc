#include "tirpc/inbox.h"

#include <sys/eventfd.h>

#include "base/log.h"
#include "svc/shard.h"
#include "tirpc/uncancellable.h"

namespace rdmarpc::tirpc {
namespace {

// The shard looks this often whether its loop is being run.
constexpr std::chrono::milliseconds loan_period{2};
// Then the program's other transports get their turn.
constexpr std::chrono::microseconds longest_look{100};

}  // namespace

Inbox::Inbox()
    : ready_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  epoll_event event{EPOLLIN, {}};
  if (!ready_ || !epoll_ || epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, ready_.get(), &event) != 0) {
    const int error = errno;
    throw Error(
        fmt::format("cannot make a descriptor: {}; raise the limit (ulimit -n)", errno_text(error)),
        error);
  }
}

void Inbox::set_ready(bool ready) {
  if (std::exchange(is_ready_, ready) != ready) {
    eventfd_t count = 1;
    ready ? eventfd_write(ready_.get(), count) : eventfd_read(ready_.get(), &count);
  }
}

bool Inbox::put(Call& call) {
  xprt::Loop& loop = svc::CallState::of(call).shard.loop();
  const std::lock_guard lock(mutex_);
  if (closed_) {
    return false;
  }
  calls_.push_back(std::move(call));
  if (holder_ == Holder::shard && !is_ready_) {
    // At the end of the pass, which leaves the loop fit for another thread.
    lend_.schedule(loop);
    if (loop_ == nullptr) {
      epoll_event event{};
      const bool watched = epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, loop.descriptor(), &event) == 0;
      loop_ = watched ? &loop : nullptr;
    }
  }
  return true;
}

void Inbox::watch_loop(uint32_t events) {
  epoll_event event{events, {}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, loop_->descriptor(), &event);
}

void Inbox::lend() {
  std::unique_lock lock(mutex_);
  const bool lends = calls_.size() == 1 && loop_ != nullptr;
  if (lends) {
    holder_ = Holder::nobody;
    resting_ = wanted_back_ = false;
    watch_loop(EPOLLIN);
  }
  set_ready(is_ready_ || !calls_.empty());
  if (!lends) {
    return;
  }
  const auto is_due = [this] { return holder_ == Holder::nobody && (wanted_back_ || closed_); };
  for (uint64_t seen = turns_; !returned_.wait_for(lock, loan_period, is_due); seen = turns_) {
    if (holder_ == Holder::nobody && turns_ == seen) {
      break;
    }
  }
  holder_ = Holder::shard;
  watch_loop(0);
}

void Inbox::run_loop(xprt::Duration patience) {
  const Uncancellable whole;
  std::unique_lock lock(mutex_);
  if (holder_ != Holder::nobody || wanted_back_ || closed_ || is_inherited()) {
    return;
  }
  holder_ = Holder::program;
  std::optional<xprt::TimePoint> end;
  do {
    lock.unlock();
    const bool awake = loop_->run_awake();
    end = end.value_or(loop_->now() + patience);
    lock.lock();
    resting_ = !awake;
  } while (!resting_ && calls_.empty() && !closed_ && loop_->now() < *end);
  holder_ = Holder::nobody;
  ++turns_;
  wanted_back_ = calls_.size() > 1;
  set_ready(!resting_ || !calls_.empty());
  if (wanted_back_ || closed_) {
    returned_.notify_one();
  }
}

void Inbox::look_for_calls() {
  if (const std::lock_guard lock(mutex_); !calls_.empty()) {
    return;
  }
  run_loop(longest_look);
}

void Inbox::send_replies() { run_loop({}); }

Call Inbox::take() {
  const Uncancellable whole;
  const std::lock_guard lock(mutex_);
  if (calls_.empty()) {
    set_ready(holder_ == Holder::nobody && !resting_ && !wanted_back_ && !closed_);
    return {};
  }
  Call call = std::move(calls_.front());
  calls_.pop_front();
  return call;
}

std::deque<Call> Inbox::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  returned_.notify_one();
  return std::exchange(calls_, {});
}

}  // namespace rdmarpc::tirpc
