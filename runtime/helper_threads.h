#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "runtime/loop.h"

namespace rdmarpc {

/// This is the Environment that a loop uses outside a simulation. It reads the steady clock, and
/// runs slow set-up and teardown on its own threads.
class HelperThreads final : public Environment {
 public:
  /// Finishes the jobs that are left.
  ~HelperThreads() override;

  TimePoint now() override { return Clock::now(); }
  void offload(Job job) override;
  /// Threads start when needed. Those beyond the usual few end when they run out of jobs.
  void set_max_threads(size_t count);

 private:
  static constexpr size_t usual_threads = 4;

  void work();
  void retire(std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Job> jobs_;
  std::vector<std::thread> threads_;
  /// A thread cannot join itself, so each one that retires joins the one before.
  std::thread retired_;
  size_t max_threads_ = usual_threads;
  size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace rdmarpc
