// One thread that looks in on all the busy clients of a process. With a timer each, a few hundred
// of them would spend more on waking than on their calls.
//
// The clients own the IdleMonitor together, and its thread ends with the last. Its lock is held
// during Ward::look_in(), so a Ward must not hold a lock of its own when it calls the IdleMonitor.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "base/list.h"

namespace rdmarpc::clnt {

class IdleMonitor : public std::enable_shared_from_this<IdleMonitor> {
 public:
  class Ward : public ListHook<IdleMonitor> {
   public:
    /// On the IdleMonitor's thread, every 10 ms until it returns false.
    virtual bool look_in() = 0;

   protected:
    ~Ward() = default;
  };

  /// The process's own, also in the child of a fork().
  static std::shared_ptr<IdleMonitor> shared();
  /// For shared() alone.
  IdleMonitor();
  ~IdleMonitor();

  /// `ward` must not be watched already.
  void watch(Ward& ward);
  /// No look_in() runs afterwards.
  void forget(Ward& ward);

 private:
  void run();

  std::mutex mutex_;
  List<Ward, IdleMonitor> wards_;
  bool stopping_ = false;
  std::condition_variable wake_;
  std::thread thread_;
};

}  // namespace rdmarpc::clnt
