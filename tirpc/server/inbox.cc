#include "tirpc/server/inbox.h"

#include <sys/eventfd.h>

#include "base/log.h"
#include "runtime/executor.h"
#include "tirpc/uncancellable.h"

namespace rdmarpc::tirpc {
namespace {

// After this long the program's other transports get their turn.
constexpr std::chrono::microseconds longest_poll{100};

}  // namespace

Inbox::Inbox(Duration loan_period)
    : ready_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      loan_(loan_period) {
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
  Loop& loop = *detail::ExecutorAccess::loop_of(call.executor());
  const auto lock = loan_.lock();
  if (closed_) {
    return false;
  }
  calls_.push_back(std::move(call));
  if (!is_lent_ && !is_ready_) {
    // The loan starts at the end of the pass, when another thread can safely run the loop.
    lend_.schedule(loop);
    if (loop_ == nullptr) {
      epoll_event event{};
      const bool watched = epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, loop.descriptor(), &event) == 0;
      loop_ = watched ? &loop : nullptr;
    }
  }
  return true;
}

void Inbox::watch(int fd, uint32_t events) {
  epoll_event event{events, {}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event);
}

void Inbox::lend() {
  auto lock = loan_.lock();
  set_ready(is_ready_ || !calls_.empty());
  if (calls_.size() == 1 && loop_ != nullptr && !paused_) {
    loop_is_idle_ = false;
    set_lent(true);
    loan_.release();
    loan_.await_recall(lock);
    set_lent(false);
  }
}

void Inbox::set_lent(bool lent) {
  if (std::exchange(is_lent_, lent) != lent) {
    watch(loop_->descriptor(), lent ? uint32_t{EPOLLIN} : 0);
  }
}

// svc_run stops watching the loop at once, or it would spin until the shard's thread got a CPU.
void Inbox::end_loan() {
  if (is_lent_) {
    set_lent(false);
    loan_.recall();
  }
}

// An exception ends the process, as it does on the shard's thread, and so never reaches C.
void Inbox::run_loop(Duration timeout) noexcept {
  const Uncancellable uncancellable;
  auto lock = loan_.lock();
  if (!is_lent_) {
    return;
  }
  loan_.take();
  std::optional<TimePoint> end;
  do {
    lock.unlock();
    const bool awake = loop_->run_once_without_sleep();
    end = end.value_or(loop_->now() + timeout);
    lock.lock();
    loop_is_idle_ = !awake;
  } while (!loop_is_idle_ && calls_.empty() && !closed_ && loop_->now() < *end);
  loan_.release();
  set_ready(!loop_is_idle_ || !calls_.empty());
  if (calls_.size() > 1) {
    end_loan();
  }
}

void Inbox::poll_for_calls() {
  if (const auto lock = loan_.lock(); !calls_.empty()) {
    return;
  }
  run_loop(longest_poll);
}

void Inbox::send_reply() {
  if (std::exchange(needs_reply_pass_, false)) {
    run_loop({});
  }
}

Call Inbox::take() {
  const Uncancellable uncancellable;
  const auto lock = loan_.lock();
  if (calls_.empty()) {
    set_ready(is_lent_ && !loop_is_idle_);
    return {};
  }
  Call call = std::move(calls_.front());
  calls_.pop_front();
  // If the loop is lent, send_reply() or the next poll_for_calls() sends the reply. Otherwise the
  // shard's thread does.
  needs_reply_pass_ = is_lent_;
  return call;
}

void Inbox::set_paused(bool paused) {
  if (paused != paused_) {
    const auto lock = loan_.lock();
    paused_ = paused;
    end_loan();
    watch(ready_.get(), paused ? 0 : uint32_t{EPOLLIN});
  }
}

std::deque<Call> Inbox::close() {
  const auto lock = loan_.lock();
  closed_ = true;
  end_loan();
  return std::exchange(calls_, {});
}

}  // namespace rdmarpc::tirpc
