#include "base/fork.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <mutex>

#include "base/fd.h"
#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc {

constinit uint32_t CreatingProcess::current_ = 1;

struct ForkHandlers {
  // The object is never destroyed, since handles may come and go while the process exits.
  static ForkHandlers& get() {
    static auto* instance = new ForkHandlers;
    return *instance;
  }

  static void in_child() {
    ++CreatingProcess::current_;
    List<ParentOnly>& all = get().descriptors;
    // The descriptor numbers stay in use, since the program may still be polling one.
    const Fd placeholder(all.empty() ? -1 : eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK));
    while (!all.empty()) {
      const int fd = take_front(all).fd_;
      if (dup3(placeholder.get(), fd, O_CLOEXEC) < 0) {
        close(fd);
      }
    }
    get().mutex.unlock();
  }

  std::mutex mutex;
  List<ParentOnly> descriptors;
};

namespace {

[[maybe_unused]] const int fork_handlers_added =
    pthread_atfork([] { ForkHandlers::get().mutex.lock(); },
                   [] { ForkHandlers::get().mutex.unlock(); }, ForkHandlers::in_child);

}  // namespace

void CreatingProcess::require_own() const {
  if (is_inherited()) {
    throw Error(std::string(inherited_text), EBADF);
  }
}

void CreatingProcess::exit_child() {
  log(LogLevel::error,
      "the child of a fork() returned from a handler or callback, and is ended; it must exec or "
      "call _exit() there");
  _exit(EXIT_FAILURE);
}

void ForkSafeMutex::lock() {
  const uint32_t own = CreatingProcess::generation();
  while (holder_.exchange(own) == own) {
    holder_.wait(own);
  }
}

void ForkSafeMutex::unlock() {
  holder_ = 0;
  holder_.notify_one();
}

ParentOnly::ParentOnly(int fd) : fd_(fd) {
  ForkHandlers& handlers = ForkHandlers::get();
  const std::lock_guard lock(handlers.mutex);
  handlers.descriptors.push_back(*this);
}

ParentOnly::~ParentOnly() {
  const std::lock_guard lock(ForkHandlers::get().mutex);
  unlink();
}

}  // namespace rdmarpc
