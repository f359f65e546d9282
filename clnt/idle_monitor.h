// The IdleMonitor is one thread that checks all the busy clients of a process for having gone idle.
// With a timer each, a few hundred of them would spend more on waking than on their calls.
//
// The clients own the IdleMonitor together, and its thread ends with the last. Its lock is held
// during Subject::check_idle(), so a Subject must not hold a lock of its own when it calls the
// IdleMonitor.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "base/list.h"

namespace rdmarpc::clnt {

class IdleMonitor : public std::enable_shared_from_this<IdleMonitor> {
 public:
  class Subject : public ListHook<IdleMonitor> {
   public:
    /// The IdleMonitor's thread calls this every 10 ms until it returns false.
    virtual bool check_idle() = 0;

   protected:
    ~Subject() = default;
  };

  /// Returns the process's monitor. The child of a fork() gets a new one.
  static std::shared_ptr<IdleMonitor> shared();
  /// Only shared() calls this.
  IdleMonitor();
  ~IdleMonitor();

  /// `subject` must not be watched already.
  void watch(Subject& subject);
  /// No check_idle() runs afterwards.
  void forget(Subject& subject);

 private:
  void run();

  std::mutex mutex_;
  List<Subject, IdleMonitor> subjects_;
  bool stopping_ = false;
  std::condition_variable wake_;
  std::thread thread_;
};

}  // namespace rdmarpc::clnt
