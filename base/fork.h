// What fork() does to the library. A child has none of its parent's threads, and shares its
// sockets, epoll sets and RDMA queues. So it must neither use nor destroy what it inherited.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

#include "base/list.h"

namespace rdmarpc {

inline constexpr std::string_view inherited_text =
    "the handle was made before fork(), and only the parent can use it; make a new one in the "
    "child";

/// This remembers the process that an object was made in. Checking it takes no system call.
class CreatingProcess {
 public:
  /// The generation differs from that of every process which this one was forked from, and is never
  /// 0.
  static uint32_t generation() { return current_; }

  bool is_inherited() const { return made_in_ != current_; }
  /// Throws Error if the object was inherited from a parent process.
  void require_own() const;
  /// A handle's destructor calls this. In a child, destroying the state would wait for threads that
  /// are not there, and close what the parent is using.
  template <class T>
  void abandon_if_inherited(std::unique_ptr<T>& state) const {
    if (is_inherited()) {
      [[maybe_unused]] const T* const abandoned = state.release();
    }
  }
  /// The library's threads call this after a user's code. A child that has returned from that code
  /// would continue to serve its parent's calls, so this makes the child exit.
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

/// A child finds this mutex unlocked, even if another thread held it at the fork. The data that it
/// guards must therefore be consistent at every moment.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  /// The holder is the generation of the process that locked the mutex, or 0.
  std::atomic<uint32_t> holder_{0};
};

/// While a ParentOnly lives, fork() replaces the child's copy of `fd` with a descriptor that is
/// always readable and connected to nothing. A child's copy of a socket would keep its connection
/// open and its port in use after the parent has closed it.
class ParentOnly : public ListHook<> {
 public:
  /// `fd` must outlive this object.
  explicit ParentOnly(int fd);
  ~ParentOnly();
  ParentOnly(const ParentOnly&) = delete;
  ParentOnly& operator=(const ParentOnly&) = delete;

 private:
  friend struct ForkHandlers;

  const int fd_;
};

}  // namespace rdmarpc
