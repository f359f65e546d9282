#include "clnt/idle_monitor.h"

#include <pthread.h>

#include "base/thread.h"

namespace rdmarpc::clnt {
namespace {

constexpr std::chrono::milliseconds look_period{10};

// Nothing here has a destructor, so clients may come and go while the process exits.
constinit struct {
  std::mutex mutex;
  IdleMonitor* lookout = nullptr;
} of_process;

// A child has neither the IdleMonitor's thread nor one that held the mutex.
[[maybe_unused]] const int reset_at_fork =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&of_process); });

}  // namespace

std::shared_ptr<IdleMonitor> IdleMonitor::shared() {
  std::shared_ptr<IdleMonitor> lookout;
  const std::lock_guard lock(of_process.mutex);
  if (of_process.lookout != nullptr) {
    lookout = of_process.lookout->weak_from_this().lock();
  }
  if (!lookout) {
    lookout = std::make_shared<IdleMonitor>();
    of_process.lookout = lookout.get();
  }
  return lookout;
}

IdleMonitor::IdleMonitor() : thread_(start_thread("rpc-lookout", [this] { run(); })) {}

IdleMonitor::~IdleMonitor() {
  {
    const std::scoped_lock lock(of_process.mutex, mutex_);
    if (of_process.lookout == this) {
      of_process.lookout = nullptr;
    }
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void IdleMonitor::watch(Ward& ward) {
  const std::lock_guard lock(mutex_);
  if (wards_.empty()) {
    wake_.notify_one();
  }
  wards_.push_back(ward);
}

void IdleMonitor::forget(Ward& ward) {
  const std::lock_guard lock(mutex_);
  ward.unlink();
}

void IdleMonitor::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    wake_.wait(lock, [this] { return stopping_ || !wards_.empty(); });
    wake_.wait_for(lock, look_period, [this] { return stopping_; });
    for (auto ward = wards_.begin(); ward != wards_.end();) {
      ward = ward->look_in() ? std::next(ward) : wards_.erase(ward);
    }
  }
}

}  // namespace rdmarpc::clnt
