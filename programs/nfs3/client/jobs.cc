#include "programs/nfs3/client/jobs.h"

#include <list>

#include "base/log.h"
#include "base/thread.h"
#include "programs/nfs3/client/remote.h"

namespace rdmarpc::nfs3 {

Jobs::~Jobs() {
  // A job that never ran may still hold a directory, which must not be finished now.
  is_stopped_ = true;
  waiting_.clear();
}

void Jobs::add(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(job));
  changed_.notify_one();
}

size_t Jobs::run() {
  attempt([this] { advance(0, 0); });
  std::list<std::thread> helpers;
  try {
    while (helpers.size() + 1 < options_.jobs) {
      helpers.push_back(start_thread("nfs-job", [this] { work(); }));
    }
  } catch (const std::system_error&) {
    log(LogLevel::warning, "only {} jobs can run at once", helpers.size() + 1);
  }
  work();
  for (std::thread& helper : helpers) {
    helper.join();
  }
  if (cause_of_stop_) {
    std::rethrow_exception(cause_of_stop_);
  }
  return failures_;
}

void Jobs::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return !waiting_.empty() || running_ == 0; });
    if (waiting_.empty()) {
      changed_.notify_all();
      return;
    }
    std::function<void()> job = std::move(waiting_.back());
    waiting_.pop_back();
    ++running_;
    lock.unlock();
    attempt([this] { advance(0, 0); });
    attempt(job);
    job = nullptr;
    lock.lock();
    --running_;
  }
}

void Jobs::attempt(const std::function<void()>& step) noexcept try {
  try {
    if (!is_stopped_) {
      step();
    }
  } catch (const Unreachable&) {
    throw;
  } catch (const Error& error) {
    const std::lock_guard lock(report_mutex_);
    ++failures_;
    if (!is_stopped_ && options_.on_failure) {
      options_.on_failure(error);
    }
  }
} catch (...) {
  stop(std::current_exception());
}

void Jobs::stop(std::exception_ptr cause) {
  const std::lock_guard lock(mutex_);
  if (!is_stopped_.exchange(true)) {
    cause_of_stop_ = std::move(cause);
  }
}

void Jobs::expect(uint64_t bytes) {
  const std::lock_guard lock(report_mutex_);
  total_ += bytes;
}

Progress Jobs::progress_of_file() {
  return [this, earlier = uint64_t{0}](uint64_t done, uint64_t /*total*/) mutable {
    advance(std::exchange(earlier, done), done);
  };
}

void Jobs::advance(uint64_t earlier, uint64_t now) {
  const std::lock_guard lock(report_mutex_);
  if (is_stopped_) {
    throw Error("the other jobs have been stopped");
  }
  done_ += now - earlier;
  try {
    if (options_.progress) {
      options_.progress(done_, total_);
    }
  } catch (...) {
    stop(std::current_exception());
    throw;
  }
}

}  // namespace rdmarpc::nfs3
