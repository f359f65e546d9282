#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "xprt/core/loop.h"

namespace rdmarpc::xprt {

/// A loop's real environment: the steady clock, and a few threads for slow set-up and teardown.
class HelperThreads final : public Environment {
 public:
  /// Finishes the jobs that are left.
  ~HelperThreads() override;

  TimePoint now() override { return Clock::now(); }
  void offload(Job job) override;

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Job> jobs_;
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace rdmarpc::xprt
