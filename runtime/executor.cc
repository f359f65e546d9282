// A Wait is owned by the posted work that starts it, and then owns itself until it ends. It ends
// once, on its loop, and resumes its coroutine only after it has released the timer and the
// descriptor.
#include "runtime/executor.h"

#include <optional>

namespace rdmarpc {
namespace {

using detail::ExecutorAccess;

/// With neither a time nor a descriptor, the wait ends as soon as it is on the loop.
struct WaitFor {
  std::optional<Duration> time{};
  int descriptor = -1;
  uint32_t events = 0;
  std::stop_token stop{};
};

std::exception_ptr executor_ended() {
  return std::make_exception_ptr(Cancelled("the executor has ended"));
}

// A child that the coroutine forks must not come back to its parent's loop.
void resume(std::coroutine_handle<> coroutine) {
  const CreatingProcess creator;
  coroutine.resume();
  creator.exit_if_inherited();
}

class Wait final : private ShutdownHook, public std::enable_shared_from_this<Wait> {
 public:
  Wait(Loop& loop, std::coroutine_handle<> coroutine, std::exception_ptr& failure)
      : loop_(loop), coroutine_(coroutine), failure_(failure) {}

  void start(const WaitFor& what) {
    self_ = shared_from_this();
    if (!loop_.add(*this)) {
      end(executor_ended());
      return;
    }
    try {
      if (what.time) {
        timer_.start(loop_, *what.time);
      } else {
        watch_.emplace(
            loop_, what.descriptor,
            [this](uint32_t) {
              end(nullptr);
              return true;
            },
            Watch::Kind::borrowed);
        watch_->want(what.events);
      }
    } catch (const Error&) {
      end(std::current_exception());
      return;
    }
    on_stop_.emplace(what.stop, [&loop = loop_, weak = weak_from_this()] {
      loop.post([weak] {
        if (const auto wait = weak.lock(); wait && wait->self_) {
          wait->end(std::make_exception_ptr(Cancelled("the wait was stopped")));
        }
      });
    });
  }

 private:
  void shut_down() override { end(executor_ended()); }

  void end(std::exception_ptr failure) {
    const std::shared_ptr<Wait> last = std::move(self_);
    on_stop_.reset();
    timer_.cancel();
    watch_.reset();
    ShutdownHook::unlink();
    failure_ = std::move(failure);
    resume(coroutine_);
  }

  Loop& loop_;
  const std::coroutine_handle<> coroutine_;
  std::exception_ptr& failure_;
  std::shared_ptr<Wait> self_;
  Timer timer_{[this] { end(nullptr); }};
  std::optional<Watch> watch_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

struct WaitAwaiter : std::suspend_always {
  bool await_suspend(std::coroutine_handle<> coroutine) {
    const std::shared_ptr<Loop> loop = ExecutorAccess::loop_of(executor);
    const bool posted = loop && loop->post([this, &target = *loop, coroutine] {
      if (what.time || what.events != 0) {
        std::make_shared<Wait>(target, coroutine, failure)->start(what);
      } else {
        resume(coroutine);
      }
    });
    if (!posted) {
      failure = executor_ended();
    }
    return posted;
  }

  void await_resume() const {
    if (failure) {
      std::rethrow_exception(failure);
    }
  }

  const Executor& executor;
  const WaitFor& what;
  std::exception_ptr failure{};
};

// NOLINTNEXTLINE(performance-unnecessary-value-param): a coroutine must own its arguments
Task<> wait_on(Executor executor, WaitFor what) {
  WaitAwaiter awaiter{{}, executor, what};
  co_await awaiter;
}

}  // namespace

Executor Executor::current() {
  const Loop* const loop = Loop::current();
  return loop != nullptr ? loop->executor() : Executor();
}

bool Executor::is_current() const {
  const Loop* const loop = Loop::current();
  return loop != nullptr && loop_ != nullptr && loop->executor().loop_ == loop_;
}

bool Executor::post(Callback<void()> work) const {
  const std::shared_ptr<Loop> loop = ExecutorAccess::loop_of(*this);
  return loop && loop->post([work = std::move(work)]() mutable {
    const CreatingProcess creator;
    // What a user's work throws must not end the loop's thread.
    [](Callback<void()>& run) -> detail::Detached {
      run();
      co_return;
    }(work);
    creator.exit_if_inherited();
  });
}

Task<> Executor::schedule() const { return wait_on(*this, {}); }

Task<> Executor::sleep_for(std::chrono::nanoseconds time, std::stop_token stop) const {
  return wait_on(*this, {.time = time, .stop = std::move(stop)});
}

Task<> Executor::readable(int descriptor, std::stop_token stop) const {
  return wait_on(*this, {.descriptor = descriptor, .events = EPOLLIN, .stop = std::move(stop)});
}

Task<> Executor::writable(int descriptor, std::stop_token stop) const {
  return wait_on(*this, {.descriptor = descriptor, .events = EPOLLOUT, .stop = std::move(stop)});
}

}  // namespace rdmarpc
