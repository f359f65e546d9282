#include "runtime/loop.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <thread>

#include "base/log.h"
#include "rdmarpc/error.h"
#include "runtime/helper_threads.h"

namespace rdmarpc {
namespace {

constexpr size_t scratch_size = size_t{256} << 10;
// While something cheaper is being polled, epoll is asked on one pass in this many.
constexpr unsigned epoll_period = 16;
constexpr unsigned busy_streak = 2;
// Removing a stream from epoll and adding it again costs about this many epoll wake-ups.
constexpr unsigned guesses_to_leave_epoll = 8;

struct ClosedMark final : PostedWork {
  void run() override {}
};
ClosedMark closed_mark;

BoundedLog inherited_log;

struct PostedJob final : PostedWork {
  explicit PostedJob(Job held) : job(std::move(held)) {}
  void run() override {
    const std::unique_ptr<PostedJob> self(this);
    job();
  }
  Job job;
};

[[noreturn]] void fail(const char* what) {
  const int error = errno;
  throw Error(fmt::format("cannot {}: {}; raise the limit on open files (ulimit -n)", what,
                          errno_text(error)),
              error);
}

}  // namespace

constinit thread_local const Loop* Loop::current_ = nullptr;

// A process that a handler forks runs no loop, so it may make blocking calls on new clients.
const int Loop::atfork_registration = pthread_atfork(nullptr, nullptr, [] { current_ = nullptr; });

class Loop::Running {
 public:
  explicit Running(const Loop& loop) : outer_(std::exchange(current_, &loop)) {}
  ~Running() { current_ = outer_; }

 private:
  const Loop* outer_;
};

Watch::Watch(Loop& loop, int fd, Handler handler, Kind kind)
    : loop_(loop), fd_(fd), handler_(std::move(handler)), kind_(kind) {
  if (kind != Kind::borrowed) {
    parent_only_.emplace(fd);
  }
  epoll_event event{events_, {this}};
  if (epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_ADD, fd_, &event) != 0) {
    const int error = errno;
    throw Error(fmt::format("cannot watch a descriptor: {}{}", errno_text(error),
                            error == ENOSPC ? "; raise fs.epoll.max_user_watches" : ""),
                error);
  }
}

Watch::~Watch() {
  epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, fd_, nullptr);
  for (epoll_event& event : std::span(loop_.events_).first(loop_.event_count_)) {
    if (event.data.ptr == this) {
      event.events = 0;
    }
  }
  if (loop_.last_watch_ == this) {
    loop_.last_watch_ = nullptr;
  }
  if (loop_.out_of_epoll_ == this) {
    loop_.out_of_epoll_ = nullptr;
  }
}

void Watch::want(uint32_t events) {
  if (events != events_) {
    events_ = events;
    epoll_event event{events, {this}};
    if (loop_.out_of_epoll_ == this) {
      loop_.restore_to_epoll();
    } else {
      epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_MOD, fd_, &event);
    }
  }
}

void Timer::start(Loop& loop, Duration delay) {
  cancel();
  if (!loop.is_current()) {
    loop.read_clock();
  }
  // The deadline is always in the future, so that a timer which restarts itself cannot hold up a
  // pass.
  deadline_ = loop.now_ + std::clamp(delay, Duration{1}, TimePoint::max() - loop.now_);
  loop.add_timer(*this);
}

Loop::Loop(const Options& options)
    : options_(options),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  // The event is edge-triggered, so that the counter never has to be read.
  epoll_event event{EPOLLIN | EPOLLET, {nullptr}};
  if (!epoll_ || !wake_ || epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, wake_.get(), &event) != 0) {
    fail("create an event loop");
  }
  if (options_.environment == nullptr) {
    own_environment_ = std::make_unique<HelperThreads>();
    options_.environment = own_environment_.get();
  }
  read_clock();
}

Loop::~Loop() {
  while (own_environment_ && offloading() && posted_.load() != &closed_mark) {
    run_once();
  }
  close();
  own_environment_.reset();
  while (posting_.load() != 0) {
    std::this_thread::yield();
  }
}

void Loop::read_clock() { now_ = options_.environment->now(); }

bool Loop::post(PostedWork& task) {
  if (creator_.is_inherited()) {
    inherited_log(LogLevel::error, "{}", inherited_text);
    return false;
  }
  ++posting_;
  PostedWork* head = posted_.load();
  bool open = true;
  do {
    open = head != &closed_mark;
    task.next_ = head;
  } while (open && !posted_.compare_exchange_weak(head, &task));
  if (open && sleeping_.load() && sleeping_.exchange(false)) {
    eventfd_write(wake_.get(), 1);
  }
  --posting_;
  return open;
}

bool Loop::post(Job job) {
  auto* task = new PostedJob(std::move(job));
  if (post(*task)) {
    return true;
  }
  delete task;
  return false;
}

void Loop::offload(Job work, Job then) {
  ++offloads_;
  options_.environment->offload([this, work = std::move(work), then = std::move(then)]() mutable {
    work();
    work = {};
    post([this, then = std::move(then)]() mutable {
      --offloads_;
      if (then) {
        then();
      }
    });
  });
}

void Loop::set_max_helpers(size_t count) {
  if (own_environment_) {
    own_environment_->set_max_threads(count);
  }
}

bool Loop::add(ShutdownHook& hook) {
  if (!shutting_down_) {
    shutdown_hooks_.push_back(hook);
  }
  return !shutting_down_;
}

void Loop::run_shutdown_hooks() {
  shutting_down_ = true;
  while (!shutdown_hooks_.empty()) {
    take_front(shutdown_hooks_).shut_down();
  }
}

void Loop::close() {
  run_shutdown_hooks();
  const Running running(*this);
  PostedWork* const newest = posted_.exchange(&closed_mark);
  if (newest != &closed_mark) {
    run_all(newest);
    run_deferred();
  }
}

std::span<std::byte> Loop::scratch() {
  if (!scratch_) {
    scratch_ = std::make_unique_for_overwrite<std::byte[]>(scratch_size);
  }
  return {scratch_.get(), scratch_size};
}

void Loop::add_timer(Timer& timer) {
  auto later = timers_in_order_.end();
  while (later != timers_in_order_.begin() && timer < *std::prev(later)) {
    --later;
  }
  timers_in_order_.erase_and_dispose(later, timers_in_order_.end(),
                                     [this](Timer* moved) { other_timers_.insert(*moved); });
  timers_in_order_.push_back(timer);
}

TimePoint Loop::next_deadline() const {
  const auto first_of = [](const auto& timers) {
    return timers.empty() ? TimePoint::max() : timers.begin()->deadline_;
  };
  return std::min(first_of(timers_in_order_), first_of(other_timers_));
}

bool Loop::run_once(Duration max_sleep) {
  return run_pass(max_sleep > Duration::zero(), max_sleep) == Pass::worked;
}

bool Loop::run_once_without_sleep() {
  sleeping_.store(false, std::memory_order_relaxed);
  // An event that brought no work may still have used up a poller's arm().
  if (run_pass(true, {}) != Pass::idle || !last_epoll_was_empty_ || out_of_epoll_ != nullptr) {
    return true;
  }
  sleeping_ = true;
  return posted_.load() != nullptr;
}

Loop::Pass Loop::run_pass(bool may_sleep, Duration max_sleep) {
  creator_.exit_if_inherited();
  const Running running(*this);
  read_clock();
  // What was scheduled between passes goes out before anything is polled.
  bool worked = run_deferred();
  worked |= run_posted();
  worked |= run_pollers();
  const bool sleeps = may_sleep && !worked && !keep_spinning();
  // A pass that found work skips the watches, so that its output does not wait for a system call.
  // Two passes in a row never skip them.
  skipped_watches_ = worked && !skipped_watches_ && options_.spin != Duration::zero();
  if (!skipped_watches_) {
    worked |= sleeps ? sleep(max_sleep) : run_watches();
  }
  worked |= run_timers();
  worked |= run_deferred();
  if (worked) {
    spin_.worked(now_);
    return Pass::worked;
  }
  return sleeps ? Pass::idle : Pass::spun;
}

bool Loop::keep_spinning() {
  if (!spin_.should_spin(now_)) {
    return false;
  }
  if (spin_.should_yield()) {
    const TimePoint before = now_;
    std::this_thread::yield();
    read_clock();
    spin_.yielded(before, now_);
  }
  return true;
}

bool Loop::sleep(Duration max_sleep) {
  restore_to_epoll();
  if (out_of_epoll_ != nullptr) {
    max_sleep = std::min<Duration>(max_sleep, std::chrono::milliseconds(1));
  }
  for (Poller& poller : pollers_) {
    poller.arm();
  }
  if (run_pollers()) {
    return true;
  }
  const Duration left =
      std::min({max_sleep, next_deadline() - now_, Duration(std::chrono::hours(1))});
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(std::max(left, Duration{}));
  sleeping_ = true;
  const bool idle = posted_.load() == nullptr && deferred_.empty();
  const bool worked = wait_for_events(idle ? static_cast<int>(timeout.count()) : 0);
  return run_posted() || worked;
}

bool Loop::run_watches() {
  const bool has_busy_stream = options_.spin != Duration::zero() && last_watch_ != nullptr &&
                               last_watch_streak_ >= busy_streak &&
                               last_watch_->kind_ == Watch::Kind::stream &&
                               last_watch_->events_ == EPOLLIN;
  if (!has_busy_stream || (out_of_epoll_ != nullptr && out_of_epoll_ != last_watch_)) {
    restore_to_epoll();
  }
  if (++passes_ % epoll_period != 0) {
    if (has_busy_stream) {
      return guess(*last_watch_);
    }
    if (options_.spin != Duration::zero() && last_epoll_was_empty_ && !pollers_.empty()) {
      return false;
    }
  }
  return wait_for_events(0);
}

bool Loop::guess(Watch& watch) {
  if (right_guesses_ >= guesses_to_leave_epoll && out_of_epoll_ == nullptr &&
      epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, watch.fd_, nullptr) == 0) {
    out_of_epoll_ = &watch;
  }
  const bool right = watch.handler_(EPOLLIN);
  right_guesses_ += right ? 1 : 0;
  return right;
}

// Adding the stream fails only for want of kernel memory. The loop then polls the stream until this
// succeeds.
void Loop::restore_to_epoll() {
  right_guesses_ = 0;
  if (out_of_epoll_ == nullptr) {
    return;
  }
  epoll_event event{out_of_epoll_->events_, {out_of_epoll_}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, out_of_epoll_->fd_, &event) == 0) {
    out_of_epoll_ = nullptr;
  }
}

bool Loop::wait_for_events(int timeout_ms) {
  const int count =
      epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), timeout_ms);
  sleeping_.store(false, std::memory_order_relaxed);
  if (timeout_ms != 0) {
    read_clock();
  }
  event_count_ = static_cast<size_t>(std::max(count, 0));
  last_epoll_was_empty_ = event_count_ == 0;
  bool worked = false;
  for (const epoll_event& event : std::span(events_).first(event_count_)) {
    auto* const watch = static_cast<Watch*>(event.data.ptr);
    if (watch != nullptr && event.events != 0) {
      last_watch_streak_ = watch == last_watch_ ? std::min(last_watch_streak_ + 1, busy_streak) : 0;
      last_watch_ = watch;
      worked |= watch->handler_(event.events);
    }
  }
  event_count_ = 0;
  if (out_of_epoll_ != nullptr && (out_of_epoll_->events_ & (EPOLLIN | EPOLLOUT)) != 0) {
    worked |= out_of_epoll_->handler_(out_of_epoll_->events_ & (EPOLLIN | EPOLLOUT));
  }
  return worked;
}

bool Loop::run_posted() {
  const PostedWork* const head = posted_.load(std::memory_order_relaxed);
  return head != nullptr && head != &closed_mark && run_all(posted_.exchange(nullptr));
}

bool Loop::run_all(PostedWork* newest) {
  PostedWork* oldest = nullptr;
  while (newest != nullptr) {
    PostedWork* const task = std::exchange(newest, newest->next_);
    task->next_ = std::exchange(oldest, task);
  }
  const bool any = oldest != nullptr;
  while (oldest != nullptr) {
    std::exchange(oldest, oldest->next_)->run();
  }
  return any;
}

bool Loop::run_pollers() {
  if (pollers_.empty()) {
    return false;
  }
  bool worked = false;
  List<Poller> unpolled;
  unpolled.swap(pollers_);
  while (!unpolled.empty()) {
    Poller& poller = take_front(unpolled);
    pollers_.push_back(poller);
    worked |= poller.poll();
  }
  return worked;
}

bool Loop::run_timers() {
  bool worked = false;
  for (TimePoint next = next_deadline(); next <= now_; next = next_deadline()) {
    // Of two timers with one deadline, that in the tree was started first.
    const bool is_in_tree = !other_timers_.empty() && other_timers_.begin()->deadline_ == next;
    Timer& timer = is_in_tree ? *other_timers_.begin() : timers_in_order_.front();
    timer.cancel();
    timer.handler_();
    worked = true;
  }
  return worked;
}

bool Loop::run_deferred() {
  const bool any = !deferred_.empty();
  while (!deferred_.empty()) {
    take_front(deferred_).handler_();
  }
  return any;
}

}  // namespace rdmarpc
