#include "rdmarpc/task.h"

#include <sanitizer/asan_interface.h>

#include <array>

#include "base/log.h"

namespace rdmarpc::detail {
namespace {

/// This records the task that PromiseBase::start() is running on this thread. If that task ends
/// without suspending, finish() sets `finished` and does not resume the awaiting coroutine.
struct Starting {
  const PromiseBase* promise;
  bool finished = false;
};

constinit thread_local Starting* innermost_start = nullptr;

constexpr size_t frame_step = 256;
constexpr size_t frame_classes = 32;
constexpr size_t frames_kept = 8;

class FramePool {
 public:
  ~FramePool() {
    for (size_t index = 0; index < frame_classes; ++index) {
      while (void* frame = take(index)) {
        ::operator delete(frame);
      }
    }
    has_ended = true;
  }

  static size_t size_of(size_t index) { return (index + 1) * frame_step; }

  void* take(size_t index) {
    if (counts_[index] == 0) {
      return nullptr;
    }
    void* const frame = frames_[index][--counts_[index]];
    ASAN_UNPOISON_MEMORY_REGION(frame, size_of(index));
    return frame;
  }

  bool put(size_t index, void* frame) {
    if (counts_[index] == frames_kept) {
      return false;
    }
    ASAN_POISON_MEMORY_REGION(frame, size_of(index));
    frames_[index][counts_[index]++] = frame;
    return true;
  }

  /// Coroutines may still run while a thread's other variables are destroyed.
  static constinit thread_local bool has_ended;

 private:
  std::array<std::array<void*, frames_kept>, frame_classes> frames_{};
  std::array<size_t, frame_classes> counts_{};
};

constinit thread_local bool FramePool::has_ended = false;

// The pool is on the heap, since a library that is loaded with dlopen() has little thread-local
// space.
[[gnu::always_inline]] inline FramePool* frame_pool(size_t index) {
  if (index >= frame_classes || FramePool::has_ended) {
    return nullptr;
  }
  thread_local const std::unique_ptr<FramePool> pool(new (std::nothrow) FramePool);
  return pool.get();
}

}  // namespace

void* PooledFrame::operator new(size_t size) {
  const size_t index = (size - 1) / frame_step;
  FramePool* const pool = frame_pool(index);
  void* const frame = pool != nullptr ? pool->take(index) : nullptr;
  return frame != nullptr ? frame : ::operator new(FramePool::size_of(index));
}

void PooledFrame::operator delete(void* frame, size_t size) noexcept {
  const size_t index = (size - 1) / frame_step;
  if (FramePool* const pool = frame_pool(index); pool == nullptr || !pool->put(index, frame)) {
    ::operator delete(frame);
  }
}

// Symmetric transfer would do this, but GCC turns it into a tail call only when it optimises. A
// loop of tasks that never wait would then overflow the stack.
bool PromiseBase::start(std::coroutine_handle<> self, std::coroutine_handle<> awaiting) noexcept {
  awaiting_ = awaiting;
  Starting starting{this};
  Starting* const outer = std::exchange(innermost_start, &starting);
  self.resume();
  innermost_start = outer;
  return !starting.finished;
}

void PromiseBase::finish() noexcept {
  if (innermost_start != nullptr && innermost_start->promise == this) {
    innermost_start->finished = true;
  } else {
    std::exchange(awaiting_, nullptr).resume();
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): everything is caught
void Detached::promise_type::unhandled_exception() const noexcept {
  static BoundedLog failures;
  try {
    throw;
  } catch (const Cancelled& cancelled) {
    failures(LogLevel::debug, "a coroutine was cancelled: {}", cancelled.what());
  } catch (const std::exception& error) {
    failures(LogLevel::error, "a coroutine threw: {}", error.what());
  } catch (...) {
    failures(LogLevel::error, "a coroutine threw");
  }
}

}  // namespace rdmarpc::detail
