#include "xprt/core/helper_threads.h"

#include <system_error>

#include "base/thread.h"

namespace rdmarpc::xprt {

// More than one, so that resolving a dead address does not hold up registering memory.
constexpr size_t max_threads = 4;

HelperThreads::~HelperThreads() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) {
    thread.join();
  }
}

void HelperThreads::offload(Job job) {
  std::unique_lock lock(mutex_);
  if (jobs_.size() >= idle_ && threads_.size() < max_threads) {
    try {
      threads_.push_back(start_thread("rpc-helper", [this] { work(); }));
    } catch (const std::system_error&) {
      if (threads_.empty()) {
        // Stalling the loop is better than losing the job.
        lock.unlock();
        job();
        return;
      }
    }
  }
  jobs_.push_back(std::move(job));
  wake_.notify_one();
}

void HelperThreads::work() {
  std::unique_lock lock(mutex_);
  while (!stopping_ || !jobs_.empty()) {
    if (jobs_.empty()) {
      ++idle_;
      wake_.wait(lock);
      --idle_;
      continue;
    }
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
    job = {};
    lock.lock();
  }
}

}  // namespace rdmarpc::xprt
