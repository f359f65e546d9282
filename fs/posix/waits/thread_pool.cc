#include "fs/posix/waits/thread_pool.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <system_error>

#include "base/thread.h"

namespace rdmarpc::fs::posix {

class ThreadPool::State : public std::enable_shared_from_this<State> {
 public:
  State(std::string name, size_t max_threads, size_t max_for_a_domain)
      : name_(std::move(name)), max_threads_(max_threads), max_for_a_domain_(max_for_a_domain) {}

  bool post(uint64_t domain, Callback<void()>& job) {
    const std::lock_guard lock(mutex_);
    if (threads_ == 0 && !add_thread()) {
      return false;
    }
    queues_[domain].jobs.push_back(std::move(job));
    find_thread();
    return true;
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    wake_.notify_all();
  }

 private:
  static constexpr std::chrono::seconds idle_lifetime{3};

  struct Queue {
    std::deque<Callback<void()>> jobs;
    size_t running = 0;
  };
  using Queues = std::map<uint64_t, Queue>;

  // All but work() need the lock.

  /// The next domain in turn that has a job and may start it, or the end.
  Queues::iterator next_ready() {
    auto next = queues_.upper_bound(last_domain_);
    for (size_t left = queues_.size(); left != 0; --left, ++next) {
      next = next == queues_.end() ? queues_.begin() : next;
      const Queue& queue = next->second;
      if (!queue.jobs.empty() &&
          (queue.running == 0 || (queue.running < max_for_a_domain_ && busy_ < max_threads_ / 2))) {
        return next;
      }
    }
    return queues_.end();
  }

  /// Finds a thread for one job. That thread finds one for the next.
  void find_thread() {
    if (next_ready() == queues_.end()) {
      return;
    }
    if (threads_ > busy_) {
      wake_.notify_one();
    } else if (threads_ < max_threads_) {
      add_thread();
    }
  }

  bool add_thread() {
    try {
      start_background_thread(name_, [self = shared_from_this()] { self->work(); });
    } catch (const std::system_error&) {
      return false;
    }
    ++threads_;
    return true;
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      wake_.wait_for(lock, idle_lifetime,
                     [this] { return stopping_ || next_ready() != queues_.end(); });
      const auto ready = next_ready();
      if (ready == queues_.end()) {
        --threads_;
        return;
      }
      Queue& queue = ready->second;
      Callback<void()> job = std::move(queue.jobs.front());
      queue.jobs.pop_front();
      last_domain_ = ready->first;
      ++queue.running;
      ++busy_;
      find_thread();
      lock.unlock();
      job();
      job = {};
      lock.lock();
      --busy_;
      if (--queue.running == 0 && queue.jobs.empty()) {
        queues_.erase(ready);
      }
    }
  }

  const std::string name_;
  const size_t max_threads_;
  const size_t max_for_a_domain_;
  std::mutex mutex_;
  std::condition_variable wake_;
  Queues queues_;
  uint64_t last_domain_ = 0;
  size_t threads_ = 0;
  size_t busy_ = 0;
  bool stopping_ = false;
};

ThreadPool::ThreadPool(std::string name, size_t max_threads, size_t max_for_a_domain)
    : state_(std::make_shared<State>(std::move(name), max_threads, max_for_a_domain)) {}

ThreadPool::~ThreadPool() { state_->stop(); }

bool ThreadPool::post(uint64_t domain, Callback<void()> job) { return state_->post(domain, job); }

}  // namespace rdmarpc::fs::posix
