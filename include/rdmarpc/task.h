// Coroutines, for handlers and callers that wait.
#pragma once

#include <coroutine>
#include <exception>
#include <future>
#include <optional>
#include <type_traits>
#include <utility>

#include "rdmarpc/error.h"

// g++ warns of a coroutine's frame in a header if it holds a lambda or another local type, as those
// of our templates must.
#ifdef __clang__
#define RDMARPC_BEGIN_COROUTINES
#define RDMARPC_END_COROUTINES
#else
#define RDMARPC_BEGIN_COROUTINES \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wsubobject-linkage\"")
#define RDMARPC_END_COROUTINES _Pragma("GCC diagnostic pop")
#endif

namespace rdmarpc {

/// A wait was cut short, because its stop token asked for that or its thread is ending.
class Cancelled : public Error {
 public:
  explicit Cancelled(const std::string& what) : Error(what, ECANCELED) {}
};

/// A call was turned away, because it waited behind storage that does not answer. It has changed
/// nothing, so its client may be told to try again later.
class StorageStuck : public Cancelled {
 public:
  StorageStuck() : Cancelled("its storage does not answer") {}
};

template <class T = void>
class Task;

namespace detail {

/// Each thread keeps a few frames for reuse, so that coroutines allocate nothing in the steady
/// state.
struct PooledFrame {
  static void* operator new(size_t size);
  static void operator delete(void* frame, size_t size) noexcept;
};

class PromiseBase : public PooledFrame {
 public:
  std::suspend_always initial_suspend() const noexcept { return {}; }
  auto final_suspend() noexcept {
    struct Awaiter : std::suspend_always {
      PromiseBase& promise;
      void await_suspend(std::coroutine_handle<> /*self*/) const noexcept { promise.finish(); }
    };
    return Awaiter{{}, *this};
  }
  void unhandled_exception() noexcept { exception_ = std::current_exception(); }

  /// Runs `self`. Returns false if it ended without waiting. Otherwise its end resumes `awaiting`.
  bool start(std::coroutine_handle<> self, std::coroutine_handle<> awaiting) noexcept;

 protected:
  void rethrow() const {
    if (exception_) {
      std::rethrow_exception(exception_);
    }
  }

 private:
  void finish() noexcept;

  std::coroutine_handle<> awaiting_;
  std::exception_ptr exception_;
};

template <class T>
class Promise : public PromiseBase {
 public:
  Task<T> get_return_object() { return Task<T>(*this); }
  void return_value(T value) { value_.emplace(std::move(value)); }
  T take() {
    rethrow();
    return std::move(*value_);
  }

 private:
  std::optional<T> value_;
};

template <>
class Promise<void> : public PromiseBase {
 public:
  Task<void> get_return_object();
  void return_void() const {}
  void take() const { rethrow(); }
};

/// A coroutine that starts at once and frees itself. What it throws is logged.
struct Detached {
  struct promise_type : PooledFrame {
    Detached get_return_object() const { return {}; }
    std::suspend_never initial_suspend() const noexcept { return {}; }
    std::suspend_never final_suspend() const noexcept { return {}; }
    void return_void() const {}
    void unhandled_exception() const noexcept;
  };
};

}  // namespace detail

/// A coroutine that gives a T. It starts when it is awaited, which can be done once. The awaiting
/// coroutine resumes on the thread where the task ended, with the task's value or exception.
template <class T>
class [[nodiscard]] Task {
 public:
  using promise_type = detail::Promise<T>;
  using value_type = T;

  Task(Task&& other) noexcept : coroutine_(std::exchange(other.coroutine_, nullptr)) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(coroutine_, other.coroutine_);
    return *this;
  }
  ~Task() {
    if (coroutine_) {
      coroutine_.destroy();
    }
  }

  bool await_ready() const noexcept { return false; }
  bool await_suspend(std::coroutine_handle<> awaiting) noexcept {
    return coroutine_.promise().start(coroutine_, awaiting);
  }
  T await_resume() { return coroutine_.promise().take(); }

 private:
  friend promise_type;

  explicit Task(promise_type& promise)
      : coroutine_(std::coroutine_handle<promise_type>::from_promise(promise)) {}

  std::coroutine_handle<promise_type> coroutine_;
};

namespace detail {

inline Task<void> Promise<void>::get_return_object() { return Task<void>(*this); }

template <class T>
inline constexpr bool is_task = false;
template <class T>
inline constexpr bool is_task<Task<T>> = true;

RDMARPC_BEGIN_COROUTINES

template <class T>
Detached fulfil(Task<T>& task, std::promise<T> promise) {
  std::exception_ptr failure;
  try {
    if constexpr (std::is_void_v<T>) {
      co_await task;
      promise.set_value();
    } else {
      promise.set_value(co_await task);
    }
  } catch (...) {
    failure = std::current_exception();
  }
  if (failure) {
    promise.set_exception(std::move(failure));
  }
}

RDMARPC_END_COROUTINES

}  // namespace detail

/// Starts a task on this thread, and detaches it. What it throws is logged, unless that is
/// Cancelled.
inline void spawn(Task<> task) {
  [](Task<> owned) -> detail::Detached { co_await owned; }(std::move(task));
}

/// Runs a task, and blocks until it ends. It is not for a thread that carries calls.
template <class T>
T sync_wait(Task<T> task) {
  std::promise<T> promise;
  std::future<T> future = promise.get_future();
  detail::fulfil(task, std::move(promise));
  return future.get();
}

}  // namespace rdmarpc
