#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "rdmarpc/callback.h"

namespace rdmarpc::fs::posix {

/// Threads for background work that a file system can block for ever. They start on demand, and end
/// when idle. Storage domains take turns, and one gets a second thread only while half of the pool
/// is free.
///
/// Nothing joins the threads, so a job must own all that it uses. Jobs that are left when the pool
/// is destroyed still run.
class ThreadPool {
 public:
  ThreadPool(std::string name, size_t max_threads, size_t max_for_a_domain);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// Returns false, and drops the job, if there is no thread and none can be started. Do not call
  /// it inside an ActAs scope, since a new thread would inherit the caller's ids.
  bool post(uint64_t domain, Callback<void()> job);

 private:
  class State;

  const std::shared_ptr<State> state_;
};

}  // namespace rdmarpc::fs::posix
