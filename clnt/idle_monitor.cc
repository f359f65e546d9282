#include "clnt/idle_monitor.h"

#include <pthread.h>

#include "base/thread.h"

namespace rdmarpc::clnt {
namespace {

constexpr std::chrono::milliseconds check_period{10};

// Nothing here has a destructor, so clients may come and go while the process exits.
constinit struct {
  std::mutex mutex;
  IdleMonitor* monitor = nullptr;
} of_process;

// A child has neither the IdleMonitor's thread nor one that held the mutex.
[[maybe_unused]] const int reset_at_fork =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&of_process); });

}  // namespace

std::shared_ptr<IdleMonitor> IdleMonitor::shared() {
  std::shared_ptr<IdleMonitor> monitor;
  const std::lock_guard lock(of_process.mutex);
  if (of_process.monitor != nullptr) {
    monitor = of_process.monitor->weak_from_this().lock();
  }
  if (!monitor) {
    monitor = std::make_shared<IdleMonitor>();
    of_process.monitor = monitor.get();
  }
  return monitor;
}

IdleMonitor::IdleMonitor() : thread_(start_thread("rpc-idle", [this] { run(); })) {}

IdleMonitor::~IdleMonitor() {
  {
    const std::scoped_lock lock(of_process.mutex, mutex_);
    if (of_process.monitor == this) {
      of_process.monitor = nullptr;
    }
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void IdleMonitor::watch(Subject& subject) {
  const std::lock_guard lock(mutex_);
  if (subjects_.empty()) {
    wake_.notify_one();
  }
  subjects_.push_back(subject);
}

void IdleMonitor::forget(Subject& subject) {
  const std::lock_guard lock(mutex_);
  subject.unlink();
}

void IdleMonitor::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    wake_.wait(lock, [this] { return stopping_ || !subjects_.empty(); });
    wake_.wait_for(lock, check_period, [this] { return stopping_; });
    for (auto subject = subjects_.begin(); subject != subjects_.end();) {
      subject = subject->check_idle() ? std::next(subject) : subjects_.erase(subject);
    }
  }
}

}  // namespace rdmarpc::clnt
