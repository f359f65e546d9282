#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

namespace rdmarpc {

template <class Signature>
class Callback;

/// A function that can be moved but not copied, so that it may own a Call or a Buffer. One of up to
/// four pointers' size is stored without allocating.
template <class R, class... A>
class Callback<R(A...)> {
 public:
  Callback() = default;

  template <class F>
    requires(!std::same_as<F, Callback> && std::is_invocable_r_v<R, F&, A...>)
  Callback(F function) {
    if constexpr (sizeof(F) <= capacity && alignof(F) <= alignof(void*) &&
                  std::is_nothrow_move_constructible_v<F>) {
      store(std::move(function));
    } else {
      store([held = std::make_unique<F>(std::move(function))](A... arguments) -> R {
        return static_cast<R>((*held)(std::forward<A>(arguments)...));
      });
    }
  }

  Callback(Callback&& other) noexcept { take(other); }
  Callback& operator=(Callback&& other) noexcept {
    // The old function is destroyed last, since it may own `other`.
    const Callback old(std::move(*this));
    take(other);
    return *this;
  }
  ~Callback() {
    if (operations_ != nullptr) {
      operations_->destroy(storage_);
    }
  }

  explicit operator bool() const { return operations_ != nullptr; }
  R operator()(A... arguments) {
    return operations_->invoke(storage_, std::forward<A>(arguments)...);
  }

 private:
  static constexpr size_t capacity = 4 * sizeof(void*);

  struct Operations {
    R (*invoke)(void* function, A&&... arguments);
    void (*move)(void* from, void* to);
    void (*destroy)(void* function);
  };

  template <class F>
  void store(F function) {
    static constexpr Operations operations{
        [](void* held, A&&... arguments) -> R {
          return static_cast<R>((*static_cast<F*>(held))(std::forward<A>(arguments)...));
        },
        [](void* from, void* to) { ::new (to) F(std::move(*static_cast<F*>(from))); },
        [](void* held) { static_cast<F*>(held)->~F(); }};
    ::new (static_cast<void*>(storage_)) F(std::move(function));
    operations_ = &operations;
  }

  void take(Callback& other) noexcept {
    operations_ = std::exchange(other.operations_, nullptr);
    if (operations_ != nullptr) {
      operations_->move(other.storage_, storage_);
      operations_->destroy(other.storage_);
    }
  }

  const Operations* operations_ = nullptr;
  alignas(void*) std::byte storage_[capacity]{};
};

/// Ends a wait that holds no thread. Any thread may call it once, with no lock held, since the
/// waiter may resume inside that call. It returns false if the wait has been cancelled, so that
/// whatever it was to hand over can go to the next waiter. A Waker that is destroyed unused cancels
/// its wait.
using Waker = Callback<bool()>;

/// This says what happens to a call that waits for a Waker or a worker, if its client has gone or
/// its storage is stuck. Cancel only a call that has changed nothing yet.
enum class IfAbandoned { cancel, go_on };

}  // namespace rdmarpc
