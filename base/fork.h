// What fork() does to the library. A child has none of its parent's threads, and shares its
// sockets, epoll sets and RDMA queues. So it must neither use nor take apart what it inherited.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

#include "base/list.h"

namespace rdmarpc {

/// Why an inherited handle fails, and the fix.
inline constexpr std::string_view inherited_text =
    "the handle was made before fork(), and only the parent can use it; make a new one in the "
    "child";

/// The process that an object was made in. Asking takes no system call.
class Origin {
 public:
  /// Differs from that of every process which this one was forked from, and is never 0.
  static uint32_t generation() { return current_; }

  bool is_inherited() const { return made_in_ != current_; }
  /// Throws Error if it is inherited.
  void require_own() const;
  /// For a handle's destructor. Destroying its state would wait for threads that are not there,
  /// and close what the parent is using.
  template <class T>
  void abandon_if_inherited(std::unique_ptr<T>& state) const {
    if (is_inherited()) {
      [[maybe_unused]] const T* const abandoned = state.release();
    }
  }
  /// For the library's threads, after code of a user's. A child that has returned from that code
  /// would go on to carry its parent's calls, so this ends it.
  void exit_if_inherited() const {
    if (is_inherited()) {
      exit_child();
    }
  }

 private:
  friend struct ForkHandlers;

  [[noreturn]] static void exit_child();

  static constinit uint32_t current_;
  uint32_t made_in_ = current_;
};

/// A mutex that a child finds unlocked, even if another thread held it at the fork. What it guards
/// must be fit for use at any moment.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  /// The generation of the process that locked it, or 0.
  std::atomic<uint32_t> holder_{0};
};

/// While it lives, a child finds another descriptor under this number, which is always readable and
/// leads nowhere. A child's copy of a socket would keep its connection open and its port in use
/// after the parent has closed it.
class ParentOnly : public ListHook<> {
 public:
  /// `fd` must outlive it.
  explicit ParentOnly(int fd);
  ~ParentOnly();
  ParentOnly(const ParentOnly&) = delete;
  ParentOnly& operator=(const ParentOnly&) = delete;

 private:
  friend struct ForkHandlers;

  const int fd_;
};

}  // namespace rdmarpc
