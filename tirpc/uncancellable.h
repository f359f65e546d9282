#pragma once

#include <pthread.h>

namespace rdmarpc::tirpc {

/// While an Uncancellable lives, pthread_cancel() is deferred. The library's waits and wake-ups are
/// cancellation points, and unwinding from one would leave the library's other threads with
/// pointers into this thread's stack.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state_); }
  ~Uncancellable() { pthread_setcancelstate(state_, nullptr); }
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;

 private:
  int state_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace rdmarpc::tirpc
