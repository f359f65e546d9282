#include "runtime/helper_threads.h"

#include <algorithm>
#include <system_error>

#include "base/thread.h"

namespace rdmarpc {

HelperThreads::~HelperThreads() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) {
    thread.join();
  }
  if (retired_.joinable()) {
    retired_.join();
  }
}

void HelperThreads::set_max_threads(size_t count) {
  const std::lock_guard lock(mutex_);
  max_threads_ = count;
}

void HelperThreads::offload(Job job) {
  std::unique_lock lock(mutex_);
  if (jobs_.size() >= idle_ && threads_.size() < max_threads_) {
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
      if (idle_ == usual_threads) {
        return retire(lock);
      }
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

void HelperThreads::retire(std::unique_lock<std::mutex>& lock) {
  const auto self = std::ranges::find(threads_, std::this_thread::get_id(), &std::thread::get_id);
  std::thread earlier = std::exchange(retired_, std::move(*self));
  threads_.erase(self);
  lock.unlock();
  if (earlier.joinable()) {
    earlier.join();
  }
}

}  // namespace rdmarpc
